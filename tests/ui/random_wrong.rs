eingraph::graph! {
    fn wrong<N>(x: f32[N], seed: i32[]) -> f32[N] {
        let a = x + normal(1);
        let b: f32[N] = normal(seed);
        let c: i32[N] = uniform(1);
        let d = pad(x, [1, 1]);
        let e = pad(x, [[1, 1], [0, 0]]);
        let f = pad(x, [[-1, 0]]);
        let g = pad(x, [[1, 1]], x);
        x
    }
}

fn main() {}

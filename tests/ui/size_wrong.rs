eingraph::graph! {
    fn bracketed<H: usize>(x: f32[]) -> f32[H] { zeros() }

    fn rows<D>(x: f32[H * D], H: usize) -> f32[H, D] { reshape(x, [H, D]) }

    fn caller(x: f32[12], n: i64[]) -> f32[] {
        let a = rows(x, 5);
        let b = rows(x, n);
        let c = rows(x);
        let d: usize = 3;
        x[0]
    }

    fn copies(x: f32[], H: usize) -> [f32[]; H] { [x; 2] }
}

fn main() {}

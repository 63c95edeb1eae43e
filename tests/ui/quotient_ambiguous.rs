eingraph::graph! {
    fn converted<N>(x: f64[N]) -> f64[N] {
        let t[i: N] = (i / N) as f64;
        let h = 1 / (N + 1);
        let y = x * (h as f64);
        let z[i: N] = (2 * i / N + 1) as f64;
        y
    }

    fn compared<N>(x: f32[N]) -> f32[N] {
        let late[i] = if i / N > 1 / 2 { x[i] } else { 0 };
        let blocks[i: N, j: N] = i / 2 == j / 2;
        let best = argmax[i: N](i / 2);
        late
    }

    fn generic<T: Number>(x: T[]) -> T[] { x }

    fn passed() -> f32[] { generic(1 / 2) as f32 }

    fn halved() -> f32[] {
        let mut step = 1;
        for _ in 0..3 { step /= 2; }
        step as f32
    }

    fn scattered(ids: i64[2]) -> f32[2] {
        let mut t = [4, 4];
        t[ids[n]] /= 8;
        t as f32
    }

    fn at_half<N>(mut x: f32[N]) -> f32[N] {
        let half = N / 2;
        x[half] = 0;
        x
    }

    fn chained(x: i64[]) -> f64[] { x / 2 / 3 }

    graph Outputs<N> {
        input x: f32[N];
        var share = 1 / 3;
        pub let half = N / 2;
    }

    fn rounded_first(x: i64[], y: i64[], scale: f64[]) -> f64[] {
        let a = scale * (x / y + 1);
        let b = sqrt(1 / x);
        let c = x / 10 * 1.5;
        x / 10
    }
}

fn main() {}

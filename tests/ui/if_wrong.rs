eingraph::graph! {
    struct Pair { a: f32[], b: f32[] }

    fn wrong<N>(c: bool[], x: f32[N], k: f64[N], pair: Pair) -> f32[N] {
        let mut y = x;
        if x > 0 { y = -x; }
        if N { y = -x; }
        if c { let y = -x; }
        if c { y = concat([x, x], 0); }
        if c { on(worker = 1) { y = -x; } }
        if c { let inner = x; y = inner; } else { y = inner; }
        y = if c { y += 1; } else { x };
        y = y + if c { y += 1; x } else { x };
        y = if c { let z = x; z } else { k };
        let (a, b) = if c { (x, x) } else { x };
        let (d, e) = if x > 0 { (x, x) } else { (x, x) };
        let f = if c { pair } else { x };
        let g[i] = if c { let z = -x; z[i] } else { x[0] };
        y
    }

    graph State {
        input c: bool[];
        pub let mut total = 0.0;
        if c {
            input x: f32[];
            var v: f32[] = 1;
            pub let shown = total;
            total += 1;
        }
    }
}

eingraph::graph! {
    graph Unreached {
        input c: bool[];
        var n: i64[] = 0;
        if c { assign(n, n + 1); }
        pub let count = n;
    }
}

fn main() {}

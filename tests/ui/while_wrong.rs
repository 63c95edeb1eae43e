eingraph::graph! {
    fn placed(x: f32[]) -> f32[] { on(worker = 1) { let y = x; } y }

    fn wrong<N>(x: f32[N], w: f32[]) -> f32[N] {
        let (mut y, mut s) = (x, w);
        while y > 0 { y -= 1; }
        while s { s -= 1; }
        while s > 0 { let s = s - 1; }
        while rest > 0 { let rest = s; s -= 1; }
        while s > 0 { s = placed(s); }
        while s > 0 { s -= grad(s * w, w); }
        while if s > 0 { let mut t = s; while t > 1 { t /= 2; } t > 0 } else { false } { s -= 1; }
        loop { s += 1; }
        y
    }

    graph State {
        var n: i64[] = 0;
        pub let mut total = n;
        while assign(n, n + 1) < 3 { total += 1; }
    }
}

fn main() {}

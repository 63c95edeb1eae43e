eingraph::graph! {
    fn wrong<N>(x: f32[N], gains: [f32[]; 3]) -> f32[N] {
        let mut y = x;
        for i in 0..3 { let y = y * 2; }
        for i in 0..4 { y *= gains[i]; }
        for i in 0..N { y *= gains[i]; }
        for i in 0..3 { y = concat([y, y], 0); }
        for i in 0..3 { y[j: i] += 1; }
        for i in 0..3 { let z[i] = x[i]; i += 1; y += z; }
        for i in 0..3 { let inner = y; y = inner; }
        y += inner;
        for i in (0..3).rev() { y += i; }
        for i in x { y += i; }
        for i in 0..x[0] { y += 1; }
        for i in 0..argmax[n](x[n]) { y *= gains[i]; }
        for i in 0..3 { y * 2 }
        y
    }

    graph State {
        var w: f32[] = 0;
        let mut total = w;
        for i in 0..3 {
            input x: f32[];
            var v: f32[] = 1;
            pub let shown = total;
            total += assign(w, w + 1);
            after(w) { total += x; }
        }
    }
}

fn main() {}

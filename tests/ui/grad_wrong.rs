eingraph::graph! {
    struct Counted { weight: f32[3], count: i64[] }

    fn wrong<N>(x: f32[N], z: c32[], counted: Counted) -> f32[N] {
        let loss = sum[i](x[i] * x[i]);
        let a = grad(x * x, x);
        let b = grad(z * z, z);
        let c = grad(loss, 2 * x);
        let d = grad(loss, x[0]);
        let e = grad(loss, counted.count);
        let f = grad(loss);
        let g = grad(loss, (x, loss));
        let mut y = x;
        for _ in 0..N { y -= grad(sum[i](y[i] * y[i]), x); }
        y
    }
}

fn main() {}

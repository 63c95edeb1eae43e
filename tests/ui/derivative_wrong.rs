eingraph::graph! {
    struct Pair { a: f32[3], b: f32[] }
    struct Tally { count: i64[], seen: bool[] }

    fn wrong<N>(x: f32[N], z: c32[N], ids: i64[N], pair: Pair, tally: Tally) -> f32[N] {
        let y = x * x;
        let loss = sum[i](y[i]) * pair.b;
        let a = jvp(y, x);
        let b = jvp(y, 2 * x, x);
        let c = jvp(y, x, 1);
        let d = jvp(y, (x, pair), x);
        let e = vjp(y, x, z);
        let f = vjp(ids, x, ids);
        let g = jvp(y, pair, pair.a);
        let h = jacobian(y, ids);
        let i = jacobian(z * z, z);
        let j = jacobian(pair * pair, pair);
        let k = hessian(y, x);
        let l = hessian(loss, pair);
        let m = hessian(abs(z[0]), z);
        let n = grad(loss, tally);
        y
    }

    fn unknown<T: Field>(x: T[2]) -> T[2, 2] { jacobian(x * x, x) }
}

eingraph::graph! {
    fn unused(x: f32[2], w: f32[2]) -> (f32[2], f32[2, 2]) { (jvp(w * w, x, x), jacobian(w * w, x)) }
}

fn main() {}

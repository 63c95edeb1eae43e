eingraph::graph! {
    struct Net { weight: f32[3], bias: f32[3] }

    fn ignores(x: f32[3], w: f32[3]) -> f32[] { sum[i](x[i]) }

    fn wrong(x: f32[3], w: f32[3], net: Net, other: Net) -> f32[3] {
        let loss = sum[i](w[i] * net.weight[i]);
        let never = grad(loss, x);
        let (fine, second) = grad(loss, (w, x));
        let record = grad(loss, other);
        let part = grad(loss, other.weight);
        let doubled = 2 * w;
        let later = grad(loss, doubled);
        let called = grad(ignores(x, w), w);
        let mut moved = w;
        moved += 1;
        let stale = grad(loss, moved);
        let (mut a, mut b) = (x, w);
        for _ in 0..3 { (a, b) = (2 * a, 2 * b); }
        grad(a[0], w)
    }

    fn both(x: f32[], w: f32[]) -> (f32[], f32[]) { (2 * x, 2 * w) }

    fn parts(x: f32[], w: f32[], mut net: Net) -> (f32[], f32[3]) {
        let (of_x, _) = both(x, w);
        let loss = net.weight @ net.bias;
        net.weight *= 2;
        (grad(of_x, w), grad(loss, net.weight))
    }

    graph Initialised {
        var first: f32[] = 1;
        var second = 2 * first;
        pub let slope = grad(second * second, first);
    }
}

fn main() {}

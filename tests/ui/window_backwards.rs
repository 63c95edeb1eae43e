eingraph::graph! {
    fn wrong<N, K>(x: f32[N], w: f32[K]) -> f32[N] {
        let y[i] = x[-i];
        let even[i] = x[i] + x[0 - i];
        let convolved[i] = w[k] * x[i - k];
        let as_in_python[i] = x[-1 - i];
        let past_the_end[i] = x[N + i];
        let circulant[i: N, j: N] = x[i - j];
        let mut z = x;
        z[-2 * i] = 0;
        (x + y) / 2
    }
}

fn main() {}

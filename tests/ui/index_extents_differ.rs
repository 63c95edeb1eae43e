eingraph::graph! {
    fn scores<B, S>(q: f32[B, S, 64], keys: f32[B, S, 32]) -> f32[B, S, S] {
        let s[b, i, j] = q[b, i, k] * keys[b, j, k];
        s
    }

    fn two_dimensions<N, M>(a: f32[N], b: f32[M], one: f32[1]) -> f32[N] {
        let c[i] = a[i] + b[i];
        let d[i] = a[i] * one[i];
        let e[i: 4] = one[i];
        c + d
    }

    fn dots(a: f32[2, 3], b: f32[4, 3]) -> f32[2] {
        let c[...] = a[..., k] * b[..., k];
        c
    }

    fn trace<N, M>(a: f32[N, M]) -> f32[] {
        sum[i](a[i, i])
    }
}

fn main() {}

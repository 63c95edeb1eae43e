eingraph::graph! {
    fn wrong<N, M>(x: f32[N], z: f32[M], m: f32[4], ids: i64[M], pos: i64[]) -> f32[N] {
        let difference[i] = x[i + 1] - x[i];
        let before[i] = x[i - 1] + x[i];
        let pooled[i] = max[k](x[2 * i + k]);
        let rolled[i] = x[(i + 1) % N];
        let either[i] = x[i + 1] * z[i + 1];
        let never[i] = m[i + 6];
        let strided[i] = x[STRIDE * i];
        let shifted[t: 2] = x[pos + t];
        let gathered[i] = x[z[i]];
        let bare = x[ids];
        let once[] = x[ids[i]];
        let half = x[0.5];
        x
    }

    fn stencils<N, M>(mut u: f32[N, M], mut v: f32[N]) -> f32[N] {
        let p = pad(u, [[1, 1], [1, 1]]);
        let around[i, j] = p[i, j + 1] + p[i + 1, j] + p[i + 1, j + 2] + p[i + 2, j + 1];
        let q = pad(v, [[1, 1]]);
        let curve[i] = q[i] + q[i + 2] - 2 * v[i];
        v[i + 1] = v[i] + v[i + 2] - 2 * v[i + 1];
        v
    }
}

fn main() {}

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
}

fn main() {}

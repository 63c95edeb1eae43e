eingraph::graph! {
    fn wrong<N>(x: f32[N], k: f64[2], m: f32[N, N]) -> f32[N] {
        let fixed = x;
        fixed += 1;
        x = x * 2;
        fresh = x;
        let mut y = x;
        y = m;
        y = x as f64;
        (y, y) = x;
        (y[0], y) = (1, x);
        y[N] = 0;
        y[i + 1] = k[i];
        y[i] = m[i, j];
        y[i] = m[i, i + 1];
        y[i, j] = m[i, j];
        y
    }

    fn tensors_as_indices<N, T>(mut x: f32[N], k: f32[T], pos: i64[], ids: i32[T], mask: bool[N]) -> f32[N] {
        x[pos] = 1;
        x[pos + t] = k[t];
        x[ids] += 1;
        x[mask] = 0;
        x[x > 0] = 0;
        let mut total = 0.0;
        total += x;
        x
    }
}

fn main() {}

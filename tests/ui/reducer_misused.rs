eingraph::graph! {
    fn wrong<N>(x: f32[N, N], n: i32[N], none: f32[0]) -> f32[] {
        let a = summ[i](x[i, i]);
        let b = argmax[i, j](x[i, j]);
        let c = mean[i](n[i]);
        let d = any[i](n[i]);
        let e = max[i](none[i]);
        let f = max(x, 0.0);
        let g = softmax(x);
        sum(x)
    }

    fn last<N>(x: f32[N]) -> f32[N] { softmax(x) }

    fn bare<N>(x: f32[N]) -> f32[] { sum(x[i] * x[i]) }
}

fn main() {}

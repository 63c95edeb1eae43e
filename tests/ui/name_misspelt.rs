eingraph::graph! {
    fn dense<Batch, n>(x: f32[Batch, n], weight: f32[n, n]) -> f32[Batch, n] {
        let hidden = x @ wieght;
        let y = sigmiod(x);
        let z[i, j] = hiden[i, j];
        let w: f32[m] = zeros();
        let v = clip(x, 0, 1);
        let u = gelu(x);
        let (t, s, r) = (selu(x), sort(x), sinc(x));
        let m = median[i](x[0, i]);
        y
    }

    fn signature<ROWS>(x: f32[RWOS]) -> f32[ROWS] { x }

    fn bound<T: Flaot>(x: T[]) -> T[] { x }

    fn element(x: float[3], y: T[]) -> f32[] { 0 }
}

fn main() {}

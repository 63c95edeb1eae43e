mod my {
    use ndarray::{ArrayView1, ArrayView2, ArrayViewMut1};

    type Outcome = Result<(), Box<dyn std::error::Error + Send + Sync>>;

    pub fn single(_: ArrayView1<f32>, _: ArrayViewMut1<f32>) -> Outcome {
        Ok(())
    }
    pub fn matrix(_: ArrayView2<f64>, _: ArrayViewMut1<f64>) -> Outcome {
        Ok(())
    }
    pub fn no_output(_: ArrayView1<f64>) -> Outcome {
        Ok(())
    }
    pub fn infallible(_: ArrayView1<f64>, _: ArrayViewMut1<f64>) {}
}

eingraph::graph! {
    extern fn a<N>(x: f64[N]) -> f64[N] = my::single; //~ must be `fn(ArrayView1<f64>, ArrayViewMut1<f64>) -> Result<(), Box<dyn Error + Send + Sync>>`
    extern fn b<N>(x: f64[N]) -> f64[N] = my::matrix; //~ `my::matrix` does not have the signature that `extern fn b` needs
    extern fn c<N>(x: f64[N]) -> f64[N] = my::no_output; //~ incorrect number of function parameters
    extern fn d<N>(x: f64[N]) -> f64[N] = my::infallible; //~ a mutable view of each result
    extern fn e<N>(x: f64[N]) -> f64[N] = my::missing; //~ `missing`
    extern fn f<T: Float, N>(x: T[N]) -> T[N] = my::single; //~ must be `fn(ArrayView1<f64>
    #[grad = lost] //~ `lost`
    fn g(x: f64[]) -> f64[] { x }
}

const K: usize = 5;
const L: f64 = 2.0;

eingraph::graph! {
    fn converted() -> f32[] {
        (K / 2) as f32 //~ help: to round down, write `floor(K / 2)`
    }

    fn as_a_position<N>(x: f32[N]) -> f32[] {
        let dx = L / N; //~ a const of type `f64` cannot be used as `i64`
        x[dx[]] * dx
    }
}

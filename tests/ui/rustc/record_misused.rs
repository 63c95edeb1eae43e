const LAYERS: usize = 2;

eingraph::graph! {
    struct Linear<I, O> { weight: f32[O, I], bias: f32[O] }

    struct Other { weight: f32[2, 2], bias: f32[2] }

    fn first(layer: Linear<2, 2>) -> f32[] { layer.bias[0] }

    fn third(gains: [f32[]; LAYERS]) -> f32[] {
        gains[2] //~ position 2 is out of bounds for `gains`
    }
}

fn calls() {
    let (weight, bias) = (ndarray::Array2::<f32>::eye(2), [0_f32; 2]);
    let _ = first::run(&Linear { weight: &bias, bias: &bias }); //~ cannot feed a tensor of `f32` with rank 2
    let _ = first::run(&Linear { weight: &weight, bias: [0_f32; 3] }); //~ extents differ
    let _ = first::run(&Other { weight: &weight, bias: &bias }); //~ cannot feed
}

mod layers {
    eingraph::graph! {
        pub struct Scale<D> { weight: f32[D] }

        fn hidden(x: f32[]) -> f32[] { x }
    }

    pub fn plain() {}
}

eingraph::graph! {
    struct Uses { foreign: other::Linear<3> }
}

eingraph::graph! {
    use eingraph::nn;

    fn misspelt(x: f32[3]) -> f32[3] { nn::gleu(x) }
}

eingraph::graph! {
    use layers::hidden;

    fn private(x: f32[]) -> f32[] { hidden(x) }
}

eingraph::graph! {
    use layers::plain;

    fn of_rust(x: f32[]) -> f32[] { plain(x) }
}

fn main() {}

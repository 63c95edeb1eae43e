eingraph::graph! {
    fn absent<N, M>(x: f32[N]) -> f32[N, M] { x @ 2 }

    fn tangled<H, D>(x: f32[H * D]) -> f32[H, D] { reshape(x, [H, D]) }

    graph Model<B> {
        pub let x: f32[B] = zeros();
    }

    fn rows<N, K>(x: f32[N * K], k: f32[K]) -> f32[N] { zeros() }

    fn no_columns(x: f32[0]) -> f32[] { sum[i](rows(x, x)[i]) }
}

fn main() {}

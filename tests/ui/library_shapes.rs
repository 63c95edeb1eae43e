eingraph::graph! {
    use eingraph::nn::{self, Conv2d, Linear};
    use encoder::{Encoder, Gate, encode, gate as gated};

    fn features<B>(x: f32[B, 5], p: Linear<f32, 4, 2>) -> f32[B, 2] { nn::linear(x, p) }

    fn elements<B>(x: f64[B, 4], p: Linear<f32, 4, 2>) -> f32[B, 2] { nn::linear(x, p) }

    fn result<B, S>(x: f32[B, S, 4], p: Linear<f32, 4, 2>) -> f32[B, S, 4] { nn::linear(x, p) }

    fn renamed<B, Width>(x: f32[B, Width], net: Gate<8>) -> f32[B, Width] { gated(x, net) }

    fn nested<B>(x: f32[B, 3], net: Encoder<8, 2>) -> f32[B, 3] { encode(x, net) }

    fn record<B>(x: f32[B, 8], net: Encoder<8, 2>) -> f32[B, 8] { gated(x, net) }

    fn field(net: Encoder<8, 2>) -> f32[8] { net.norm.wieght }

    fn rank(x: f32[8, 8], p: Conv2d<f32, 3, 4, 3>) -> f32[4, 6, 6] { nn::conv2d(x, p) }

    fn kernel(x: f32[3, 2, 2], p: Conv2d<f32, 3, 4, 5>) -> f32[4, 0, 0] { nn::conv2d(x, p) }

    fn groups(x: f32[4, 8, 8], p: Conv2d<f32, 4, 4, 3, Groups = 2>) -> f32[4, 6, 6] { nn::conv2d(x, p) }

    fn leading<B, S>(x: f32[B, S, 10], labels: i64[B]) -> f32[] { nn::cross_entropy(x, labels) }

    fn heads<S>(x: f32[S, 10]) -> f32[3, S, 3] { nn::split_heads(x, 3) }
}

fn main() {}

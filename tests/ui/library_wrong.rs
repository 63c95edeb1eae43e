eingraph::graph! {
    use eingraph::nn::{self, Conv2d, Linear};
    use eingraph::optim::{self, Adam};

    struct Net { head: Linear<f32, 4, 2>, plain: f32[4] }

    struct Arguments { few: Linear<4, 2>, misspelt: Linear<f32, 4, 2, bias = false> }

    fn keyword(x: f32[3, 8, 8], p: Conv2d<f32, 3, 4, 3>) -> f32[4, 3, 3] { nn::conv2d(x, p, strides = 2) }

    fn twice(x: f32[3, 8, 8], p: Conv2d<f32, 3, 4, 3>) -> f32[4, 3, 3] { nn::conv2d(x, p, 2, stride = 2) }

    fn missing(x: f32[4]) -> f32[4] { nn::dropout(x, p = 0.1) }

    fn absent(p: Linear<f32, 4, 2, false>) -> f32[2] { p.bias }

    fn unguarded<Bias: bool>(p: Linear<f32, 4, 2, Bias>) -> f32[2] { p.bias }

    fn unknown<R: Record>(p: R) -> f32[] { p.weight }

    fn counted<D>(x: f32[..., D]) -> f32[D, ...] { transpose(x) }

    fn from_nowhere(x: f32[3]) -> f32[..., 3] { x }

    fn no_such_leaf(p: Net) -> Net { if named(p, "*.baias") { zeros() } else { p } }

    fn other_state(p: Net, state: Adam<Linear<f32, 4, 2>>) -> Net {
        let (next, _) = optim::adam(p, p, state);
        next
    }

    fn elementwise(p: Net) -> Net { map(tanh, p) }

    fn unseen(p: Net) -> Net { map(gelu, p) }

    fn reversed(p: Net) -> Net { map(p, nn::gelu) }

    fn closure(p: Net) -> Net { map(|x| 2 * x, p) }

    fn needs_an_axis<R: Record>(p: R) -> R { map(nn::softmax, p) }

    fn rates(p: Net, state: Adam<Net>) -> (Net, Adam<Net>) { optim::adam(p, p, state, lr = p.plain) }

    fn numbered(p: Net, state: Adam<Net>) -> Net { optim::adam(p, p, state).0 }

    graph Model {
        var state: Adam<Net> = init(7);
        var net: Net = init(7);
        var rest: f32[..., 3] = zeros();
    }
}

fn main() {}

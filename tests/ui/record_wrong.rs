eingraph::graph! {
    struct Linear<I, O> { weight: f32[O, I], bias: f32[O] }

    struct Net { layers: [Linear<3, 3>; 2], head: Linear<3, 1> }

    fn linear<I, O>(x: f32[I], layer: Linear<I, O>) -> f32[O] { layer.weight @ x + layer.bias }

    fn parts(x: f32[3], net: Net, at: i64[]) -> f32[3] {
        let a = net.haed.bias;
        let b = net.layers.bias;
        let c = net.layers[2];
        let d = net.layers[at];
        let e[i] = net.layers[i].bias[0];
        let f = net.layers[0, 1];
        let g = net.head @ x;
        let h = x.T;
        net
    }

    fn leafwise(x: f32[3], net: Net, wide: f64[]) -> Net {
        let a = net + net.head;
        let b = net.layers + [net.head; 3];
        let c = net * x;
        let d = net * wide;
        let e = mean(net);
        let f: Linear<3, 2> = net.head;
        other::update(net)
    }

    fn literals(x: f32[3], net: Net) -> f32[3] {
        let a = Linear { weight: zeros([2, 3]), bias: x };
        let b = Linear { bias: x };
        let c = Linear { weigth: x, bias: x, bias: x };
        let d = Net { layers: [net.head; 3], ..net };
        let e = [net.head, net.layers[0]];
        let f = linear(x, net);
        linear(net.head.bias, net.head)
    }
}

fn main() {}

eingraph::graph! {
    struct Linear<T: Float, I, O> { weight: T[O, I], bias: T[O] }

    struct Tree { left: Branch }

    struct Branch { trees: [Tree; 2] }

    struct Empty {}

    struct Twice { a: f32[], a: f32[] }

    struct Keys { a: f32[], #[name = "a"] b: f32[], #[name(c)] c: f32[] }

    struct Uses {
        few: Linear<3, 3>,
        bound: Linear<i32, 3, 3>,
        misspelt: Liner<f32, 3, 3>,
        rust: [f32; 3],
    }

    graph Model<B> {
        input x: [f32[B]; B];
        var layer: Linear<f32, B, 2>;
    }
}

fn main() {}

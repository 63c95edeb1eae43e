eingraph::graph! {
    use eingraph::nn::{self, Conv2d};

    fn no_stride(x: f32[4, 8, 8], p: Conv2d<f32, 4, 4, 3>) -> f32[4, 6, 6] { nn::conv2d(x, p, stride = 0) }

    fn odd_groups(x: f32[4, 8, 8], p: Conv2d<f32, 4, 3, 3, 2>) -> f32[3, 6, 6] { nn::conv2d(x, p, groups = 2) }

    fn wide_padding(x: f32[8, 8]) -> f32[5, 5] { nn::max_pool2d(x, 3, 2, 2) }

    fn test_of_each(x: f32[8]) -> f32[8] { ensure(x, x > 0, "all must be positive") }

    fn default_of_a_tensor(x: f32[], y: f32[] = 2 * x) -> f32[] { x + y }

    fn default_of_another_type<N>(x: f32[N], y: f32[] = N > 2) -> f32[N] { x + y }
}

fn main() {}

eingraph::graph! {
    struct Pair { a: f32[], b: f32[] }

    #[grad = too_few] fn a<N>(x: f32[N]) -> f32[N] { x }
    fn too_few<N>(x: f32[N], dy: f32[N]) -> f32[N] { dy }

    #[grad = for_integers] fn b(x: f32[], n: i64[]) -> f32[] { x }
    fn for_integers(x: f32[], n: i64[], y: f32[], dy: f32[]) -> (f32[], i64[]) { (dy, n) }

    #[grad = swapped] fn c<N>(x: f32[N]) -> (f32[], f32[N]) { (x[0], x) }
    fn swapped<N>(x: f32[N], s: f32[], ds: f32[], y: f32[N], dy: f32[N]) -> f32[N] { dy }

    #[grad = only_f32] fn d<T: Float>(x: T[]) -> T[] { x }
    fn only_f32(x: f32[], y: f32[], dy: f32[]) -> f32[] { dy }

    #[grad = summed] fn e<N>(x: f32[N]) -> f32[] { x[0] }
    fn summed<N>(x: f32[N], y: f32[], dy: f32[]) -> f32[] { dy }

    #[grad = of_a_field] fn f(p: Pair) -> f32[] { p.a }
    fn of_a_field(p: Pair, y: f32[], dy: f32[]) -> f32[] { dy }

    #[grad = without_size] fn g(x: f32[], K: usize) -> f32[] { x }
    fn without_size(x: f32[], k: i64[], y: f32[], dy: f32[]) -> f32[] { dy }

    #[grad = other::rule] fn h(p: Pair) -> f32[] { p.a }

    #[grad = only_f32] fn counts(x: f32[]) -> i64[] { x as i64 }
}

fn main() {}

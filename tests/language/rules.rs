//! `#[grad]` and `#[recompute]`.

use eingraph::{Config, DType, Graph, Result, Session, Shape, Tensor, feeds, graph};
use ndarray::{Array1, Array2, ArrayView0, ArrayViewMut0, array};

use crate::{assert_close, assert_fails, sample};

graph! {
    #[grad = through]
    fn snap<N>(x: f32[N]) -> f32[N] { round(x) }
    fn through<N>(x: f32[N], y: f32[N], dy: f32[N]) -> f32[N] { dy }
}

#[test]
fn a_rule_stands_for_the_derivative() -> Result<()> {
    graph! {
        fn slope<N>(x: f32[N]) -> f32[N] {
            let y: f32[N] = snap(x);
            grad(sum[i](y[i] * y[i]), x)
        }
        fn cubic<N>(x: f64[N]) -> f64[N] {
            let y: f64[N] = layers::cube(x);
            grad(sum[i](y[i]), x)
        }
    }
    assert_eq!(snap::run(&[0.6, 2.2])?, array![1.0, 2.0]);
    assert_eq!(slope::run(&[0.6, 2.2])?, array![2.0, 4.0]);
    assert_eq!(cubic::run(&[1.0, -2.0])?, array![3.0, 12.0]);
    let prepared = snap::prepare(&Config::default())?;
    let operations = prepared.graph().operations();
    assert!(operations.iter().any(|op| op.kind() == "call"));
    Ok(())
}

#[test]
fn integers_and_sizes_are_passed_on_and_have_no_gradient() -> Result<()> {
    graph! {
        #[grad = back]
        fn f<T: Number>(a: T[], n: i64[], K: usize, b: T[]) -> (T[], bool[], T[]) { (a, n > 0, b) }
        fn back<T: Number>(a: T[], n: i64[], K: usize, b: T[], p: T[], on: bool[], q: T[], dp: T[], dq: T[]) -> (T[], T[]) {
            (K * dp + dq, if on { q * dq } else { 0 })
        }
        fn slopes(a: f64[], b: f64[]) -> (f64[], f64[]) {
            let (p, _, q) = f(a, 1, 5, b);
            grad(2 * p + 3 * q, (a, b))
        }
    }
    assert_eq!(slopes::run(1.0, 7.0)?, (13.0, 21.0));
    assert_eq!(f::run(4_i32, 1, 5, 6)?, (4, true, 6));
    Ok(())
}

#[test]
fn a_rule_takes_and_gives_whole_records() -> Result<()> {
    graph! {
        struct Part { w: f64[], count: i64[] }
        #[grad = scaled]
        fn same<L>(parts: [Part; L]) -> [Part; L] { parts }
        fn scaled<L>(x: [Part; L], y: [Part; L], mut dy: [Part; L]) -> [Part; L] {
            for l in 0..L { dy[l].w *= (x[l].count + dy[l].count) as f64; }
            dy
        }
        fn slopes(a: f64[], b: f64[]) -> (f64[], f64[]) {
            let parts = same([Part { w: a, count: 2 }, Part { w: b, count: 3 }]);
            grad(parts[0].w * parts[1].w, (a, b))
        }
    }
    assert_eq!(slopes::run(5.0, 7.0)?, (14.0, 15.0));
    Ok(())
}

#[test]
fn a_rule_may_be_in_another_block_or_in_rust() -> Result<()> {
    fn negated<S: Shape>(
        _: &Tensor<f64, S>,
        _: &Tensor<f64, S>,
        dy: &Tensor<f64, S>,
    ) -> Result<Tensor<f64, S>> {
        (-dy)?.typed()
    }
    graph! { fn times(K: usize, x: f64[], y: f64[], dy: f64[]) -> f64[] { K * dy } }
    graph! {
        #[grad = negated] fn reversed(x: f64[]) -> f64[] { x }
        #[grad = self_times] fn louder(K: usize, x: f64[]) -> f64[] { 0 }
        fn slope(x: f64[]) -> f64[] { grad(reversed(x) + louder(10, x), x) }
    }
    use times as self_times;
    assert_eq!(slope::run(1.0)?, 9.0);
    Ok(())
}

#[test]
fn rules_that_call_each_others_functions_give_higher_derivatives() -> Result<()> {
    type Outcome = std::result::Result<(), Box<dyn std::error::Error + Send + Sync>>;
    fn by<const IS_SINE: bool>(x: ArrayView0<f64>, mut y: ArrayViewMut0<f64>) -> Outcome {
        y.assign(&if IS_SINE { x.sin() } else { x.cos() });
        Ok(())
    }
    graph! {
        #[grad = of_sine] extern fn sine(x: f64[]) -> f64[] = by::<true>;
        #[grad = of_cosine] extern fn cosine(x: f64[]) -> f64[] = by::<false>;
        fn of_sine(x: f64[], y: f64[], dy: f64[]) -> f64[] { dy * cosine(x) }
        fn of_cosine(x: f64[], y: f64[], dy: f64[]) -> f64[] { -dy * sine(x) }
        extern fn bare(x: f64[]) -> f64[] = by::<true>;
    }
    let graph = Graph::new();
    let x = graph.input("x", DType::F64, ())?.typed::<f64, ()>()?;
    let (session, mut y) = (Session::new(&graph), sine(&x)?);
    let (sin, cos) = 0.5_f64.sin_cos();
    for expected in [cos, -sin, -cos, sin].repeat(2) {
        y = y.grad(&x)?.typed()?;
        assert_eq!(session.run(&y, feeds![x => 0.5])?, expected);
    }
    assert_fails(y.grad(&x), "sine");
    assert_fails(bare(&x)?.grad(&x), "#[grad");
    Ok(())
}

#[test]
fn a_recomputed_function_has_the_same_gradient_in_less_memory() -> Result<()> {
    graph! {
        fn deep<B>(x: f64[B, 16], w: f64[16, 16]) -> f64[B, 16] {
            tanh(tanh(tanh(tanh(tanh(tanh(x @ w) @ w) @ w) @ w) @ w) @ w)
        }
        #[recompute]
        fn light<B>(x: f64[B, 16], w: f64[16, 16]) -> f64[B, 16] { deep(x, w) }
        fn kept<B>(x: f64[B, 16], w: f64[16, 16]) -> f64[16, 16] {
            let y = deep(deep(deep(deep(deep(deep(x, w), w), w), w), w), w);
            grad(sum[b, i](y[b, i]), w)
        }
        fn again<B>(x: f64[B, 16], w: f64[16, 16]) -> f64[16, 16] {
            let y = light(light(light(light(light(light(x, w), w), w), w), w), w);
            grad(sum[b, i](y[b, i]), w)
        }
    }
    let (x, w) = (
        sample((64, 16), 1) / 9.0,
        sample((16, 16), 2) / 30.0 + Array2::<f64>::eye(16) / 2.0,
    );
    assert_close(&again::run(&x, &w)?, &kept::run(&x, &w)?);
    let config = Config::default();
    let [kept, again] = [
        kept::prepare(&config)?.plan(&x, &w)?,
        again::prepare(&config)?.plan(&x, &w)?,
    ];
    assert!(
        2 * again.peak_bytes() < kept.peak_bytes(),
        "{again}\n{kept}"
    );
    Ok(())
}

#[test]
fn a_mistake_in_the_arguments_is_told_in_their_names() -> Result<()> {
    graph! { #[recompute] fn both<N>(x: f64[N], y: f64[N]) -> f64[N] { x + y } }
    let graph = Graph::new();
    let input = |name, len: usize| {
        graph
            .input(name, DType::F64, [len])?
            .typed::<f64, (eingraph::Dyn,)>()
    };
    let (a, b) = (input("a", 2)?, input("b", 3)?);
    assert_fails(both(&a, &b), "is 2 in `a` (axis 0) but 3 in `b`");
    assert_eq!(graph.version(), 2);
    let doubled = Session::new(&graph).run(&both(&a, &a)?, feeds![a => &[1.0, 2.0]])?;
    assert_eq!(doubled, Array1::from(vec![2.0, 4.0]));
    Ok(())
}

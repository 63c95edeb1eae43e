//! `fn` items: their signatures, their calls, and the ways to run them from Rust.

use eingraph::ndarray::{Array1, Array2, ArrayD, IxDyn, array, s};
use eingraph::{
    Config, DType, Dyn, Extent, Graph, Prepared, Result, Session, Tensor, c32, c64, feeds, graph,
};

const WIDTH: usize = 2;

mod library {
    pub const REPEATS: usize = 2;

    eingraph::graph! {
        /// `x`, and `x` again.
        pub fn twice<N>(x: f32[N]) -> f32[2 * N] { concat([x, x], 0) }
    }
}

fn squared<S: eingraph::Shape>(x: &Tensor<f32, S>) -> Result<Tensor<f32, S>> {
    (x * x)?.typed()
}

graph! {
    pub fn dense<T: Float, B, I, O>(x: T[B, I], w: T[I, O], b: T[O]) -> T[B, O] {
        relu(x @ w + b)
    }

    pub(crate) fn encode<B>(x: f32[B, 3], w: f32[3, WIDTH]) -> (f32[B, WIDTH], f32[]) {
        let h: f32[B, WIDTH] = dense(x, w, [0.5, 0.5]);
        let energy[] = h[n, j] * h[n, j];
        (h, energy)
    }

    fn energy<B>(x: f32[B, 3], w: f32[3, WIDTH]) -> f32[] {
        let (_, total) = encode(x, w);
        total
    }

    fn outside<N>(x: f32[N]) -> f32[library::REPEATS * N] {
        let both: f32[2 * N] = library::twice(x);
        let result: f32[2 * N] = squared(both);
        reshape(result, [library::REPEATS * N])
    }

    fn heads<T, D>(x: f32[T, H * D], H: usize) -> f32[H, T, D] {
        let y[h: H, t, d] = x[t, (h, d)];
        y
    }

    fn norm<T: Field, N>(z: T[N]) -> T::Real[] { sqrt(sum[i](pow(abs(z[i]), 2))) }

    fn halve<T: Integer, N>(x: T[N]) -> (T[N], T[N]) { (x / 2, x % 2) }

    fn peak<T: Real, N>(x: T[N]) -> T[] { max[i](x[i]) }

    fn double<T: Number>(x: T[]) -> T[] { x + x }

    fn same<T: Element, N>(x: T[N], y: T[N]) -> bool[] { all[i](x[i] == y[i]) }

    fn convert<A: Real, B: Float>(x: A[], scale: B[]) -> B[] { x as B * scale }

    #[cfg(any())]
    fn left_out(x: f32[]) -> f32[] { absent::function(x) }
}

#[test]
fn runs_on_arrays_views_slices_and_scalars() -> Result<()> {
    let (x, w) = (
        array![[1.0, 2.0, 3.0]],
        array![[1.0, 0.0], [0.0, -1.0], [0.5, 0.0]],
    );
    let (h, total): (Array2<f32>, f32) = encode::run(&x, &w)?;
    assert_eq!((h, total), (array![[3.0, 0.0]], 9.0));
    assert_eq!(energy::run(x.view(), &w.to_shared())?, 9.0);
    assert_eq!(peak::run(w.slice(s![..;-1, 0]))?, 1.0);
    assert_eq!(peak::run(&[3_i64, 9, 4][..])?, 9);
    assert_eq!(peak::run(&ArrayD::from_elem(IxDyn(&[2]), 7_i32))?, 7);
    assert_eq!(double::run(c32::new(1.0, 2.0))?, c32::new(2.0, 4.0));
    assert_eq!(norm::run(&[c64::new(3.0, 4.0)])?, 5.0);
    assert_eq!(halve::run(&[-3, 5])?, (array![-1, 2], array![-1, 1]));
    assert!(same::run(&[true, false], &[true, false])?);
    assert_eq!(convert::run(3_i32, 0.5_f64)?, 1.5);
    assert_eq!(outside::run(&[2.0, 3.0])?, array![4.0, 9.0, 4.0, 9.0]);
    assert_eq!(heads::run(&[[0.0; 12]; 5], 3)?.dim(), (3, 5, 4));
    Ok(())
}

#[test]
fn runs_into_destinations() -> Result<()> {
    let (x, w) = ([[1.0, 2.0, 3.0]], [[1.0, 0.0], [0.0, -1.0], [0.5, 0.0]]);
    let (mut h, mut total) = (Array2::zeros((2, 1)), 0.0);
    encode::run_into(&x, &w, h.view_mut().reversed_axes(), &mut total)?;
    assert_eq!((h, total), (array![[3.0], [0.0]], 9.0));

    let (mut quotients, mut rests) = ([0; 2], Array1::zeros(2));
    halve::run_into(&[7, 8], &mut quotients[..], &mut rests)?;
    assert_eq!((quotients, rests), ([3, 4], array![1, 0]));
    Ok(())
}

#[test]
fn is_prepared_and_kept() -> Result<()> {
    struct Layer {
        dense: Prepared<dense, f64>,
    }
    let config = Config::default().threads(1);
    let layer = Layer {
        dense: dense::prepare(&config)?,
    };
    let (x, w, b) = ([[1.0, 2.0]], [[1.0], [1.0]], [0.5]);
    assert_eq!(layer.dense.run(&x, &w, &b)?, array![[3.5]]);
    let mut y = [[0.0]];
    layer.dense.run_into(&x, &w, &b, &mut y)?;
    assert_eq!(y, [[3.5]]);
    assert_eq!(layer.dense.plan(&x, &w, &b)?.workers(), 1);
    assert_eq!(layer.dense.graph().tensor("x")?.rank(), 2);

    let plain: Prepared<outside> = outside::prepare(&config)?;
    assert_eq!(plain.run(&[3.0])?, array![9.0, 9.0]);
    let mixed: Prepared<convert, (i64, f32)> = convert::prepare(&config)?;
    assert_eq!(mixed.run(2, 0.25)?, 0.5);
    Ok(())
}

#[test]
fn adds_nodes_to_a_graph() -> Result<()> {
    let graph = Graph::new();
    let x = graph.input("x", DType::F32, (Extent::dimension("T"), 4))?;
    let split = heads(&x.typed::<f32, (Dyn, Dyn)>()?, 2)?;
    let found = Session::new(&graph).run(&split, feeds![x => &[[1.0_f32, 2.0, 3.0, 4.0]]])?;
    assert_eq!(found, array![[[1.0, 2.0]], [[3.0, 4.0]]]);
    Ok(())
}

#[test]
fn stands_in_a_function_or_in_another_macro() -> Result<()> {
    macro_rules! scaled {
        ($name:ident, $factor:expr) => {
            graph! { fn $name(x: f64[]) -> f64[] { x * $factor } }
        };
    }
    scaled!(triple, 3);
    assert_eq!(triple::run(2.0)?, 6.0);
    Ok(())
}

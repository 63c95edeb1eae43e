//! Arrays at the edge of what `ndarray` allows, as feeds and as destinations. An axis that is never
//! stepped along may have any stride, so no address may be computed from one.

use eingraph::{AnyArray, Graph, Result, Session, feeds, graph};
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, ShapeBuilder, array};

graph! {
    /// A kernel of each kind reads `x` or writes a result.
    fn each<M, N>(x: f32[M, N], at: i64[M, N]) -> (f32[M, N], f32[M, M], f32[M, N], f32[M, N], f32[N, M]) {
        let products[i, j] = x[i, k] * x[j, k];
        let sums[i, j] = cumsum[j](x[i, j]);
        let picked[i, j] = x[i, at[i, j]];
        (x + 1, products, sums, picked, transpose(x, [1, 0]))
    }
}

/// `ndarray` takes strides as `usize`, so the last three are negative.
const WILD: [usize; 6] = [
    0,
    1 << 40,
    usize::MAX / 2,
    !(usize::MAX / 2) + 1,
    !(usize::MAX / 4),
    usize::MAX,
];

/// Shapes whose first axis is never stepped along.
const SHAPES: [(usize, usize); 4] = [(1, 19), (1, 1), (0, 19), (1, 0)];

#[test]
fn an_axis_without_steps_may_have_any_stride() -> Result<()> {
    for (shape, stride) in SHAPES
        .into_iter()
        .flat_map(|shape| WILD.map(|stride| (shape, stride)))
    {
        let elements = Vec::from_iter((0..19_u8).map(f32::from));
        let positions = Vec::from_iter((0..shape.1 as i64).rev().cycle().take(19));
        let x = ArrayView2::from_shape(shape.strides((stride, 1)), &elements).unwrap();
        let at = ArrayView2::from_shape(shape.strides((stride, 1)), &positions).unwrap();
        let plain = Array2::from_shape_fn(shape, |(_, j)| elements[j]);
        let expected = each::run(&plain, &Array2::from_shape_fn(shape, |(_, j)| positions[j]))?;
        assert_eq!(expected.0, &plain + 1.0);
        assert_eq!(each::run(x, at)?, expected, "{shape:?} by {stride}");

        let mut buffers = [[f32::NAN; 19]; 5];
        let mut shapes = [shape, (shape.0, shape.0), shape, shape, shape].into_iter();
        let [mut a, mut b, mut c, mut d, mut e] = buffers.each_mut().map(|buffer| {
            let layout = shapes.next().unwrap().strides((stride, 1));
            ArrayViewMut2::from_shape(layout, buffer).unwrap()
        });
        each::run_into(
            x,
            at,
            &mut a,
            &mut b,
            &mut c,
            &mut d,
            e.view_mut().reversed_axes(),
        )?;
        let found = (
            a.to_owned(),
            b.to_owned(),
            c.to_owned(),
            d.to_owned(),
            e.t().to_owned(),
        );
        assert_eq!(found, expected, "{shape:?} by {stride}");

        let graph = Graph::new();
        let (constant, variable) = (
            graph.constant(x)?,
            graph.variable("v", &graph.constant(&(&plain * 0.0))?)?,
        );
        let session = Session::new(&graph);
        session.set(&variable, x)?;
        let copy = AnyArray::from(plain);
        assert_eq!(
            session.run((&constant, &variable), feeds![])?,
            (copy.clone(), copy)
        );
    }
    Ok(())
}

#[test]
fn destinations_may_interleave_with_each_other_and_with_a_feed() -> Result<()> {
    let x = array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]];
    let at = array![[2, 1, 0], [0, 0, 0], [1, 2, 2]];
    let (a, b, c, d, e) = each::run(&x, &at)?;
    assert_eq!(b, x.dot(&x.t()));

    let mut all = ndarray::Array3::from_elem((3, 3, 7), -1.0);
    all.index_axis_mut(Axis(2), 0).assign(&x);
    let mut planes = all.axis_iter_mut(Axis(2));
    let [fed, p, q, r, s, t] = std::array::from_fn(|_| planes.next().unwrap());
    each::run_into(&fed, &at, p, q, r, s, t)?;
    let expected = [x, a, b, c, d, e, Array2::from_elem((3, 3), -1.0)];
    assert!(
        all.axis_iter(Axis(2))
            .eq(expected.iter().map(|plane| plane.view()))
    );
    Ok(())
}

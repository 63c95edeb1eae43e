//! Products keep their range on the GPU, and scatters their accuracy and every value.

use eingraph::{Result, c32, graph};
use ndarray::{Array1, Array2, arr1, array};

use crate::device::{is_all_on_gpu, on_gpu, turn};

graph! {
    fn products<T: Number, R, N>(x: T[R, N]) -> T[R] { let y[r] = prod[n](x[r, n]); y }
    fn slopes<N>(x: f32[N]) -> f32[N] { grad(prod[n](x[n]), x) }
    fn added<N>(ids: i64[N]) -> f32[2] { let mut t = zeros([2]); t[ids[n]] += 0.1; t }
    fn multiplied<N>(mut t: f32[2], ids: i64[N], w: f32[N]) -> f32[2] { t[ids[n]] *= w[n]; t }
}

#[test]
fn a_product_overflows_only_if_its_value_does() -> Result<()> {
    let (_turn, products) = (turn(), products::prepare(&on_gpu())?);
    // The longer rows are cut into pieces.
    for len in [64, 2000, 400_000] {
        let x = Array2::from_shape_fn((5, len), |(row, n)| match row {
            0 => n as f32,
            1 => 2_f32.powi([100, -100][n % 2]) * if n == 1 { -3.0 } else { 1.0 },
            2 => [f32::MAX, 1.0][usize::from(n > 0)],
            3 => -1e10,
            _ => 1e-10,
        });
        let expected = array![0.0, -3.0, f32::MAX, f32::INFINITY, 0.0];
        assert!(is_all_on_gpu(&products.plan(&x)?));
        assert_eq!(products.run(&x)?, expected, "{len}");
        let z = x.slice(ndarray::s![..2, ..]).mapv(|x| c32::new(0.0, x));
        assert_eq!(
            products::prepare(&on_gpu())?.run(&z)?,
            array![c32::ZERO, c32::new(-3.0, 0.0)],
            "{len}"
        );
    }
    let slopes = slopes::prepare(&on_gpu())?;
    assert_eq!(
        slopes.run(&[0.0, 1e20, 0.0, 1e20])?,
        array![0.0_f32, 0.0, 0.0, 0.0]
    );
    let x = arr1(&[16.0_f32, 0.0625].repeat(100));
    assert!(
        (slopes.run(&x)? * &x)
            .iter()
            .all(|one| (one - 1.0).abs() < 1e-4)
    );
    Ok(())
}

#[test]
fn a_scatter_applies_every_value_accurately() -> Result<()> {
    let _turn = turn();
    let (added, ids) = (added::prepare(&on_gpu())?, Array1::from_elem(200_000, 1));
    assert!(is_all_on_gpu(&added.plan(&ids)?));
    let total = added.run(&ids)?[1];
    assert!((total / 2e4 - 1.0).abs() < 4e-6, "{total}");
    let found = multiplied::prepare(&on_gpu())?.run(&[1.0, 5.0], &[0, 0], &[2.0, 3.0])?;
    assert_eq!(found, array![6.0, 5.0]);
    Ok(())
}

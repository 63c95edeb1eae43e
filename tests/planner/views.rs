//! Views that meet reshapes, products and tiles still read the right elements.

use eingraph::{Config, Result, graph};

use crate::support::{assert_close, plain, random};

#[test]
fn a_broadcast_of_merged_axes_is_no_reshape() {
    graph! {
        fn spread(x: f32[64, 50, 50], y: f32[64, 1, 1], w: f32[2500, 2]) -> f32[64, 64, 2] {
            (reshape(tanh(x), [64, 2500]) + y) @ w
        }
    }
    let (x, y) = (random(1, &[64, 50, 50]), random(2, &[64, 1, 1]));
    checked!(spread(&x, &y, &random(3, &[2500, 2])));
}

/// The product lacks the unit axis, so its result is a view before it is transposed.
#[test]
fn a_product_that_is_fetched_through_two_views_stays_whole() -> Result<()> {
    graph! {
        fn both<N>(x: f32[1, N, 4], w: f32[4, N]) -> (f32[4, N, 1], f32[1, N]) {
            let hidden = tanh(x @ w);
            let row[j] = w[0, j];
            (transpose(hidden @ transpose(w)), hidden @ row)
        }
    }
    let (x, w) = (random(1, &[1, 1000, 4]), random(2, &[4, 1000]));
    let optimised = both::prepare(&Config::default())?;
    let (found, plan) = (optimised.run(&x, &w)?, optimised.plan(&x, &w)?);
    let expected = both::prepare(&plain())?.run(&x, &w)?;
    assert_close(found.0, expected.0, &plan);
    assert_close(found.1, expected.1, &plan);
    Ok(())
}

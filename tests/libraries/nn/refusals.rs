//! Settings that make no sense are errors that say so.

use eingraph::nn::{self, BatchNorm, Conv1d, ConvTranspose1d, GroupNorm};
use ndarray::{Array1, Array2, Array3};

use crate::assert_fails;

#[test]
fn windows_must_fit() {
    let x = Array2::<f32>::ones((4, 5));
    let conv = |shape: (usize, usize, usize), stride, dilation, groups| {
        let p = Conv1d {
            weight: Array3::ones(shape),
            bias: (),
        };
        nn::conv1d::run(&x, &p, stride, 0, dilation, groups)
    };
    assert_fails(conv((2, 4, 3), 0, 1, 1), "must be at least 1");
    assert_fails(conv((2, 4, 3), 1, 0, 1), "must be at least 1");
    assert_fails(
        conv((2, 4, 6), 1, 1, 1),
        "the kernel is longer than the padded input",
    );
    assert_fails(
        conv((3, 2, 3), 1, 1, 2),
        "`groups` must divide the number of output channels",
    );
    assert_fails(conv((3, 1, 3), 1, 1, 3), "groups");
    assert_fails(conv((3, 1, 3), 1, 1, 0), "groups");

    let p = ConvTranspose1d {
        weight: Array3::ones((4, 2, 3)),
        bias: (),
    };
    assert_fails(
        nn::conv_transpose1d::run(&x, &p, 2, 0, 2, 1, 1),
        "`output_padding` must be less",
    );
    assert_fails(
        nn::conv_transpose1d::run(&x, &p, 0, 0, 0, 1, 1),
        "must be at least 1",
    );
    assert_fails(
        nn::conv_transpose1d::run(&x, &p, 1, 0, 0, 3, 1),
        "`groups` must divide",
    );

    assert_fails(nn::max_pool1d::run(&x, 3, 1, 2), "at most half the window");
    assert_fails(
        nn::avg_pool2d::run(&x, 2, 1, 0, 2, 1, 2),
        "at most half the window",
    );
    assert_fails(nn::avg_pool1d::run(&x, 0, 1, 0), "must be at least 1");
    assert_fails(nn::max_pool1d::run(&x, 2, 0, 0), "must be at least 1");
    assert_fails(
        nn::max_pool1d::run(&x, 6, 6, 0),
        "the window is longer than the padded input",
    );
}

#[test]
fn heads_and_groups_must_divide() {
    let [q, k] = [3, 2].map(|heads| Array3::<f32>::ones((heads, 1, 5)));
    let (mask, bias) = ([[true]], Array3::zeros((3, 1, 1)));
    assert_fails(
        nn::attention::run(&q, &k, &k, &mask, false, &bias, 1.0),
        "heads must divide",
    );
    assert_fails(
        nn::split_heads::run(&q, 2),
        "`heads` must divide the number of features",
    );
    assert_fails(nn::split_heads::run(&q, 0), "`heads`");
    assert_fails(nn::rotary::run(&q, 0, 1e4), "must be even");
    let p = GroupNorm {
        weight: [1.0],
        bias: [0.0],
    };
    assert_fails(nn::group_norm::run(&q, &p, 2, 1e-5), "`groups` must divide");
}

#[test]
fn chances_and_decays_must_be_in_range() {
    for p in [-0.1, 1.5, f32::NAN] {
        assert_fails(nn::dropout::run(&[1.0], 1, p, true), "must be from 0 to 1");
        assert_fails(
            nn::cross_entropy::run(&[[1.0]], &[0], p, -100, &[1.0]),
            "must be from 0 to 1",
        );
    }
    for label in [-1, 1] {
        assert_fails(
            nn::cross_entropy::run(&[[1.0]], &[label], 0.0, -100, &[1.0]),
            "a label is neither",
        );
    }

    eingraph::graph! {
        use eingraph::optim::{self, Adam};

        fn stuck(p: f32[1]) -> f32[1] {
            let (next, _) = optim::adam(p, p, Adam { exp_avg: p, exp_avg_sq: p, step: 0 }, beta2 = 1);
            next
        }
    }
    assert_fails(
        stuck::run(&[1.0]),
        "`beta2` must be at least 0 and less than 1",
    );
}

#[test]
fn a_batch_norm_trains_on_no_fewer_than_two_values() {
    let ones = Array1::<f32>::ones(2);
    let p = BatchNorm {
        weight: &ones,
        bias: &ones,
        running_mean: &ones,
        running_var: &ones,
        num_batches_tracked: 0,
    };
    let norm = |shape: (usize, usize, usize), training| {
        nn::batch_norm::run(&Array3::ones(shape), &p, training, 0.1, 1e-5)
    };
    assert_fails(norm((1, 2, 1), true), "more than one value in each channel");
    assert_eq!(
        norm((1, 2, 1), false).unwrap().0,
        Array3::<f32>::ones((1, 2, 1))
    );
    assert_eq!(norm((1, 2, 2), true).unwrap().1.num_batches_tracked, 1);
}

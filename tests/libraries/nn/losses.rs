//! Losses, at ordinary logits and at extreme ones.

use ndarray::array;

macro_rules! losses {
    ($T:ident) => {
        eingraph::graph! {
            use eingraph::nn::{self, binary_cross_entropy_with_logits as bce, cross_entropy};

            graph Cases {
                input x: $T[4, 3];
                input y: $T[4, 3];
                input tokens: $T[2, 3, 3];
                input extreme: $T[4, 3];
                input masked: $T[4, 3];
                input labels: i64[4];
                input padded: i64[2, 3];
                input chances: $T[4, 3];
                input weight: $T[3];
                let (mse, l1) = (nn::mse_loss(x, y), nn::l1_loss(x, y));
                let (huber, narrow) = (nn::huber_loss(2 * x, y), nn::huber_loss(x, y, 0.25));
                let entropy = cross_entropy(x, labels as i32);
                let (at_extremes, at_infinities) = (cross_entropy(extreme, labels), cross_entropy(masked, labels));
                let each_extreme = nn::cross_entropy_per_sample(extreme, labels);
                let (ignoring, ignoring_one) = (cross_entropy(tokens, padded), cross_entropy(x, labels, ignore_index = 1));
                let ignoring_all = cross_entropy(x, 0 * labels, ignore_index = 0);
                let smoothed = cross_entropy(tokens, padded, 0.25);
                let weighted = cross_entropy(tokens, padded, 0.25, weight = weight);
                let each = nn::cross_entropy_per_sample(tokens, padded, 0.25, weight = weight);
                let (nll, weighted_nll) = (nn::nll_loss(tokens, padded), nn::nll_loss(x, labels, 0, weight));
                let soft = nn::soft_cross_entropy(x, nn::softmax(y));
                let soft_extreme = nn::soft_cross_entropy(extreme, chances);
                let (binary, binary_extreme) = (bce(x, sigmoid(y)), bce(extreme, chances));
                let binary_weighted = bce(x, chances, ones([4, 1]) * weight);
                let (divergence, sparse_divergence) = (nn::kl_div(x, nn::softmax(y)), nn::kl_div(x, chances));
            }
        }
    };
}

like_pytorch!(losses);

/// PyTorch gives NaN for these.
#[test]
fn an_infinite_logit_costs_nothing_where_the_target_agrees() {
    eingraph::graph! {
        use eingraph::nn;

        fn binary(x: f64[2], target: f64[2]) -> (f64[], f64[2]) {
            let loss = nn::binary_cross_entropy_with_logits(x, target);
            (loss, grad(loss, x))
        }
        fn soft(x: f64[2], target: f64[2]) -> (f64[], f64[2]) {
            let loss = nn::soft_cross_entropy(x, target) + nn::kl_div(nn::log_softmax(x), target);
            (loss, grad(loss, x))
        }
    }
    let (inf, target, nothing) = (f64::INFINITY, [0.0, 1.0], (0.0, array![0.0, 0.0]));
    assert_eq!(binary::run(&[-inf, inf], &target).unwrap(), nothing);
    assert_eq!(soft::run(&[-inf, 3.0], &target).unwrap(), nothing);
    assert_eq!(
        binary::run(&[inf, -inf], &target).unwrap(),
        (inf, array![0.5, -0.5])
    );
}

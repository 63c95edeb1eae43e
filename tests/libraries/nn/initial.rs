//! Initial weights and dropout, whose numbers differ from PyTorch's but have its distributions.

use eingraph::{Graph, Session, feeds, graph};
use ndarray::Array1;

use super::pytorch::{elements, numbers, recorded, shape};

graph! {
    use eingraph::nn;

    graph Initial {
        let linear: nn::Linear<f32, 5, 600> = init(1);
        let embedding: nn::Embedding<f32, 100, 30> = init(2);
        let conv1: nn::Conv1d<f32, 4, 600, 3, 2> = init(3);
        let conv2: nn::Conv2d<f32, 4, 600, 3, 2, KW = 2> = init(4);
        let conv3: nn::Conv3d<f64, 4, 600, 1, 2, KH = 2, KW = 3> = init(5);
        let up1: nn::ConvTranspose1d<f32, 4, 600, 3, 2> = init(6);
        let up2: nn::ConvTranspose2d<f32, 4, 600, 3, 2, KW = 2> = init(7);
        let up3: nn::ConvTranspose3d<f64, 4, 600, 1, 2, KH = 2, KW = 3> = init(8);
        let attention: nn::MultiheadAttention<f32, 32> = init(9);
        let lstm: nn::Lstm<f32, 8, 100> = init(10);
        let lstm_cell: nn::LstmCell<f32, 8, 100> = init(11);
        let gru: nn::Gru<f32, 8, 100> = init(12);
        let gru_cell: nn::GruCell<f32, 8, 100> = init(13);
        let layer: nn::LayerNorm<f32, 3> = init(0);
        let rms: nn::RmsNorm<f32, 3> = init(0);
        let group: nn::GroupNorm<f32, 3> = init(0);
        let batch: nn::BatchNorm<f32, 3> = init(0);
        let kaiming_uniform: f32[100, 10, 3, 2] = nn::kaiming_uniform(14);
        let kaiming_normal: f64[200, 30] = nn::kaiming_normal(15);
        let xavier_uniform: f64[200, 30] = nn::xavier_uniform(16);
        let xavier_normal: f32[100, 10, 6] = nn::xavier_normal(17, gain = 3);
        let truncated: f32[6000] = nn::trunc_normal(18);
        let barely_truncated: f32[6000] = nn::trunc_normal(19, std = 0.02);
        let one_sided: f64[6000] = nn::trunc_normal(20, mean = 1, std = 2, a = 2, b = 5);
    }

    /// The share of a normal distribution that lies below each number, less the uniform one that gave it.
    fn inversion_error() -> f64[] {
        let x: f64[20000] = nn::trunc_normal(3, a = -inf, b = inf);
        max[n](abs(erfc(-x / sqrt(2)) / 2 - uniform(3, [20000]))[n])
    }
}

#[test]
fn initial_weights_have_the_bounds_and_deciles_of_pytorch() {
    let graph = Graph::new();
    Initial::new_in(&graph).unwrap();
    let cases = recorded("initial", "case");
    let names = Vec::from_iter(cases.iter().map(|(name, _)| &**name));
    let drawn = Session::new(&graph).run(&names[..], feeds![]).unwrap();
    for ((name, case), drawn) in cases.iter().zip(drawn) {
        assert_eq!(drawn.shape(), shape(case), "{name}");
        let (drawn, deciles) = (elements(&drawn), numbers(&case["value"]));
        let (count, slack) = (drawn.len() as f64, (deciles[10] - deciles[0]) / 500.0);
        let bounds = deciles[0] - slack..=deciles[10] + slack;
        assert!(
            drawn.iter().all(|x| bounds.contains(x)),
            "{name} leaves {bounds:?}"
        );
        for (tenths, decile) in (1..10).zip(&deciles[1..]).filter(|_| slack > 0.0) {
            let expected = f64::from(tenths) / 10.0;
            let found = drawn.iter().filter(|&x| x < decile).count() as f64 / count;
            let deviation = (expected * (1.0 - expected) / count).sqrt();
            assert!(
                (found - expected).abs() < 4.0 * deviation,
                "{found} of {name} is below decile {tenths}"
            );
        }
    }
}

#[test]
fn trunc_normal_inverts_the_distribution_to_rounding() {
    assert!(inversion_error::run().unwrap() < 1e-14);
}

#[test]
fn dropout_keeps_the_mean_and_follows_its_seed() {
    graph! {
        use eingraph::nn::dropout;

        fn dropped<N>(x: f32[N], seed: i64[]) -> (f32[N], f32[N], f32[N]) {
            let y = dropout(x, seed, 0.75);
            (y, grad(sum[n](y[n]), x), dropout(x, seed))
        }
    }
    let ones = Array1::ones(10_000);
    let (y, slope, halved) = dropped::run(&ones, 1).unwrap();
    for (y, kept) in [(&y, 4.0), (&halved, 2.0)] {
        assert!(y.iter().all(|&y| y == 0.0 || y == kept));
        assert!((y.mean().unwrap() - 1.0).abs() < 0.06);
    }
    assert_eq!([&slope, &dropped::run(&ones, 1).unwrap().0], [&y; 2]);
    assert_ne!(dropped::run(&ones, 2).unwrap().0, y);
}

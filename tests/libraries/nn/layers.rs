//! Activations, dense layers, norms and recurrent layers.

macro_rules! activations {
    ($T:ident) => {
        eingraph::graph! {
            use eingraph::nn;

            graph Cases {
                input x: $T[14];
                input rows: $T[2, 3, 4];
                let (gelu, gelu_tanh, silu, mish) = (nn::gelu(x), nn::gelu_tanh(x), nn::silu(x), nn::mish(x));
                let (leaky_relu, leakier) = (nn::leaky_relu(x), nn::leaky_relu(x, 0.25));
                let (elu, deeper) = (nn::elu(x), nn::elu(x, 2.5));
                let (relu, relu6, hardswish) = (nn::relu(x), nn::relu6(x), nn::hardswish(x));
                let (sigmoid, log_sigmoid) = (nn::sigmoid(x), nn::log_sigmoid(x));
                let (tanh, softplus, glu) = (nn::tanh(x), nn::softplus(x), nn::glu(rows));
                let (softmax, log_softmax) = (nn::softmax(rows), nn::log_softmax(rows));
                let (wide_softmax, wide_log_softmax) = (nn::softmax(x), nn::log_softmax(x));
                let not_training = nn::dropout(rows, 1, training = false);
                let (drops_none, drops_all) = (nn::dropout(rows, 1, 0), nn::dropout(rows, 1, 1));
            }
        }
    };
}

like_pytorch!(activations);

macro_rules! dense {
    ($T:ident) => {
        eingraph::graph! {
            use eingraph::nn::{Embedding, Linear, embedding, linear};

            graph Cases {
                input vector: $T[4];
                input batch: $T[2, 3, 4];
                input ids: i64[2, 3];
                input biased: Linear<$T, 4, 5>;
                input bare: Linear<$T, 4, 2, Bias = false>;
                input table: Embedding<$T, 5, 3>;
                let (of_vector, of_batch) = (linear(vector, biased), linear(batch, biased));
                let no_bias = linear(batch, bare);
                let embedded = embedding(ids, table);
            }
        }
    };
}

like_pytorch!(dense);

macro_rules! norms {
    ($T:ident) => {
        eingraph::graph! {
            use eingraph::nn;

            graph Cases {
                input rows: $T[3, 4];
                input images: $T[2, 4, 3, 4];
                input layer: nn::LayerNorm<$T, 4>;
                input bare: nn::LayerNorm<$T, 4, Bias = false>;
                input rms: nn::RmsNorm<$T, 4>;
                input group: nn::GroupNorm<$T, 4>;
                input batch: nn::BatchNorm<$T, 4>;
                let (layer_rows, layer_images) = (nn::layer_norm(rows, layer), nn::layer_norm(images, layer));
                let layer_bare = nn::layer_norm(rows, bare, 0.5);
                let (rms_rows, rms_eps) = (nn::rms_norm(rows, rms), nn::rms_norm(images, rms, 0.5));
                let group_rows = nn::group_norm(rows, group, 1, 0.5);
                let (group_images, instance) = (nn::group_norm(images, group, 2), nn::group_norm(images, group, 4));
                let (evaluated, unchanged) = nn::batch_norm(images, batch, false);
                let (trained, once) = nn::batch_norm(images, batch, true);
                // Only the run knows that this is `true`.
                let (trained_rows, twice) = nn::batch_norm(rows, once, rows[0, 0] < 2, momentum = 0.25, eps = 0.5);
            }
        }
    };
}

like_pytorch!(norms);

macro_rules! recurrent {
    ($T:ident) => {
        eingraph::graph! {
            use eingraph::nn;

            graph Cases {
                input x: $T[4, 2, 3];
                input lone: $T[4, 3];
                input step: $T[2, 3];
                input h: $T[2, 2];
                input c: $T[2, 2];
                input lstm: nn::Lstm<$T, 3, 2>;
                input bare_lstm: nn::Lstm<$T, 3, 2, false>;
                input lstm_cell: nn::LstmCell<$T, 3, 2>;
                input bare_lstm_cell: nn::LstmCell<$T, 3, 2, false>;
                input gru: nn::Gru<$T, 3, 2>;
                input bare_gru: nn::Gru<$T, 3, 2, false>;
                input gru_cell: nn::GruCell<$T, 3, 2>;
                input bare_gru_cell: nn::GruCell<$T, 3, 2, false>;
                let (lstm_y, lstm_h, lstm_c) = nn::lstm(x, lstm, h, c);
                let (lstm_lone, _, _) = nn::lstm(lone, bare_lstm);
                let (cell_h, cell_c) = nn::lstm_cell(step, lstm_cell, h, c);
                let (cell_first, _) = nn::lstm_cell(step, bare_lstm_cell);
                let (gru_y, gru_h) = nn::gru(x, gru, h);
                let (gru_lone, _) = nn::gru(lone, bare_gru);
                let (gru_next, gru_first) = (nn::gru_cell(step, gru_cell, h), nn::gru_cell(step, bare_gru_cell));
            }
        }
    };
}

like_pytorch!(recurrent);

#[test]
fn rms_norm_adds_the_epsilon_of_its_type() {
    eingraph::graph! {
        use eingraph::nn;

        fn normed<T: Float>(x: T[1]) -> T[] { nn::rms_norm(x, nn::RmsNorm { weight: x / x })[0] }
    }
    assert!((normed::run(&[f32::EPSILON.sqrt()]).unwrap() - 0.5_f32.sqrt()).abs() < 1e-6);
    assert!((normed::run(&[f64::EPSILON.sqrt()]).unwrap() - 0.5_f64.sqrt()).abs() < 1e-12);
}

//! The layers, activations and losses of neural networks, for [`graph!`](crate::graph) blocks.
//!
//! A layer is a record of its weights and a function that takes it. Field names, layouts, defaults and
//! initial values are PyTorch's, so published weights load as they are.
//!
//! ```
//! use eingraph::{Graph, Session, feeds, graph};
//! use ndarray::Array3;
//!
//! graph! {
//!     use eingraph::nn::{self, Linear};
//!
//!     struct Mlp<D> { up: Linear<f32, D, 4 * D>, down: Linear<f32, 4 * D, D> }
//!
//!     fn mlp<D>(x: f32[..., D], p: Mlp<D>) -> f32[..., D] {
//!         nn::linear(nn::gelu(nn::linear(x, p.up)), p.down)
//!     }
//!
//!     graph Model<B, S> {
//!         input x: f32[B, S, 16];
//!         var net: Mlp<16> = init(7);
//!         pub let y = x + mlp(x, net);
//!     }
//! }
//!
//! let graph = Graph::new();
//! let model = Model::new_in(&graph)?;
//! let y = Session::new(&graph).run(&model.y, feeds![model.x => &Array3::ones((2, 5, 16))])?;
//! assert_eq!(y.dim(), (2, 5, 16));
//! # Ok::<(), eingraph::Error>(())
//! ```
//!
//! Each function's page starts with its signature in a block. `docs/nn.md` in the repository lists them
//! all, and says where they differ from PyTorch's.

mod activations;
mod attending;
mod convolutions;
mod dense;
mod initialisers;
mod losses;
mod norms;
mod pooling;
mod recurrent;
mod transposed;
mod windows;

pub use activations::{
    dropout, elu, gelu, gelu_tanh, glu, hardswish, leaky_relu, log_sigmoid, log_softmax, mish,
    relu, relu6, sigmoid, silu, softmax, softplus, tanh,
};
pub use attending::{
    KvCache, MultiheadAttention, attend, attention, attention_weights, cached_attention,
    merge_heads, multi_head_attention, rotary, rotate, split_heads,
};
pub use convolutions::{Conv1d, Conv2d, Conv3d, conv1d, conv2d, conv3d};
pub use dense::{Embedding, Linear, embedding, linear};
pub use initialisers::{
    kaiming_normal, kaiming_uniform, trunc_normal, xavier_normal, xavier_uniform,
};
pub use losses::{
    binary_cross_entropy_with_logits, cross_entropy, cross_entropy_per_sample, huber_loss, kl_div,
    l1_loss, mse_loss, nll_loss, soft_cross_entropy,
};
pub use norms::{
    BatchNorm, GroupNorm, LayerNorm, RmsNorm, batch_norm, group_norm, layer_norm, rms_norm,
};
pub use pooling::{
    adaptive_avg_pool2d, avg_pool1d, avg_pool2d, avg_pool3d, max_pool1d, max_pool2d, max_pool3d,
};
pub use recurrent::{Gru, GruCell, Lstm, LstmCell, gru, gru_cell, lstm, lstm_cell};
pub use transposed::{
    ConvTranspose1d, ConvTranspose2d, ConvTranspose3d, conv_transpose1d, conv_transpose2d,
    conv_transpose3d,
};

//! Optimisers, clipping and schedules, for [`graph!`](crate::graph) blocks.
//!
//! An optimiser takes any record of weights, their gradient and its own state, and gives the next weights
//! and state. Its formulas and defaults are PyTorch's.
//!
//! ```
//! use eingraph::{Graph, Session, feeds, graph};
//! use ndarray::array;
//!
//! graph! {
//!     use eingraph::nn::{self, Linear};
//!     use eingraph::optim::{self, Adam};
//!
//!     graph Fit<B> {
//!         input x: f32[B, 2];
//!         input y: f32[B, 1];
//!         var net: Linear<f32, 2, 1> = init(7);
//!         var state: Adam<Linear<f32, 2, 1>> = zeros();
//!
//!         pub let loss = nn::mse_loss(nn::linear(x, net), y);
//!         pub let step = assign((net, state), optim::adam(net, grad(loss, net), state, lr = 0.1));
//!     }
//! }
//!
//! let graph = Graph::new();
//! let (fit, session) = (Fit::new_in(&graph)?, Session::new(&graph));
//! let (x, y) = (array![[1.0, 0.0], [0.0, 1.0]], array![[3.0], [-1.0]]);
//! for _ in 0..300 {
//!     session.run(fit.step.done(), feeds![fit.x => &x, fit.y => &y])?;
//! }
//! assert!(session.run(&fit.loss, feeds![fit.x => &x, fit.y => &y])? < 1e-6);
//! # Ok::<(), eingraph::Error>(())
//! ```
//!
//! `lr` and `weight_decay` are scalars, or records with one for each leaf, as
//! `if rank(net) > 1 { 0.1 } else { 0 }` is. Leaves in `#[frozen]` fields, and those of integers or `bool`,
//! stay as they are. Each function's page starts with its signature in a block.

mod clipping;
mod schedules;
mod steps;

pub use clipping::{clip_grad_norm, global_norm};
pub use schedules::{cosine, warmup, warmup_cosine};
pub use steps::{Adam, Sgd, adam, adamw, sgd};

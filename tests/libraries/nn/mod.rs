//! `eingraph::nn` and `eingraph::optim`. `record_torch.py` has PyTorch's side of each comparison.

#[macro_use]
mod pytorch;

mod attention;
mod initial;
mod layers;
mod losses;
mod optimisers;
mod plans;
mod refusals;
mod windows;

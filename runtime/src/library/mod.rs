//! The libraries that ship with the language. They are written in it, with nothing that a user's crate
//! lacks.

pub mod nn;
pub mod optim;

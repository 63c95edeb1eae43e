//! Many processes as one team of workers. Only this module speaks MPI.
//!
//! `launch` joins the ranks. The first goes back to the user's program, and its `master` sends
//! `protocol` commands to the others, each of which is a `worker` until that program ends. During a
//! run they pass tensors over a `link`. `world` makes the calls, but for the first and the last,
//! which are those of `main_thread`.

pub(super) mod launch;
mod link;
mod main_thread;
pub(super) mod master;
mod protocol;
mod worker;
mod world;

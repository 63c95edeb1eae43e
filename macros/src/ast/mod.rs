//! The syntax of a block, as written. No name is resolved yet.
//!
//! A part that failed to parse is an `Err`, so the rest can still be checked.

mod body;
mod items;
mod names;

pub(crate) use self::body::*;
pub(crate) use self::items::*;
pub(crate) use self::names::*;

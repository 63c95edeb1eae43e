//! Searches for the order of each contraction that is read. This changes rounding.

use crate::compile::order::Effort;
use crate::compile::term::{Kind, Program};
use crate::error::Result;
use crate::interrupt;

pub(crate) fn order(program: &mut Program, effort: Effort) -> Result<()> {
    let readers = program.readers();
    for (term, readers) in program.terms.iter_mut().zip(readers) {
        if let (Kind::Network(network), 1..) = (&mut term.kind, readers) {
            interrupt::check()?;
            network.search(effort);
        }
    }
    Ok(())
}

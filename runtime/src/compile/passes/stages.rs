//! Under a cap, reduces a large product in two stages, so that the first can be tiled with it.
//!
//! Tiling cuts only sums along their own axes, so the `max` of a whole product would hold that
//! product. The `max` of the rows' maxima does not. No result changes.

use eingraph_ir::Reducer;

use crate::compile::term::{Kind, Program};

pub(crate) fn split(program: &Program, cap: usize) -> Program {
    // The size of the largest product that each term is an elementwise function of.
    let mut product_bytes = Vec::with_capacity(program.terms.len());
    for term in &program.terms {
        let sources = term.inputs.iter().map(|&input| product_bytes[input]);
        product_bytes.push(match term.kind {
            Kind::Product { .. } => term.bytes(),
            Kind::Map(_) | Kind::Cast | Kind::View(_) => sources.max().unwrap_or(0),
            _ => 0,
        });
    }
    program.rewrite(|new, id, inputs| {
        let term = &program[id];
        let Kind::Reduce { reducer, axes } = &term.kind else {
            return new.keep(term, inputs);
        };
        let from = &program[term.inputs[0]];
        let least_tile = product_bytes[term.inputs[0]] / term.size().max(1);
        let is_stuck = *reducer != Reducer::Sum && !term.is_float_product() && least_tile > cap;
        let longest = (axes.iter().copied()).max_by_key(|&axis| from.shape[axis]);
        let Some(last) = longest.filter(|_| is_stuck && axes.len() > 1) else {
            return new.keep(term, inputs);
        };
        let first: Vec<usize> = axes.iter().copied().filter(|&axis| axis != last).collect();
        let rows = new.reduce(*reducer, inputs[0], &first);
        let gone = first.iter().filter(|&&axis| axis < last).count();
        new.reduce(*reducer, rows, &[last - gone])
    })
}

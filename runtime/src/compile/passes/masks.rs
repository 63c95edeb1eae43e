//! Rematerialisation: recomputes a large, cheap term where it is used, rather than storing it.
//!
//! A causal mask is the usual case: a few operations make it from far fewer elements than it has,
//! and every head reads it. Each reader gets a copy of the expression at its own shape, which then
//! fuses with it. A mask that is dearer, or made from one that is fed, is treated so only if it is
//! too large for the cache and serves nothing but the epilogues of products, whose work hides its
//! own. This does not change rounding.

use eingraph_ir::Function;
use smallvec::SmallVec;

use crate::compile::index_map::IndexMap;
use crate::compile::term::{Inputs, Kind, Program, Term, TermId};

/// A term with fewer elements stays in the first-level cache, where a load is cheaper.
const MIN_SIZE: usize = 1 << 14;

/// How many times as many elements as its largest source a term must have.
const MIN_EXPANSION: usize = 16;

const MAX_OPERATIONS: usize = 6;

/// The most elements in a mask of epilogues that is stored: 1 MiB of `f32`.
const MAX_STORED_MASK: usize = 1 << 18;

/// Leaves room in a fused group for the epilogue itself.
const MAX_MASK_OPERATIONS: usize = 32;

/// How a term is made from the terms that it spreads out.
#[derive(Clone, Copy)]
struct Recipe {
    operations: usize,
    /// The size of the largest of those.
    source: usize,
}

pub(crate) fn recompute(program: Program) -> Program {
    if program.terms.iter().all(|term| term.size() < MIN_SIZE) {
        return program;
    }
    let (recipes, readers) = (recipes(&program), program.readers());
    let is_mask = masks_of_epilogues(&program, &readers);
    let is_made =
        |id: TermId| is_mask[id] || recipes[id].is_some_and(|recipe| recipe.operations > 0);
    if !(0..program.terms.len()).any(is_made) {
        return program;
    }
    // Whether fusion alone would leave the term in memory.
    let is_stored = |id: TermId, reader: TermId| {
        let base = program.base(id);
        let is_shared = readers[id] > 1 || readers[base] > 1;
        is_made(id) && (program[id].size() > program[base].size() || is_shared && !is_made(reader))
    };
    let mut ids = vec![0; program.terms.len()];
    program.rewrite(|new, id, inputs| {
        let (term, mut inputs) = (&program[id], Inputs::from_slice(inputs));
        if matches!(term.kind, Kind::Map(_) | Kind::Cast) {
            for (position, &input) in term.inputs.iter().enumerate() {
                let earlier = term.inputs[..position]
                    .iter()
                    .position(|&other| other == input);
                if let Some(earlier) = earlier {
                    inputs[position] = inputs[earlier];
                } else if is_stored(input, id) {
                    let copier = Copier {
                        program: &program,
                        ids: &ids,
                        is_made: &is_made,
                        shape: &term.shape,
                    };
                    inputs[position] = copier.copy(new, input, &IndexMap::identity(&term.shape));
                }
            }
        }
        ids[id] = new.keep(term, &inputs);
        ids[id]
    })
}

/// The recipe of each term that is a broadcast, or is cheaply made from broadcasts.
fn recipes(program: &Program) -> Vec<Option<Recipe>> {
    let mut recipes: Vec<Option<Recipe>> = Vec::with_capacity(program.terms.len());
    for term in &program.terms {
        let recipe = match term.kind {
            Kind::View(_) => Some(recipes[term.inputs[0]].unwrap_or(Recipe {
                operations: 0,
                source: program[term.inputs[0]].size(),
            })),
            _ if is_cheap(term) => {
                let own = Recipe {
                    operations: 1,
                    source: 0,
                };
                term.inputs.iter().try_fold(own, |sum, &input| {
                    recipes[input].map(|Recipe { operations, source }| Recipe {
                        operations: sum.operations + operations,
                        source: sum.source.max(source),
                    })
                })
            }
            _ => None,
        };
        recipes.push(recipe.filter(|recipe| {
            term.size() >= MIN_SIZE
                && term.size() / MIN_EXPANSION >= recipe.source
                && recipe.operations <= MAX_OPERATIONS
        }));
    }
    recipes
}

/// Whether each term is large, is made element by element from data and from much smaller terms,
/// and is read only on the way to elementwise terms that follow a product.
fn masks_of_epilogues(program: &Program, readers: &[u8]) -> Vec<bool> {
    let is_elementwise = |term: &Term| matches!(term.kind, Kind::Map(_) | Kind::Cast);
    // The operations that make each term, if it may be a mask.
    let mut operations: Vec<Option<usize>> = Vec::with_capacity(program.terms.len());
    let mut follows_product: Vec<bool> = Vec::with_capacity(program.terms.len());
    for term in &program.terms {
        let add = |sum: usize, &input: &TermId| {
            let base = &program[program.base(input)];
            let is_source = matches!(base.kind, Kind::Feed(_) | Kind::Constant(_))
                || base.size() <= term.size() / MIN_EXPANSION;
            Some(sum + operations[input].or(is_source.then_some(0))?)
        };
        let own = match term.kind {
            Kind::View(_) => operations[term.inputs[0]],
            _ if is_elementwise(term) && term.size() > MAX_STORED_MASK && !term.may_fault() => {
                term.inputs.iter().try_fold(1, add)
            }
            _ => None,
        };
        let inherits =
            |&input: &TermId| follows_product[input] && program[input].size() == term.size();
        let follows = match term.kind {
            Kind::Product { .. } => true,
            Kind::Map(_) | Kind::Cast | Kind::View(_) | Kind::Reshape => {
                term.inputs.iter().any(inherits)
            }
            _ => false,
        };
        operations.push(own.filter(|&own| own <= MAX_MASK_OPERATIONS));
        follows_product.push(follows);
    }

    let mut is_mask: Vec<bool> = operations.iter().map(Option::is_some).collect();
    program.roots().for_each(|root| is_mask[root] = false);
    for (id, term) in program.terms.iter().enumerate().rev() {
        let is_epilogue = follows_product[id] && is_elementwise(term);
        if readers[id] > 0 && !is_mask[id] && !is_epilogue {
            term.inputs.iter().for_each(|&input| is_mask[input] = false);
        }
    }
    is_mask
}

fn is_cheap(term: &Term) -> bool {
    use Function::{
        Abs, Add, And, Eq, Ge, Gt, Le, Lt, Maximum, Minimum, Mul, Ne, Neg, Not, Or, Select, Sub,
    };
    matches!(
        term.kind,
        Kind::Cast
            | Kind::Map(
                Neg | Abs
                    | Not
                    | Add
                    | Sub
                    | Mul
                    | Maximum
                    | Minimum
                    | And
                    | Or
                    | Eq
                    | Ne
                    | Lt
                    | Le
                    | Gt
                    | Ge
                    | Select
            )
    )
}

struct Copier<'a> {
    program: &'a Program,
    /// Where each earlier term is in the new program.
    ids: &'a [TermId],
    is_made: &'a dyn Fn(TermId) -> bool,
    shape: &'a [usize],
}

impl Copier<'_> {
    /// Term `id` read at `map`.
    fn copy(&self, new: &mut Program, id: TermId, map: &IndexMap) -> TermId {
        let term = &self.program[id];
        match &term.kind {
            _ if !(self.is_made)(id) => new.view(self.ids[id], self.shape, map.clone()),
            Kind::View(view) => self.copy(new, term.inputs[0], &map.then(view)),
            kind => {
                let inputs = term.inputs.iter().map(|&input| self.copy(new, input, map));
                let inputs: SmallVec<[TermId; 3]> = inputs.collect();
                new.push(kind.clone(), &inputs, term.dtype, self.shape)
            }
        }
    }
}

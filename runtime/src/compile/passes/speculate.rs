//! Spares a product the pass that masks a large operand, as the guard of a derivative does.
//!
//! Where all is finite, it makes no difference which operand is masked. So the mask goes to the small
//! one, unless that has it already, and the product is only done again as it is written if that
//! gives a NaN. One from the large operand spoils a whole line of the result, so a single element of
//! each line is searched. This changes no more than the order of a sum. It is for the CPU, where a
//! branch costs no wait.

use std::sync::Arc;

use eingraph_ir::{Bound, DType, Function, Number, Reducer};

use crate::compile::index_map::{Affine, IndexMap};
use crate::compile::network::Labels;
use crate::compile::term::{Control, Kind, Program, Shape, Term, TermId, Unique, size};
use crate::error::Result;
use crate::exec::flow::Flow;
use crate::place::Device;

/// A pass over fewer elements takes no longer than the steps that would spare it.
const MIN_SIZE: usize = 1 << 12;

/// How many times as large the masked operand must be as all that is passed over in its place. What a
/// branch only keeps whole in memory may be this many times as large as that operand.
const MIN_RATIO: usize = 3;

/// `finish` takes the program that does a product again through the passes that are left.
pub(crate) fn speculate(
    program: Program,
    finish: &dyn Fn(Program) -> Result<Program>,
) -> Result<Program> {
    let is_large_select = |x: &Term| x.kind == Kind::Map(Function::Select) && x.size() >= MIN_SIZE;
    if !program.terms.iter().any(is_large_select) {
        return Ok(program);
    }
    // Anything else might never be whole in memory, if not for the branch.
    let is_given = |x: &Term| matches!(x.kind, Kind::Feed(_) | Kind::Constant(_) | Kind::Final);
    let mut is_stored: Vec<bool> = program.terms.iter().map(is_given).collect();
    let (readers, mut found) = (program.readers(), vec![None; program.terms.len()]);
    for (id, term) in program.terms.iter().enumerate() {
        if let (Kind::Product { .. }, 1..) = (&term.kind, readers[id]) {
            found[id] =
                (0..2).find_map(|side| Masked::find(&program, term, side, &readers, &is_stored));
            (term.inputs.iter()).for_each(|&input| is_stored[program.base(input)] = true);
        }
    }
    if found.iter().all(Option::is_none) {
        return Ok(program);
    }
    program.try_rewrite(&mut |new, id, inputs| match found[id] {
        Some(masked) => masked.rewrite(new, &program[id], inputs, finish),
        None => Ok(new.keep(&program[id], inputs)),
    })
}

/// An operand of a product that is a select between something and 0.
#[derive(Clone, Copy)]
struct Masked {
    side: usize,
    /// Which operand of the select is the something.
    kept: usize,
    /// Whether the other operand is 0 at the same points, as a guarded cotangent is.
    is_shared: bool,
}

/// Where an operand of a product is 0 by a select.
#[derive(PartialEq)]
struct Mask {
    test: TermId,
    /// How the test is read, with the product's labels for axes.
    subscripts: Vec<Affine>,
    kept: usize,
}

impl Mask {
    fn of(program: &Program, operand: &Term, labels: &[usize]) -> Option<Self> {
        let select = match operand.kind {
            Kind::View(_) => &program[operand.inputs[0]],
            _ => operand,
        };
        if select.kind != Kind::Map(Function::Select) {
            return None;
        }
        let by_labels = |mut subscript: Affine| {
            for (axis, step) in std::mem::take(&mut subscript.steps) {
                subscript.add_step(labels[axis], step);
            }
            subscript
        };
        let map = map_of(operand).then(&map_of(&program[select.inputs[0]]));
        Some(Self {
            test: program.base(select.inputs[0]),
            subscripts: map.0.into_iter().map(by_labels).collect(),
            kept: (1..3).find(|&kept| program.is_zero(select.inputs[3 - kept]))?,
        })
    }
}

impl Masked {
    fn find(
        program: &Program,
        product: &Term,
        side: usize,
        readers: &[u8],
        is_stored: &[bool],
    ) -> Option<Self> {
        let (id, other) = (product.inputs[side], &program[product.inputs[1 - side]]);
        let (whole, select) = (&program[id], &program[program.base(id)]);
        let is_float = Bound::Field.members().contains(&product.dtype);
        let is_alone = readers[id] == 1 && readers[program.base(id)] == 1;
        if !is_alone || !is_float || product.site.device != Device::Cpu {
            return None;
        }
        let (labels, output) = labels(product);
        let mask = Mask::of(program, whole, &labels[side])?;
        let is_shared = Mask::of(program, other, &labels[1 - side]).as_ref() == Some(&mask);
        // The branch has these whole in memory, even if it takes no pass over them. So it also keeps
        // a batch of products from running tile by tile.
        let is_modest = |term: &Term| term.size() <= MIN_RATIO * select.size();
        let is_batch = |label: &usize| labels.iter().all(|own| own.contains(label));
        let mut work = match is_modest(product) && !output.iter().any(is_batch) {
            true => size(&searched(product, side)),
            false => product.size(),
        };
        if !is_shared || !is_modest(other) {
            work += other.size();
        }
        let mut varying = mask
            .subscripts
            .iter()
            .flat_map(|subscript| &subscript.steps);
        let fits = varying.all(|(label, _)| labels[1 - side].contains(label));
        let is_worth_it = select.size() >= MIN_SIZE.max(MIN_RATIO * work);
        let kept = mask.kept;
        (fits && is_worth_it && is_stored[program.base(select.inputs[kept])]).then_some(Self {
            side,
            kept,
            is_shared,
        })
    }

    fn rewrite(
        self,
        new: &mut Program,
        product: &Term,
        inputs: &[TermId],
        finish: &dyn Fn(Program) -> Result<Program>,
    ) -> Result<TermId> {
        let ((labels, output), dtype) = (labels(product), product.dtype);
        let (own, others) = (&labels[self.side], &labels[1 - self.side]);
        let (masked, small) = (new[inputs[self.side]].clone(), inputs[1 - self.side]);
        let [test, large] = [0, self.kept].map(|operand| {
            let operand = new[new.base(inputs[self.side])].inputs[operand];
            new.view(operand, &masked.shape, map_of(&masked))
        });

        let mut weighted = small;
        if !self.is_shared {
            // By a multiplication, so that an infinity still gives the NaN that it would have.
            let shape = new[small].shape.clone();
            let mut weights = relabelled(new, test, own, others, &shape);
            if self.kept == 2 {
                weights = new.push(Kind::Map(Function::Not), &[weights], DType::Bool, &shape);
            }
            weights = new.push(Kind::Cast, &[weights], dtype, &shape);
            weighted = new.push(Kind::Map(Function::Mul), &[small, weights], dtype, &shape);
        }
        // The operand may have been broadcast for the sake of the mask.
        let map = map_of(&new[large]);
        let is_needed = |&axis: &usize| {
            map.uses(axis) || !others.contains(&own[axis]) || !output.contains(&own[axis])
        };
        let axes = (0..own.len()).filter(is_needed);
        let (fewer, shape): (Labels, Shape) = axes.map(|n| (own[n], masked.shape[n])).unzip();
        let mut operands = [
            (weighted, others.clone()),
            (relabelled(new, large, own, &fewer, &shape), fewer),
        ];
        operands.swap(0, 1 - self.side);
        let kind = Kind::Product {
            operands: operands.clone().map(|(_, labels)| labels),
            output: output.clone(),
        };
        let plain = new.push(kind, &operands.map(|(id, _)| id), dtype, &product.shape);

        let shape = searched(product, self.side);
        let lines = new.view(plain, &shape, IndexMap::identity(&shape));
        let is_nan = new.push(
            Kind::Map(Function::Ne),
            &[lines, lines],
            DType::Bool,
            &shape,
        );
        let has_nan = new.reduce(Reducer::Any, is_nan, &Vec::from_iter(0..shape.len()));
        let operands = [new.copy(plain), has_nan, small, test, large];
        let side = |count: usize| {
            let mut body = Program {
                name: Arc::clone(&product.name),
                ..Program::default()
            };
            for (position, &id) in operands.iter().enumerate().take(count) {
                body.push(Kind::Feed(position + 1), &[], new[id].dtype, &new[id].shape);
            }
            body.results = vec![0];
            body
        };
        let (mut again, unchanged) = (side(operands.len()), side(1));
        again.results = vec![self.exactly(&mut again, product, [2, 3, 4])];
        let control = Kind::Control(Unique(Arc::new(Control {
            flow: Flow::Branch,
            is_distributed: false,
            bodies: vec![finish(again)?, unchanged],
            refusals: vec![None, None],
            unread: Vec::new(),
        })));
        let control = new.push(control, &operands, DType::Bool, &[]);
        Ok(new.push(Kind::Final, &[control, operands[0]], dtype, &product.shape))
    }

    /// The product as it is written. If the masked operand has every label, that need not be stored.
    fn exactly(
        self,
        body: &mut Program,
        product: &Term,
        [small, test, large]: [TermId; 3],
    ) -> TermId {
        let ((labels, output), dtype) = (labels(product), product.dtype);
        let (own, others, shape) = (
            &labels[self.side],
            &labels[1 - self.side],
            body[large].shape.clone(),
        );
        let mut operands = [test, large, body.fill(Number::Int(0), dtype, &shape)];
        operands.swap(1, self.kept);
        let masked = body.push(Kind::Map(Function::Select), &operands, dtype, &shape);
        if !others.iter().all(|label| own.contains(label)) {
            let mut operands = [small, masked];
            operands.swap(0, 1 - self.side);
            return body.keep(product, &operands);
        }
        let spread = relabelled(body, small, others, own, &shape);
        let terms = body.push(Kind::Map(Function::Mul), &[spread, masked], dtype, &shape);
        let (kept, summed): (Vec<_>, Vec<_>) =
            (0..own.len()).partition(|&n| output.contains(&own[n]));
        let sums = body.reduce(Reducer::Sum, terms, &summed);
        let kept: Labels = kept.into_iter().map(|axis| own[axis]).collect();
        relabelled(body, sums, &kept, output, &product.shape)
    }
}

fn labels(product: &Term) -> (&[Labels; 2], &Labels) {
    match &product.kind {
        Kind::Product { operands, output } => (operands, output),
        _ => unreachable!("only products are looked at"),
    }
}

/// The shape of the result, with at most 1 for each axis that the operand on this `side` lacks.
fn searched(product: &Term, side: usize) -> Shape {
    let ((labels, output), mut shape) = (labels(product), product.shape.clone());
    for (extent, label) in shape.iter_mut().zip(output) {
        if !labels[side].contains(label) {
            *extent = 1.min(*extent);
        }
    }
    shape
}

/// How a term reads its base.
fn map_of(term: &Term) -> IndexMap {
    match &term.kind {
        Kind::View(map) => map.clone(),
        _ => IndexMap::identity(&term.shape),
    }
}

/// `x`, whose axes are `from`, with the axes `to`. It is read at 0 along those that these lack.
fn relabelled(
    program: &mut Program,
    x: TermId,
    from: &[usize],
    to: &[usize],
    shape: &[usize],
) -> TermId {
    let subscript = |label: &usize| match to.iter().position(|other| other == label) {
        Some(axis) => Affine::axis(axis, shape[axis]),
        None => Affine::default(),
    };
    program.view(x, shape, from.iter().map(subscript).collect())
}

//! A slow, obvious evaluator of programs, which uses nothing of eingraph but its complex type.
//!
//! It knows only the extents of this run, and visits every point of every operation. It is given
//! programs that the product has accepted, so it checks only what a run could find wrong.

mod control;
mod differences;

use std::cell::{Cell, OnceCell};
use std::collections::BTreeMap;

use ndarray::{ArrayD, Axis, IxDyn, Slice, SliceInfoElem};

use crate::generator::program::{
    Expr, FIELD, Id, IndexId, Kind, Program, Size, Source, Statement, Subscript, Value,
};
use crate::labelled::{
    Fault, Labelled, Point, Result, Space, Tensor, arranged, axis, einsum, matmul, reduce, require,
    reshaped, space_of, tabulate, tensordot, trailing,
};
use crate::number::{self, Number, UNKNOWN};

/// The value of each tensor outside the loops.
pub fn evaluate(program: &Program, inputs: BTreeMap<Id, Tensor>) -> Result<BTreeMap<Id, Tensor>> {
    let mut evaluator = Evaluator {
        program,
        tensors: inputs,
        has_bad_data: false.into(),
        may_skip: false.into(),
        nearby: OnceCell::new(),
    };
    for (id, ty, source) in &program.sources {
        let (kind, shape) = (ty.kind, evaluator.shape(&ty.shape)?);
        let array = match source {
            Source::Input(_) => continue,
            Source::List(values) | Source::Variable(values) => {
                let values = values.iter().map(|&value| Number::literal(kind, value));
                ArrayD::from_shape_vec(shape, values.collect()).unwrap()
            }
            Source::Made(made) => ArrayD::from_shape_fn(shape, |at| match *made {
                "arange" => Number::whole(kind, at[0] as i64),
                "eye" => Number::whole(kind, (at[0] == at[1]).into()),
                _ => Number::whole(kind, (*made == "ones").into()),
            }),
        };
        evaluator.tensors.insert(*id, Tensor { kind, array });
    }
    evaluator.statements(&program.statements)?;
    Ok(evaluator.tensors)
}

struct Evaluator<'a> {
    program: &'a Program,
    tensors: BTreeMap<Id, Tensor>,
    has_bad_data: Cell<bool>,
    /// Whether the statement has an operation whose result needs no element of its operand.
    may_skip: Cell<bool>,
    /// The tensors after a step back and a step forward in each element of what is differentiated by.
    nearby: OnceCell<Vec<[BTreeMap<Id, Tensor>; 2]>>,
}

/// For each axis of a tensor, its position at each point. The second is their space.
type Positions = (Vec<Labelled>, Space);

impl Evaluator<'_> {
    fn tabulate(
        &self,
        kind: Kind,
        space: &Space,
        number: impl FnMut(&Point<'_>) -> Result<Number>,
    ) -> Result<Labelled> {
        self.may_skip
            .update(|met| met || space.values().any(|&extent| extent == 0));
        tabulate(kind, space, number)
    }

    /// Stands for an element that a run should refuse to compute.
    fn bad_data(&self) -> Number {
        self.has_bad_data.set(true);
        UNKNOWN
    }

    fn size(&self, size: &Size) -> i64 {
        let axis = |id, axis| self.tensors[&id].array.len_of(Axis(axis)) as i64;
        size.value(&self.program.dimensions, &axis)
    }

    fn extent(&self, size: &Size) -> Result<usize> {
        self.size(size).try_into().or(Err(Fault::Extents))
    }

    fn shape(&self, sizes: &[Size]) -> Result<Vec<usize>> {
        sizes.iter().map(|size| self.extent(size)).collect()
    }

    fn space<'i>(&self, indices: impl IntoIterator<Item = &'i IndexId>) -> Result<Space> {
        let entry =
            |&index: &IndexId| Ok((index, self.extent(&self.program.indices[index].extent)?));
        indices.into_iter().map(entry).collect()
    }

    fn statements(&mut self, statements: &[Statement]) -> Result<()> {
        for statement in statements {
            self.may_skip.set(false);
            match statement {
                Statement::Let(id, value) => _ = self.tensors.insert(*id, self.value(value)?),
                Statement::Scatter {
                    id,
                    base,
                    subscripts,
                    operator,
                    value,
                } => {
                    let written = self.scatter(&self.tensors[base], subscripts, operator, value)?;
                    self.tensors.insert(*id, written);
                }
                Statement::Loop(repeated) => self.repeat(repeated)?,
                Statement::Branch(branch) => self.branch(branch)?,
            }
            match (self.has_bad_data.get(), self.may_skip.get()) {
                (true, true) => return Err(Fault::UnneededData),
                (true, false) => return Err(Fault::Data),
                _ => {}
            }
        }
        Ok(())
    }

    fn value(&self, value: &Value) -> Result<Tensor> {
        let at = |id: &Id| self.tensors[id].clone();
        let views = |ids: &[Id]| Vec::from_iter(ids.iter().map(|id| self.tensors[id].array.view()));
        let (like, array) = match value {
            Value::Formula(expr) => return Ok(self.expr(expr, Kind::I64)?.0),
            Value::Indexed { left, right, .. } => {
                let (right, space) = (self.expr(right, Kind::I64)?, self.space(&left.concat())?);
                let all = self.tabulate(right.0.kind, &space, |point| Ok(right.at(point)))?;
                let merged = |axis: &Vec<IndexId>| axis.iter().map(|index| space[index]).product();
                let shape = Vec::from_iter(left.iter().map(merged));
                let array = reshaped(&arranged(all, &left.concat()).array, &shape)?;
                return Ok(Tensor { array, ..right.0 });
            }
            Value::Matmul(a, b) => return matmul(at(a), at(b)),
            Value::Einsum(equation, operands, _) => {
                return einsum(equation, operands.iter().map(at).collect());
            }
            Value::Tensordot(a, b, axes) => return tensordot(at(a), at(b), axes),
            Value::Gram(x) => return einsum("ik,jk->ij", vec![at(x), at(x)]),
            Value::Call(function, x, times) => {
                return (0..*times).try_fold(at(x), |x, _| self.call(*function, x));
            }
            Value::Custom(name, x) => {
                let apply = |x: Number| match *name {
                    "wave" => number::apply("sin", Kind::F64, &[x]),
                    _ => number::apply("pow", Kind::F64, &[x, Number::float(3.0)]),
                };
                (
                    x,
                    at(x)
                        .array
                        .mapv(|x| apply(x).expect("no integer is divided")),
                )
            }
            Value::Derivative(name, arguments) => return self.derivative(name, arguments),
            Value::Reshape(x, sizes) => {
                let (sizes, array) = (
                    Vec::from_iter(sizes.iter().map(|size| self.size(size))),
                    at(x).array,
                );
                let others = sizes.iter().product::<i64>().unsigned_abs() as usize;
                let extent = |&size: &i64| size.try_into().unwrap_or_else(|_| array.len() / others);
                (
                    x,
                    reshaped(&array, &Vec::from_iter(sizes.iter().map(extent)))?,
                )
            }
            Value::Transpose(x, order) => {
                let order = Vec::from_iter(order.iter().map(|&own| axis(own, order.len())));
                (x, at(x).array.permuted_axes(order))
            }
            Value::Concat(ids, along) => {
                let along = Axis(axis(*along, self.tensors[&ids[0]].array.ndim()));
                (
                    &ids[0],
                    ndarray::concatenate(along, &views(ids)).or(Err(Fault::Extents))?,
                )
            }
            Value::Stack(ids) => (
                &ids[0],
                ndarray::stack(Axis(0), &views(ids)).or(Err(Fault::Extents))?,
            ),
            Value::Pad(x, widths, value) => {
                let (Tensor { kind, array }, mut shape, mut middle) =
                    (at(x), Vec::new(), Vec::new());
                for ((before, after), extent) in widths.iter().zip(array.shape()) {
                    let start = self.extent(before)?;
                    shape.push(start + extent + self.extent(after)?);
                    middle.push(SliceInfoElem::from(Slice::from(start..start + extent)));
                }
                let mut padded = ArrayD::from_elem(shape, Number::literal(kind, *value));
                padded.slice_mut(&middle[..]).assign(&array);
                (x, padded)
            }
        };
        let kind = self.tensors[like].kind;
        Ok(Tensor { kind, array })
    }

    /// An untyped expression takes the type `beside`.
    fn expr(&self, expr: &Expr, beside: Kind) -> Result<Labelled> {
        let scalar = |number| self.tabulate(beside, &Space::new(), |_| Ok(number));
        match expr {
            Expr::Whole(id) => {
                let x = self.tensors[id].clone();
                let labels = trailing(x.array.ndim());
                Ok(Labelled(x, labels))
            }
            Expr::Read(id, subscripts) => {
                let x = &self.tensors[id];
                let (positions, space) = self.positions(x, subscripts)?;
                self.tabulate(x.kind, &space, |point| {
                    Ok(locate(&positions, point).map_or(UNKNOWN, |at| x.array[at]))
                })
            }
            Expr::Number(value) => scalar(Number::literal(beside, *value)),
            Expr::Size(size) => scalar(Number::whole(beside, self.size(size))),
            Expr::Counter(id) => scalar(self.tensors[id].array[[]].cast(Kind::I64, beside)),
            Expr::Index(index) => self.tabulate(beside, &self.space([index])?, |point| {
                Ok(Number::whole(beside, point(*index) as i64))
            }),
            Expr::Guarded(side) => {
                let had_bad_data = self.has_bad_data.get();
                let side = self.expr(side, beside);
                self.has_bad_data.set(had_bad_data);
                side
            }
            Expr::Cast(x, kind) => {
                let Labelled(x, labels) = self.expr(x, Kind::I64)?;
                let array = x.array.mapv(|number| number.cast(x.kind, *kind));
                Ok(Labelled(Tensor { kind: *kind, array }, labels))
            }
            Expr::Map(name, operands) => {
                let leader = Expr::leader(name, operands);
                let mut led = leader
                    .map(|at| self.expr(&operands[at], Kind::I64))
                    .transpose()?;
                let (kind, mut values) = (led.as_ref().map_or(Kind::I64, |x| x.0.kind), Vec::new());
                for (at, operand) in operands.iter().enumerate() {
                    let led = led.take_if(|_| leader == Some(at));
                    values.push(led.map_or_else(|| self.expr(operand, kind), Ok)?);
                }
                self.tabulate(kind.after(name), &space_of(&values)?, |point| {
                    let numbers = Vec::from_iter(values.iter().map(|x| x.at(point)));
                    Ok(number::apply(name, kind, &numbers).unwrap_or_else(|| self.bad_data()))
                })
            }
            Expr::Reduce(name, indices, written) => {
                let body = self.expr(written, Kind::I64)?;
                let space = self.space(body.1.iter().chain(indices))?;
                if name.starts_with("arg") && space[&indices[0]] == 1 {
                    self.may_skip.set(true);
                }
                let terms = self.tabulate(body.0.kind, &space, |point| Ok(body.at(point)))?;
                let mut result = reduce(name, terms, indices)?;
                // A block applies a factor after the sum, so even an empty one may be NaN.
                let is_empty = indices.iter().any(|index| space[index] == 0);
                if *name == "sum" && is_empty && self.has_wild_factor(written, false)? {
                    result.0.array.fill(UNKNOWN);
                }
                Ok(result)
            }
        }
    }

    /// Whether a factor of a product may be infinite or NaN, or one that `divides` it zero.
    fn has_wild_factor(&self, expr: &Expr, divides: bool) -> Result<bool> {
        if let Expr::Map(name @ ("*" | "/" | "neg"), factors) = expr
            && !divides
        {
            let is_wild = |at: usize| self.has_wild_factor(&factors[at], *name == "/" && at == 1);
            return Ok(is_wild(0)? || is_wild(factors.len() - 1)?);
        }
        let Tensor { kind, array } = self.expr(expr, Kind::F64)?.0;
        let is_zero = |x: &Number| kind.is(FIELD) && x.z.norm() <= x.error;
        Ok(array
            .iter()
            .any(|x| !(x.is_known() && x.z.is_finite()) || divides && is_zero(x)))
    }

    fn positions(&self, x: &Tensor, subscripts: &[Subscript]) -> Result<Positions> {
        let mut all = Vec::new();
        for (subscript, &extent) in subscripts.iter().zip(x.array.shape()) {
            let size = |index: &IndexId| self.size(&self.program.indices[*index].extent);
            let (offset, steps) = match subscript {
                Subscript::Gather(_) => (0, Vec::new()),
                Subscript::Bare(index) => {
                    require(
                        self.program.indices[*index].is_stated || size(index) == extent as i64,
                    )?;
                    (0, vec![(*index, 1)])
                }
                Subscript::Split(outer, inner) => {
                    require(size(outer) * size(inner) == extent as i64)?;
                    (0, vec![(*outer, size(inner)), (*inner, 1)])
                }
                Subscript::Fixed(position) => (self.size(position), Vec::new()),
                Subscript::Window {
                    offset,
                    step,
                    index,
                    inner,
                } => {
                    let steps = [(*index, *step)]
                        .into_iter()
                        .chain(inner.map(|inner| (inner, 1)));
                    (self.size(offset), steps.collect())
                }
            };
            let is_inside = |at: &Number| !at.is_known() || (0..extent as i64).contains(&at.whole);
            let positions = if let Subscript::Gather(positions) = subscript {
                let mut positions = self.expr(positions, Kind::I64)?;
                let checked = |at| if is_inside(&at) { at } else { self.bad_data() };
                positions.0.array.mapv_inplace(checked);
                positions
            } else {
                let space = self.space(steps.iter().map(|(index, _)| index))?;
                let positions = self.tabulate(Kind::I64, &space, |point| {
                    let terms = steps
                        .iter()
                        .map(|&(index, step)| step * point(index) as i64);
                    Ok(Number::whole(Kind::I64, offset + terms.sum::<i64>()))
                })?;
                require(positions.0.array.iter().all(is_inside))?;
                positions
            };
            all.push(positions);
        }
        let space = space_of(&all)?;
        Ok((all, space))
    }

    fn scatter(
        &self,
        x: &Tensor,
        subscripts: &[Subscript],
        operator: &str,
        value: &Expr,
    ) -> Result<Tensor> {
        let ((positions, space), value) =
            (self.positions(x, subscripts)?, self.expr(value, x.kind)?);
        let (mut array, mut is_known) = (x.array.clone(), true);
        self.tabulate(x.kind, &space, |point| {
            let Some(at) = locate(&positions, point) else {
                is_known = false;
                return Ok(UNKNOWN);
            };
            let combined = |old| number::apply(operator, x.kind, &[old, value.at(point)]).unwrap();
            array[&at] = match operator {
                "" => value.at(point),
                _ => combined(array[&at]),
            };
            Ok(array[&at])
        })?;
        if !is_known {
            array.fill(UNKNOWN);
        }
        Ok(Tensor { array, ..*x })
    }
}

/// `None` if a position is unknown.
fn locate(positions: &[Labelled], point: &Point<'_>) -> Option<IxDyn> {
    let numbers = positions.iter().map(|x| x.at(point));
    let at: Option<Vec<_>> = numbers
        .map(|at| at.is_known().then_some(at.whole as usize))
        .collect();
    at.map(|at| IxDyn(&at))
}

//! A program as calls of the run-time builder.
//!
//! Index notation becomes slices, windows, gathers and broadcasts. Nothing is checked here, so
//! whatever is refused is refused by the builder.

mod control;

use eingraph::{AnyTensor, DType, Extent, Graph, Result};
use ndarray::ArrayD;

use crate::by_name::function;
use crate::generator::block::{DIMENSIONS, name};
use crate::generator::program::{
    Axes, Expr, Id, IndexId, Kind, Program, Size, Source, Statement, Subscript, Value,
    keeps_its_index,
};

/// The graph, in which each tensor outside the loops has the name that the block gives it.
pub fn build(program: &Program) -> Result<Graph> {
    let names = &DIMENSIONS[..program.dimensions.len()];
    let mut builder = Builder {
        program,
        graph: Graph::new(),
        dimensions: names.iter().map(|name| Extent::dimension(name)).collect(),
        tensors: Default::default(),
    };
    for (id, ty, source) in &program.sources {
        let tensor = builder.source(*id, dtype(ty.kind), builder.shape(&ty.shape), source)?;
        builder.tensors.insert(*id, tensor);
    }
    builder.statements(&program.statements)?;
    for (id, tensor) in &builder.tensors {
        if tensor.name() != name(*id) {
            tensor.named(&name(*id))?;
        }
    }
    Ok(builder.graph)
}

fn dtype(kind: Kind) -> DType {
    match kind {
        Kind::F32 => DType::F32,
        Kind::F64 => DType::F64,
        Kind::C32 => DType::C32,
        Kind::C64 => DType::C64,
        Kind::I32 => DType::I32,
        Kind::I64 => DType::I64,
        Kind::Bool => DType::Bool,
    }
}

/// Runs `$body` with `$number` as the integer or the float that a block would write.
macro_rules! with_number {
    ($value:expr, $number:ident => $body:expr) => {
        match $value {
            $number if $number.fract() == 0.0 => {
                let $number = $number as i64;
                $body
            }
            $number => $body,
        }
    };
}

#[derive(Clone)]
struct Builder<'a> {
    program: &'a Program,
    graph: Graph,
    dimensions: Vec<Extent>,
    tensors: std::collections::BTreeMap<Id, AnyTensor>,
}

/// A tensor with an axis for each of these indices, which are sorted. A whole tensor has none.
struct Indexed(AnyTensor, Vec<IndexId>);

fn sorted(indices: impl IntoIterator<Item = IndexId>) -> Vec<IndexId> {
    Vec::from_iter(std::collections::BTreeSet::from_iter(indices))
}

fn zip(ids: &[Id], tensors: Vec<AnyTensor>) -> Vec<(Id, AnyTensor)> {
    ids.iter().copied().zip(tensors).collect()
}

fn axes(indices: &[IndexId], all: &[IndexId]) -> Vec<isize> {
    let axis = |index| all.iter().position(|other| other == index).unwrap() as isize;
    indices.iter().map(axis).collect()
}

/// `x` with `extents` in the place of `axis`.
fn replace(x: &AnyTensor, axis: usize, extents: &[Extent]) -> Result<AnyTensor> {
    let mut shape = x.shape();
    shape.splice(axis..=axis, extents.iter().cloned());
    x.reshape(shape)
}

fn reducer(name: &str, x: &AnyTensor, axes: &[isize]) -> Result<AnyTensor> {
    match name {
        "sum" => x.sum(axes),
        "prod" => x.prod(axes),
        "mean" => x.mean(axes),
        "max" => x.max(axes),
        "min" => x.min(axes),
        "any" => x.any(axes),
        "all" => x.all(axes),
        "logsumexp" => x.logsumexp(axes),
        "argmax" => x.argmax(axes[0]),
        "argmin" => x.argmin(axes[0]),
        "softmax" => x.softmax(axes[0]),
        "log_softmax" => x.log_softmax(axes[0]),
        "cumsum" => x.cumsum(axes[0]),
        _ => unreachable!("no reducer `{name}`"),
    }
}

impl Builder<'_> {
    fn extent(&self, size: &Size) -> Extent {
        match size {
            Size::Number(number @ 0..) => (*number as usize).into(),
            Size::Number(number) => Extent::from(0) - number.unsigned_abs() as usize,
            Size::Dimension(dimension) => self.dimensions[*dimension].clone(),
            // Reading a tensor that lacks the axis will be refused.
            Size::Axis(id, axis) => self.tensors[id]
                .shape()
                .get(*axis)
                .map_or(1.into(), Into::into),
            Size::Operation(operator, sides) => {
                let [a, b] = sides.each_ref().map(|side| self.extent(side));
                match operator {
                    '+' => a + b,
                    '-' => a - b,
                    '*' => a * b,
                    _ => a / b,
                }
            }
        }
    }

    fn shape(&self, sizes: &[Size]) -> Vec<Extent> {
        sizes.iter().map(|size| self.extent(size)).collect()
    }

    fn extent_of(&self, index: IndexId) -> Extent {
        self.extent(&self.program.indices[index].extent)
    }

    fn all(&self, ids: &[Id]) -> Vec<&AnyTensor> {
        ids.iter().map(|id| &self.tensors[id]).collect()
    }

    fn source(
        &self,
        id: Id,
        dtype: DType,
        shape: Vec<Extent>,
        source: &Source,
    ) -> Result<AnyTensor> {
        let constant = |values: &Vec<f64>| {
            let shape = Vec::from_iter(shape.iter().filter_map(Extent::value));
            let array = ArrayD::from_shape_vec(shape, values.clone()).unwrap();
            self.graph.constant(&array)?.cast(dtype)
        };
        match source {
            Source::Input(_) => self.graph.input(&name(id), dtype, shape),
            Source::List(values) => constant(values),
            Source::Variable(values) => self.graph.variable(&name(id), &constant(values)?),
            Source::Made("zeros") => self.graph.zeros(dtype, shape),
            Source::Made("ones") => self.graph.ones(dtype, shape),
            Source::Made("arange") => self.graph.arange(dtype, &shape[0]),
            Source::Made(_) => self.graph.eye(dtype, &shape[0]),
        }
    }

    fn statements(&mut self, statements: &[Statement]) -> Result<()> {
        for statement in statements {
            let made = match statement {
                Statement::Let(id, value) => vec![(*id, self.value(value)?)],
                Statement::Scatter {
                    id,
                    base,
                    subscripts,
                    operator,
                    value,
                } => vec![(
                    *id,
                    self.scatter(&self.tensors[base], subscripts, operator, value)?,
                )],
                Statement::Loop(repeated) => zip(&repeated.carried, self.repeat(repeated)?),
                Statement::Branch(branch) => zip(&branch.ids, self.branch(&branch.arms, branch)?),
            };
            self.tensors.extend(made);
        }
        Ok(())
    }

    fn value(&self, value: &Value) -> Result<AnyTensor> {
        let at = |id| &self.tensors[id];
        match value {
            Value::Formula(expr) => Ok(self.expr(expr, DType::I64)?.0),
            Value::Indexed { left, right, .. } => {
                let (written, right) = (left.concat(), self.expr(right, DType::I64)?);
                let all = sorted(written.iter().copied());
                let merged = |axis: &Vec<IndexId>| {
                    let extents = axis.iter().map(|&index| self.extent_of(index));
                    extents.fold(Extent::from(1), |product, extent| product * extent)
                };
                let ordered = self
                    .spread(&right, &all)?
                    .transpose(&axes(&written, &all))?;
                ordered.reshape(Vec::from_iter(left.iter().map(merged)))
            }
            Value::Matmul(a, b) => at(a).matmul(at(b)),
            Value::Einsum(equation, operands, order) => {
                AnyTensor::einsum_in_order(equation, &self.all(operands), order)
            }
            Value::Tensordot(a, b, Axes::Count(count)) => at(a).tensordot(at(b), count),
            Value::Tensordot(a, b, Axes::Lists(left, right)) => {
                at(a).tensordot(at(b), (left, right))
            }
            Value::Reshape(x, shape) => at(x).reshape(self.shape(shape)),
            Value::Transpose(x, order) => at(x).transpose(order),
            Value::Concat(operands, axis) => AnyTensor::concat(&self.all(operands), *axis),
            Value::Stack(operands) => {
                let row = |x: &AnyTensor| x.reshape([vec![1.into()], x.shape()].concat());
                let rows: Result<Vec<_>> = self.all(operands).into_iter().map(row).collect();
                AnyTensor::concat(&rows?, 0)
            }
            Value::Pad(x, widths, value) => {
                let widths = widths.iter().map(|(a, b)| (self.extent(a), self.extent(b)));
                with_number!(*value, value => at(x).pad(&Vec::from_iter(widths), value))
            }
            Value::Gram(x) => at(x).matmul(&at(x).transpose(&[1, 0])?),
            Value::Call(function, x, times) => {
                (0..*times).try_fold(at(x).clone(), |x, _| self.call(*function, &x))
            }
            Value::Custom(name, x) => self.custom(name, at(x)),
            Value::Derivative(name, arguments) => match (*name, &self.all(arguments)[..]) {
                ("jvp", [y, x, dx]) => y.jvp(x, dx),
                ("vjp", [y, x, dy]) => y.vjp(x, dy),
                ("jacobian", [y, x]) => y.jacobian(x),
                ("hessian", [y, x]) => y.hessian(x),
                (_, arguments) => arguments[0].grad(arguments[1]),
            },
        }
    }

    /// Reads the flat position of each element through the subscripts, and writes there.
    fn scatter(
        &self,
        x: &AnyTensor,
        subscripts: &[Subscript],
        operator: &str,
        value: &Expr,
    ) -> Result<AnyTensor> {
        let size = x
            .shape()
            .iter()
            .fold(Extent::from(1), |size, extent| size * extent);
        let (flat, places) = (x.reshape([&size])?, self.graph.arange(DType::I64, size)?);
        let Indexed(places, all) = self.read(&places.reshape(x.shape())?, subscripts)?;
        let value = self.aligned(&self.expr(value, x.dtype())?, &all)?;
        let written = match operator {
            "" => flat.scatter(&places, 0, value),
            "+" => flat.scatter_add(&places, 0, value),
            "-" => flat.scatter_add(&places, 0, (-value)?),
            // The builder has no such scatter, so a loop applies one value at a time.
            _ => {
                let count =
                    (places.shape().iter()).fold(Extent::from(1), |size, extent| size * extent);
                let values = value.broadcast_to(places.shape())?.reshape([&count])?;
                let places = places.reshape([&count])?;
                let last = self.graph.repeat(count, &[flat], |n, carried| {
                    let at = places.gather(n, 0)?;
                    let new =
                        function(operator, &carried[0].gather(&at, 0)?, values.gather(n, 0)?)?;
                    Ok(vec![carried[0].scatter(&at, 0, new)?])
                });
                Ok(last?.remove(0))
            }
        };
        written?.reshape(x.shape())
    }

    /// `x` with an axis of extent 1 for each of `all` that it lacks.
    fn aligned(&self, Indexed(x, own): &Indexed, all: &[IndexId]) -> Result<AnyTensor> {
        if own.is_empty() || own == all {
            return Ok(x.clone());
        }
        let extent = |index: &IndexId| match own.contains(index) {
            true => self.extent_of(*index),
            false => 1.into(),
        };
        x.reshape(Vec::from_iter(all.iter().map(extent)))
    }

    fn spread(&self, x: &Indexed, all: &[IndexId]) -> Result<AnyTensor> {
        let shape = Vec::from_iter(all.iter().map(|&index| self.extent_of(index)));
        self.aligned(x, all)?.broadcast_to(shape)
    }

    /// An untyped expression takes the type `beside`.
    fn expr(&self, expr: &Expr, beside: DType) -> Result<Indexed> {
        let whole = match expr {
            Expr::Whole(id) => self.tensors[id].clone(),
            Expr::Read(id, subscripts) => return self.read(&self.tensors[id], subscripts),
            Expr::Number(number) => {
                let (yes, zero) = (self.graph.constant(true)?, self.graph.zeros(beside, ())?);
                with_number!(*number, number => yes.select(number, zero))?
            }
            Expr::Index(index) => {
                let positions = self.graph.arange(beside, self.extent_of(*index))?;
                return Ok(Indexed(positions, vec![*index]));
            }
            Expr::Size(size) => self.graph.size(beside, self.extent(size))?,
            // As a number, it must not turn into a `bool`.
            Expr::Counter(id) => self.tensors[id].cast(beside)?.conj()?,
            Expr::Cast(x, kind) => {
                let Indexed(x, own) = self.expr(x, DType::I64)?;
                return Ok(Indexed(x.cast(dtype(*kind))?, own));
            }
            Expr::Map(name, operands) => return self.map(name, operands),
            Expr::Guarded(side) => return self.expr(side, beside),
            Expr::Reduce(name, indices, body) => {
                let body = self.expr(body, DType::I64)?;
                let mut all = sorted(body.1.iter().chain(indices).copied());
                let x = reducer(name, &self.spread(&body, &all)?, &axes(indices, &all))?;
                all.retain(|index| keeps_its_index(name) || !indices.contains(index));
                return Ok(Indexed(x, all));
            }
        };
        Ok(Indexed(whole, Vec::new()))
    }

    fn map(&self, name: &str, operands: &[Expr]) -> Result<Indexed> {
        let (mut values, mut beside) = (Vec::new(), DType::I64);
        let leader = Expr::leader(name, operands);
        let mut led = leader
            .map(|at| self.expr(&operands[at], beside))
            .transpose()?;
        beside = led.as_ref().map_or(beside, |led| led.0.dtype());
        for (at, operand) in operands.iter().enumerate() {
            let led = led.take_if(|_| leader == Some(at));
            values.push(led.map_or_else(|| self.expr(operand, beside), Ok)?);
        }
        let all = sorted(values.iter().flat_map(|value| value.1.clone()));
        let x: Result<Vec<_>> = values
            .iter()
            .map(|value| self.aligned(value, &all))
            .collect();
        let x = x?;
        let result = match (name, operands) {
            ("if", _) => x[0].select(&x[1], &x[2]),
            ("clamp", _) => x[0].clamp(&x[1], &x[2]),
            (_, [_, Expr::Number(y)]) => with_number!(*y, y => function(name, &x[0], y)),
            _ => function(name, &x[0], &x[x.len() - 1]),
        };
        Ok(Indexed(result?, all))
    }

    fn read(&self, x: &AnyTensor, subscripts: &[Subscript]) -> Result<Indexed> {
        // This refuses another rank.
        let mut x = x.transpose(&Vec::from_iter(0..subscripts.len() as isize))?;
        let mut labels = Vec::new();
        for subscript in subscripts {
            let (axis, own);
            axis = labels.len();
            (x, own) = self.subscript(&x, axis, subscript)?;
            labels.extend(own);
        }
        let all = sorted(labels.iter().copied());
        let x = match all.len() == labels.len() {
            true => x.transpose(&axes(&all, &labels))?,
            false => AnyTensor::contract(&[x], &[labels], &all)?,
        };
        Ok(Indexed(x, all))
    }

    /// `x` with the axes of the subscript's indices in the place of `axis`.
    fn subscript(
        &self,
        x: &AnyTensor,
        axis: usize,
        subscript: &Subscript,
    ) -> Result<(AnyTensor, Vec<IndexId>)> {
        let along = axis as isize;
        Ok(match subscript {
            Subscript::Bare(index) if self.program.indices[*index].is_stated => {
                (x.slice(along, 0, self.extent_of(*index), 1)?, vec![*index])
            }
            Subscript::Bare(index) => {
                (self.exactly(x, axis, self.extent_of(*index))?, vec![*index])
            }
            Subscript::Split(outer, inner) => {
                let extents = [*outer, *inner].map(|index| self.extent_of(index));
                let x = self.exactly(x, axis, &extents[0] * &extents[1])?;
                (replace(&x, axis, &extents)?, vec![*outer, *inner])
            }
            Subscript::Fixed(position) => {
                let x = x.slice(along, self.extent(position), 1, 1)?;
                (replace(&x, axis, &[])?, Vec::new())
            }
            Subscript::Window {
                offset,
                step,
                index,
                inner,
            } => {
                let (offset, steps) = (self.extent(offset), self.extent_of(*index));
                let Some(inner) = inner else {
                    return Ok((x.slice(along, offset, steps, *step as isize)?, vec![*index]));
                };
                let rest = x.slice(along, &offset, &x.shape()[axis] - &offset, 1)?;
                let windows = rest.windows(along, self.extent_of(*inner), *step as usize)?;
                (windows.slice(along, 0, steps, 1)?, vec![*index, *inner])
            }
            Subscript::Gather(positions) => {
                let Indexed(positions, own) = self.expr(positions, DType::I64)?;
                (x.gather(&positions, along)?, own)
            }
        })
    }

    /// `x`, if its `axis` has this extent. Like an index, the summed axis of `matmul` does not
    /// stretch, and `ensure_shape` leaves to the run what that cannot decide.
    fn exactly(&self, x: &AnyTensor, axis: usize, extent: Extent) -> Result<AnyTensor> {
        let mut shape = x.shape();
        if shape[axis] == extent {
            return Ok(x.clone());
        }
        let vector = |extent: &Extent| self.graph.arange(DType::I32, extent);
        vector(&shape[axis])?.matmul(&vector(&extent)?)?;
        shape[axis] = extent;
        x.ensure_shape(shape)
    }
}

//! Rewrites a checked region in terms of the operations that have tile kernels.
//!
//! Unit axes, empty reductions and unused values end here, so no later stage meets them.

use eingraph_ir::{DType, Function, Number, Reducer, Values};

use super::graph::{Constant, Graph, Node, Op, Source};
use super::spec::{Access, Region, Value};
use crate::Reach;
use crate::operand::bytes_of;
use crate::tile::{LOCATED, Term};

/// The largest whole exponent that a float is multiplied out to. Each step adds half an ULP.
const MULTIPLIED_POWER: f64 = 4.0;

pub(super) fn lower(region: &Region) -> Graph {
    let is_empty = |reduced| (region.axes.iter()).any(|a| a.reduced == reduced && a.extent == 0);
    let mut graph = Graph {
        axes: Vec::new(),
        nodes: Vec::new(),
        depth: 1,
    };
    if is_empty(false) {
        return graph;
    }
    let mut lowering = Lowering {
        region,
        empty_rows: is_empty(true),
        nodes: Vec::new(),
        lowered: Vec::new(),
    };
    for (position, value) in region.values.iter().enumerate() {
        let node = lowering.value(value);
        for (output, store) in region.stores.iter().enumerate() {
            if store.value == position && (store.per_row || !lowering.empty_rows) {
                let dtype = lowering.dtype(node);
                lowering.access(Op::Store(output), dtype, &[node], &store.access);
            }
        }
        lowering.lowered.push(node);
    }

    let mut axes = Vec::new();
    let mut points = 1_usize;
    for (position, axis) in region.axes.iter().enumerate() {
        if axis.extent > 1 && !(axis.reduced && lowering.empty_rows) {
            axes.push(position);
            points = (points.checked_mul(axis.extent)).expect("a region's points can be counted");
        }
    }
    (graph.axes, graph.nodes) = (region.axes.clone(), lowering.nodes);
    graph.prune();
    graph.fuse_terms();
    graph.select_axes(&axes);
    graph.merge_axes();
    graph.fuse_outer();
    graph
}

struct Lowering<'a> {
    region: &'a Region,
    empty_rows: bool,
    nodes: Vec<Node>,
    /// The node of each value so far.
    lowered: Vec<usize>,
}

impl Lowering<'_> {
    fn value(&mut self, value: &Value) -> usize {
        match value {
            Value::Load {
                input,
                dtype,
                access,
            } => self.access(Op::Load(Source::Input(*input)), *dtype, &[], access),
            Value::Overwritten { dtype } => {
                let access = &self.region.stores[0].access;
                self.access(Op::Load(Source::Output(0)), *dtype, &[], access)
            }
            Value::Scalar(values) => self.constant(values),
            Value::Index { dtype, access } => {
                let index = self.index(access, *dtype == DType::I64);
                self.cast(index, *dtype)
            }
            Value::Map { function, operands } => {
                let nodes: Vec<usize> = operands.iter().map(|&v| self.lowered[v]).collect();
                if *function == Function::Pow
                    && let Value::Scalar(exponent) = &self.region.values[operands[1]]
                    && let Some(power) = self.power(nodes[0], exponent)
                {
                    return power;
                }
                self.map(*function, &nodes)
            }
            Value::Cast { to, operand } => self.cast(self.lowered[*operand], *to),
            Value::Reduce { reducer, operand } => self.reduce(*reducer, self.lowered[*operand]),
        }
    }

    fn map(&mut self, function: Function, operands: &[usize]) -> usize {
        let (first, last) = (operands[0], operands[operands.len() - 1]);
        let dtype = self.dtype(last);
        match function {
            Function::Gt => self.map(Function::Lt, &[last, first]),
            Function::Ge => self.map(Function::Le, &[last, first]),
            Function::Ne => {
                let equal = self.map(Function::Eq, operands);
                self.map(Function::Not, &[equal])
            }
            Function::Relu => {
                let zero = self.whole(dtype, 0);
                self.map(Function::Maximum, &[first, zero])
            }
            Function::Div if self.has_safe_inverse(last) => {
                let inverse = self.inverse(last);
                self.map(Function::Mul, &[first, inverse])
            }
            Function::Softplus => self.softplus(first),
            Function::LogAddExp => self.logaddexp(first, last),
            Function::BitwiseAnd if dtype == DType::Bool => self.map(Function::And, operands),
            Function::BitwiseOr if dtype == DType::Bool => self.map(Function::Or, operands),
            Function::BitwiseXor if dtype == DType::Bool => self.map(Function::Ne, operands),
            Function::Floor | Function::Round if dtype.is_integer() => first,
            Function::Conj | Function::Re if !dtype.is_complex() => first,
            Function::Im if !dtype.is_complex() => self.whole(dtype, 0),
            _ => {
                let result = function.result(&dtype.into()).and_then(|elem| elem.known());
                let result = result.expect("the region was checked");
                self.push(Op::Map(function), result, operands)
            }
        }
    }

    fn softplus(&mut self, x: usize) -> usize {
        let terms = [self.map(Function::Relu, &[x]), self.excess(x)];
        self.map(Function::Add, &terms)
    }

    fn logaddexp(&mut self, x: usize, y: usize) -> usize {
        // Equal infinities have no difference.
        let choices = [
            self.map(Function::Eq, &[x, y]),
            self.whole(self.dtype(x), 0),
            self.map(Function::Sub, &[x, y]),
        ];
        let gap = self.map(Function::Select, &choices);
        let terms = [self.map(Function::Maximum, &[x, y]), self.excess(gap)];
        self.map(Function::Add, &terms)
    }

    /// `log1p(exp(-|gap|))`, by which `logaddexp` exceeds the greater of two numbers.
    fn excess(&mut self, gap: usize) -> usize {
        let steps = [Function::Abs, Function::Neg, Function::Exp, Function::Log1p];
        (steps.into_iter()).fold(gap, |x, function| self.map(function, &[x]))
    }

    fn cast(&mut self, operand: usize, to: DType) -> usize {
        let from = self.dtype(operand);
        if from == to {
            operand
        } else if to == DType::Bool {
            let zero = self.whole(from, 0);
            self.map(Function::Ne, &[operand, zero])
        } else if to.is_complex() && from.is_complex() {
            let parts = [Function::Re, Function::Im].map(|part| {
                let part = self.map(part, &[operand]);
                self.cast(part, to.real())
            });
            self.map(Function::Complex, &parts)
        } else if to.is_complex() {
            let parts = [self.cast(operand, to.real()), self.whole(to.real(), 0)];
            self.map(Function::Complex, &parts)
        } else {
            self.push(Op::Cast, to, &[operand])
        }
    }

    /// A power with a constant exponent as products, roots and quotients, where that is accurate.
    fn power(&mut self, base: usize, exponent: &Values) -> Option<usize> {
        let dtype = self.dtype(base);
        let exponent = match exponent.number(0)? {
            Number::Int(exponent) => return Some(self.product(base, exponent.try_into().ok()?)),
            Number::Float(exponent) => exponent,
            Number::Bool(_) => return None,
        };
        let size = exponent.abs();
        let is_whole = size.fract() == 0.0 && size <= MULTIPLIED_POWER;
        if is_whole && exponent > 3.0 && dtype.is_complex() {
            // The kernel's product starts from 1 as NumPy's does, which shows at an infinity.
            let factors = [self.whole(dtype, 1), self.product(base, size as u64)];
            Some(self.map(Function::Mul, &factors))
        } else if is_whole && exponent >= 0.0 {
            Some(self.product(base, size as u64))
        } else if dtype.is_complex() {
            None
        } else if is_whole {
            // Inverting first reaches the subnormal results whose inverses overflow.
            let inverse = self.inverse(base);
            (size <= 2.0).then(|| self.product(inverse, size as u64))
        } else if size == 0.5 || exponent == 1.5 {
            // Unlike a square root, a power is +0 at -0 and +∞ at -∞.
            let bottom = self.number(dtype, Number::Float(f64::NEG_INFINITY));
            let is_bottom = self.map(Function::Eq, &[base, bottom]);
            let root = self.map(Function::Sqrt, &[base]);
            let mut root = self.map(Function::Select, &[is_bottom, bottom, root]);
            if exponent == 1.5 {
                root = self.map(Function::Mul, &[root, base]);
            }
            let root = self.map(Function::Abs, &[root]);
            Some(if exponent < 0.0 {
                self.inverse(root)
            } else {
                root
            })
        } else {
            None
        }
    }

    fn product(&mut self, base: usize, factors: u64) -> usize {
        match factors {
            0 => self.whole(self.dtype(base), 1),
            1 => base,
            _ if factors % 2 == 1 => {
                let rest = self.product(base, factors - 1);
                self.map(Function::Mul, &[rest, base])
            }
            _ => {
                let half = self.product(base, factors / 2);
                self.map(Function::Mul, &[half, half])
            }
        }
    }

    fn inverse(&mut self, operand: usize) -> usize {
        let one = self.whole(self.dtype(operand), 1);
        self.push(Op::Map(Function::Div), self.dtype(operand), &[one, operand])
    }

    /// Whether to multiply by the inverse of `divisor`, which is several times as quick.
    ///
    /// That changes nothing for a power of two. The only other case is the total of a softmax,
    /// whose inverse cannot overflow since it is at least 1.
    fn has_safe_inverse(&self, divisor: usize) -> bool {
        let node = &self.nodes[divisor];
        match node.op {
            _ if !node.is_float() => false,
            Op::Constant(Constant([a, b, c, d, e, f, g, h, ..])) => {
                let value = match node.dtype {
                    DType::F32 => f32::from_ne_bytes([a, b, c, d]).into(),
                    _ => f64::from_ne_bytes([a, b, c, d, e, f, g, h]),
                };
                (value as f32).is_normal() && value.to_bits() << 12 == 0
            }
            _ => self.is_softmax_total(divisor).is_some(),
        }
    }

    /// `Some` if `total` is `sum(exp(x - max(x)))`. Where a test replaces the greatest, as for a row
    /// of `-inf`, it must add 1 to the total.
    fn is_softmax_total(&self, mut total: usize) -> Option<()> {
        let operands = |id: usize, op: Function| {
            matches!(self.nodes[id].op, Op::Map(its) if its == op)
                .then_some(&self.nodes[id].operands[..])
        };
        let reduced = |id: usize, reducer: Reducer| {
            matches!(self.nodes[id].op, Op::Reduce(its, _) if its == reducer)
                .then(|| self.nodes[id].operands[0])
        };
        let mut guard = None;
        if let Some(&[sum, one]) = operands(total, Function::Add) {
            let test = matches!(self.nodes[one].op, Op::Cast).then(|| self.nodes[one].operands[0]);
            (guard, total) = (Some(test.filter(|&x| self.dtype(x) == DType::Bool)?), sum);
        }
        let shifted = operands(reduced(total, Reducer::Sum)?, Function::Exp)?[0];
        let &[x, mut peak] = operands(shifted, Function::Sub)? else {
            return None;
        };
        if let Some(&[test, _, greatest]) = operands(peak, Function::Select) {
            peak = (guard == Some(test)).then_some(greatest)?;
        }
        (reduced(peak, Reducer::Max)? == x).then_some(())
    }

    fn reduce(&mut self, reducer: Reducer, operand: usize) -> usize {
        let dtype = self.dtype(operand);
        let has_axis = (self.region.axes.iter()).any(|axis| axis.reduced && axis.extent > 1);
        match reducer {
            Reducer::ArgMax | Reducer::ArgMin if !has_axis => self.whole(DType::I64, 0),
            Reducer::ArgMax | Reducer::ArgMin if self.nodes[operand].is_float() => {
                let (search, along) = (Op::Reduce(reducer, Term::Plain), self.along_rows());
                let found = self.access(search, LOCATED, &[operand], &along);
                let position = self.map(Function::Im, &[found]);
                self.cast(position, DType::I64)
            }
            Reducer::ArgMax => self.position_of(Reducer::Max, operand),
            Reducer::ArgMin => self.position_of(Reducer::Min, operand),
            _ if self.empty_rows => self.number(dtype, identity(reducer, dtype)),
            _ if has_axis => {
                let total = self.push(Op::Reduce(reducer, Term::Plain), dtype, &[operand]);
                match self.nodes[total].is_scaled() {
                    true => self.push(Op::Unscale, dtype, &[total]),
                    false => total,
                }
            }
            _ => operand,
        }
    }

    /// The position along the one reduced axis.
    fn along_rows(&self) -> Access {
        let strides = self.region.axes.iter().map(|axis| axis.reduced.into());
        Access {
            offset: 0,
            strides: strides.collect(),
        }
    }

    /// The least position whose integer is the extreme.
    fn position_of(&mut self, extreme: Reducer, operand: usize) -> usize {
        let extreme = self.reduce(extreme, operand);
        let index = self.index(&self.along_rows(), false);
        let index_type = self.dtype(index);
        let miss = self.number(index_type, identity(Reducer::Min, index_type));
        let is_extreme = self.map(Function::Eq, &[operand, extreme]);
        let candidate = self.map(Function::Select, &[is_extreme, index, miss]);
        let first = self.reduce(Reducer::Min, candidate);
        self.cast(first, DType::I64)
    }

    /// Positions as `i32`, which converts to floats in vectors, unless they need `i64`.
    fn index(&mut self, access: &Access, long: bool) -> usize {
        let extents = self.region.axes.iter().map(|axis| axis.extent.max(1));
        let reach = Reach::new(access.offset, extents.zip(access.strides.iter().copied()));
        let fits = i32::try_from(reach.start).is_ok() && i32::try_from(reach.end).is_ok();
        let dtype = if fits && !long {
            DType::I32
        } else {
            DType::I64
        };
        self.access(Op::Index, dtype, &[], access)
    }

    fn whole(&mut self, dtype: DType, value: i64) -> usize {
        self.number(dtype, Number::Int(value))
    }

    fn number(&mut self, dtype: DType, number: Number) -> usize {
        self.constant(&Values::from_numbers(dtype, &[number]))
    }

    fn constant(&mut self, values: &Values) -> usize {
        let mut constant = Constant::default();
        let size = values.dtype().size();
        constant.0[..size].copy_from_slice(&bytes_of(values)[..size]);
        self.push(Op::Constant(constant), values.dtype(), &[])
    }

    fn access(&mut self, op: Op, dtype: DType, operands: &[usize], access: &Access) -> usize {
        let node = self.push(op, dtype, operands);
        self.nodes[node].access = access.clone();
        node
    }

    fn push(&mut self, op: Op, dtype: DType, operands: &[usize]) -> usize {
        self.nodes.push(Node {
            op,
            dtype,
            operands: operands.to_vec(),
            access: Access::default(),
            depth_stride: None,
            origin: self.lowered.len(),
        });
        self.nodes.len() - 1
    }

    fn dtype(&self, node: usize) -> DType {
        self.nodes[node].dtype
    }
}

fn identity(reducer: Reducer, dtype: DType) -> Number {
    match (reducer, dtype) {
        (Reducer::Max, DType::I32) => Number::Int(i32::MIN.into()),
        (Reducer::Max, DType::I64) => Number::Int(i64::MIN),
        (Reducer::Max, _) => Number::Float(f64::NEG_INFINITY),
        (Reducer::Min, DType::I32) => Number::Int(i32::MAX.into()),
        (Reducer::Min, DType::I64) => Number::Int(i64::MAX),
        (Reducer::Min, _) => Number::Float(f64::INFINITY),
        (Reducer::Prod | Reducer::All, _) => Number::Int(1),
        (Reducer::Sum | Reducer::Any | Reducer::ArgMax | Reducer::ArgMin, _) => Number::Int(0),
    }
}

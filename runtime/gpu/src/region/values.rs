//! The WGSL of one value of a region, and of the rule of a reduction.

use eingraph_ir::{DType, Function, Reducer, Values};
use eingraph_kernels::Value;

use super::graph::Graph;
use crate::element_bytes;
use crate::shader::{Cursor, Shader, emit};

/// Defines `v{id}` from its operands, at the positions `cursors`.
pub(super) fn define(shader: &mut Shader, graph: &Graph<'_>, id: usize, cursors: &[Cursor]) {
    let (value, node) = (&graph.region.values[id], &graph.nodes[id]);
    let (dtype, Cursor { at, is_wide }) = (node.dtype, &cursors[node.stream]);
    let expression = match value {
        Value::Load { .. } | Value::Overwritten { .. } => {
            let (slot, _) = (graph.streams[node.stream].buffer).expect("a load has a buffer");
            shader.load(slot, dtype, at)
        }
        Value::Scalar(values) => scalar(shader, values),
        Value::Index { .. } if *is_wide => {
            let part = dtype.real();
            cast(&format!("wide_to_{part}({at})"), part, dtype)
        }
        Value::Index { .. } => cast(&format!("bitcast<i32>({at})"), DType::I32, dtype),
        Value::Map { function, operands } => {
            let first = operands[0];
            let times = |a: String, b: &str| format!("mul_{dtype}({a}, {b})");
            let square = || times(format!("v{first}"), &format!("v{first}"));
            match graph.factors(value) {
                Some(0) => one(dtype),
                Some(1) => format!("v{first}"),
                Some(2) => square(),
                Some(3) => times(square(), &format!("v{first}")),
                Some(_) => times(square(), &square()),
                None if node.operands.is_empty() => format!("{dtype}()"),
                None => call(shader, graph, id, *function, operands),
            }
        }
        Value::Cast { operand, .. } => {
            cast(&format!("v{operand}"), graph.nodes[*operand].dtype, dtype)
        }
        // It has one term or none.
        Value::Reduce { reducer, operand } => match reducer.gives_position() {
            true => "i64()".into(),
            false if graph.has_empty_rows => {
                let rule = Rule::new(graph, id);
                rule.result(&rule.identity())
            }
            false => format!("v{operand}"),
        },
    };
    emit!(shader, "let v{id} = {expression};");
}

fn call(
    shader: &mut Shader,
    graph: &Graph<'_>,
    id: usize,
    function: Function,
    operands: &[usize],
) -> String {
    let last = operands[operands.len() - 1];
    let dtype = graph.nodes[last].dtype;
    let test = match function {
        _ if function.divides() => Some("=="),
        Function::Pow => Some("<"),
        _ => None,
    };
    if let Some(test) = test.filter(|_| dtype.is_integer()) {
        let code = shader.number(!id);
        emit!(
            shader,
            "if v{last} {test} {dtype}() {{ fault = max(fault, {code}); }}"
        );
    }
    let operands: Vec<_> = operands.iter().map(|id| format!("v{id}")).collect();
    format!("{}_{dtype}({})", function.name(), operands.join(", "))
}

fn scalar(shader: &mut Shader, values: &Values) -> String {
    let (dtype, mut bits) = (values.dtype(), values.bits(0));
    if dtype == DType::C32 {
        bits[0] |= bits[1] << 32;
    }
    let words = [0, 1, 2, 3].map(|word| match word < element_bytes(dtype) / 4 {
        true => shader.number((bits[word / 2] >> (word % 2 * 32)) as usize),
        false => "0u".into(),
    });
    format!("from_words_{dtype}(vec4u({}))", words.join(", "))
}

fn cast(value: &str, from: DType, to: DType) -> String {
    if from == to {
        value.into()
    } else if to == DType::Bool {
        format!("not_equal_{from}({value}, {from}())")
    } else if to.is_complex() {
        let part = to.real();
        let [re, im] = match from.is_complex() {
            true => ["x", "y"].map(|name| cast(&format!("{value}.{name}"), from.real(), part)),
            false => [cast(value, from, part), format!("hide_{part}({part}())")],
        };
        format!("{to}({re}, {im})")
    } else if from == DType::Bool && to.is_integer() {
        format!("select({to}(), {to}(1), {value})")
    } else if from == DType::Bool {
        format!("hide_{to}(select({to}(), {to}(1), {value}))")
    } else if from == DType::I64 && to == DType::F32 {
        format!("wide_to_f32(to_words_i64({value}).xy)")
    } else if !to.is_integer() {
        format!("hide_{to}({to}({value}))")
    } else if from.is_integer() {
        format!("{to}({value})")
    } else {
        format!("{from}_to_{to}({value})")
    }
}

/// A driver that knew this constant might fold a product with its zero part.
fn one(dtype: DType) -> String {
    cast("true", DType::Bool, dtype)
}

/// How a reduction's totals start, grow, travel as a `vec4u`, and end.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rule {
    reducer: Reducer,
    pub operand: usize,
    dtype: DType,
    stream: usize,
}

impl Rule {
    pub fn new(graph: &Graph<'_>, id: usize) -> Self {
        let Value::Reduce { reducer, operand } = graph.region.values[id] else {
            unreachable!("value {id} is no reduction");
        };
        Self {
            reducer,
            operand,
            dtype: graph.nodes[operand].dtype,
            stream: graph.nodes[id].stream,
        }
    }

    /// Whether this is a product that keeps its exponent apart. One of `c64` has no room for that.
    fn is_scaled(self) -> bool {
        self.reducer == Reducer::Prod && matches!(self.dtype, DType::F32 | DType::F64 | DType::C32)
    }

    /// Whether a total is a `vec4u` already.
    fn is_packed(self) -> bool {
        self.reducer.gives_position() || self.is_scaled()
    }

    pub fn identity(self) -> String {
        let dtype = self.dtype;
        let nowhere = |end| format!("vec4u(to_words_{dtype}({end}_{dtype}()).xy, vec2u(~0u))");
        match self.reducer {
            Reducer::Sum | Reducer::Any => cast("false", DType::Bool, dtype),
            Reducer::Prod if self.is_scaled() => format!("scaled_{dtype}({}, 0)", one(dtype)),
            Reducer::Prod | Reducer::All => one(dtype),
            Reducer::Max => format!("lowest_{dtype}()"),
            Reducer::Min => format!("highest_{dtype}()"),
            Reducer::ArgMax => nowhere("lowest"),
            Reducer::ArgMin => nowhere("highest"),
        }
    }

    /// The total of the one point at `cursors`.
    pub fn term(self, cursors: &[Cursor]) -> String {
        let (Self { operand, dtype, .. }, Cursor { at, is_wide }) = (self, &cursors[self.stream]);
        let high = if *is_wide { "" } else { ", 0u" };
        match self.reducer.gives_position() {
            true => format!("vec4u(to_words_{dtype}(v{operand}).xy, {at}{high})"),
            false if self.is_scaled() => format!("scaled_{dtype}(v{operand}, 0)"),
            false => format!("v{operand}"),
        }
    }

    pub fn merge(self, a: &str, b: &str) -> String {
        let name = match self.reducer {
            Reducer::Sum => "add",
            Reducer::Prod if self.is_scaled() => "product",
            Reducer::Prod => "mul",
            Reducer::Max => "maximum",
            Reducer::Min => "minimum",
            Reducer::Any => "or",
            Reducer::All => "and",
            Reducer::ArgMax | Reducer::ArgMin => self.reducer.name(),
        };
        format!("{name}_{}({a}, {b})", self.dtype)
    }

    pub fn pack(self, total: &str) -> String {
        match self.is_packed() {
            true => total.into(),
            false => format!("to_words_{}({total})", self.dtype),
        }
    }

    pub fn unpack(self, words: &str) -> String {
        match self.is_packed() {
            true => words.into(),
            false => format!("from_words_{}({words})", self.dtype),
        }
    }

    pub fn result(self, total: &str) -> String {
        match self.reducer.gives_position() {
            true => format!("wide_to_i64({total}.zw)"),
            false if self.is_scaled() => format!("unscaled_{}({total})", self.dtype),
            false => total.into(),
        }
    }
}

//! The attributes that describe one of our nodes, on the TensorFlow node that has its value.
//!
//! docs/graphdef.md specifies them. Files outlive releases, so a spelling here never changes.
//! Reading gives an op and no more: the importer still puts it through its rule.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use eingraph_ir::{
    Atom, Combine, Condition, DType, Derivative, Extent, Extreme, Function, Op, Positions, Reducer,
    Relation, Routine, RuleError, Subscript, Symbol, Trips, Type,
};

use super::proto::{Attr, NodeDef};
use super::survey::Survey;
use super::tensor;
use crate::graph::Entry;

/// Among the arguments of a routine, this comes before the number of a result.
const RESULT: &str = "result ";

const OP: &str = "_eingraph_op";
const POSITION: &str = "_eingraph_position";
const FROM_VERSION: &str = "_eingraph_from_version";
const ORIGINAL_NAME: &str = "_eingraph_original_name";
const INPUTS: &str = "_eingraph_inputs";
const BUILT_IN: &str = "_eingraph_built_in";
const DTYPE: &str = "_eingraph_dtype";
const SHAPE: &str = "_eingraph_shape";
const ARGUMENTS: &str = "_eingraph_arguments";
const BODY: &str = "_eingraph_body";
const SECOND_BODY: &str = "_eingraph_second_body";
const CONDITIONS: &str = "_eingraph_conditions";
const DERIVED: &str = "_eingraph_derived";
const DIMENSIONS: &str = "_eingraph_dimensions";

/// Each condition of a node is compared with the others, so a file may not list any number.
const MAX_CONDITIONS: usize = 4096;

/// Describes the nodes of one graph.
pub(super) struct Describer {
    /// For each dimension, its number by first use, which later nodes leave alone, and its age.
    dimensions: BTreeMap<Symbol, (usize, usize)>,
    pub(super) survey: RefCell<Survey>,
    from_version: usize,
}

impl Describer {
    pub(super) fn new(entries: &[Arc<Entry>], from_version: usize) -> Self {
        let (mut dimensions, mut survey) = (BTreeMap::new(), Survey::default());
        for symbol in entries.iter().flat_map(|entry| survey.visit(&entry.node)) {
            let number = dimensions.len();
            dimensions.entry(symbol).or_insert((number, 0));
        }
        for (age, (_, rank)) in dimensions.values_mut().enumerate() {
            *rank = age;
        }
        Self {
            dimensions,
            survey: RefCell::new(survey),
            from_version,
        }
    }

    /// Adds what a node of the graph says and one of a body does not, so that a body is the same in
    /// every piece. `built_in` names the entry's nodes of that kind.
    pub(super) fn place(&self, entry: &Entry, built_in: Vec<String>, def: &mut NodeDef) {
        if !built_in.is_empty() {
            def.set(BUILT_IN, Attr::texts(built_in));
        }
        if self.from_version > 0 {
            def.set(FROM_VERSION, Attr::Int(self.from_version as i64));
        }
        let dimension = |symbol: &Symbol| {
            let (number, age) = self.dimensions[symbol];
            format!("{number},{age},{}", symbol.name)
        };
        let symbols = self.survey.borrow_mut().visit(&entry.node);
        if !symbols.is_empty() {
            def.set(DIMENSIONS, Attr::texts(symbols.iter().map(dimension)));
        }
    }

    /// `inputs` are the entry's operands and control inputs, in the notation of a `NodeDef`. Its
    /// `bodies` are the names of functions.
    pub(super) fn describe(
        &self,
        entry: &Entry,
        inputs: Vec<String>,
        bodies: Vec<String>,
        def: &mut NodeDef,
    ) {
        let node = &entry.node;
        def.set(OP, Attr::text(node.op.name()));
        def.set(POSITION, Attr::Int(entry.id.0 as i64));
        def.set(DTYPE, Attr::Type(tensor::code(entry.dtype())));
        for (key, body) in [BODY, SECOND_BODY].into_iter().zip(bodies) {
            def.set(key, Attr::text(body));
        }
        if entry.is_derived {
            def.set(DERIVED, Attr::Bool(true));
        }
        if def.name != *entry.name {
            def.set(ORIGINAL_NAME, Attr::text(&*entry.name));
        }
        let condition = |condition: &Condition| {
            let [left, right] = [&condition.left, &condition.right].map(|side| self.extent(side));
            let relation = match condition.relation {
                Relation::Equal => "==",
                Relation::AtMost => "<=",
                Relation::Never => "never",
            };
            format!("{left},{relation},{right},{}", condition.message)
        };
        let shape = node.ty.shape.iter().map(|extent| self.extent(extent));
        let lists = [
            (INPUTS, inputs),
            (SHAPE, shape.collect()),
            (ARGUMENTS, self.arguments(&node.op)),
            (CONDITIONS, node.conditions.iter().map(condition).collect()),
        ];
        for (key, texts) in lists.into_iter().filter(|(_, texts)| !texts.is_empty()) {
            def.set(key, Attr::texts(texts));
        }
    }

    /// What the op holds beyond its name, its type and the elements of a constant.
    fn arguments(&self, op: &Op) -> Vec<String> {
        let numbers = |numbers: &[usize]| {
            let numbers: Vec<_> = numbers.iter().map(usize::to_string).collect();
            numbers.join(",")
        };
        let subscript = |Subscript { offset, steps }: &Subscript| {
            let step = |(axis, step): &(usize, Extent)| format!(",{axis},{}", self.extent(step));
            self.extent(offset) + &steps.iter().map(step).collect::<String>()
        };
        match op {
            Op::Size { extent, .. } => vec![self.extent(extent)],
            Op::Reduce { axes, .. } => vec![numbers(axes)],
            Op::Routine { routine, result } => {
                let attributes = routine.attributes().into_iter();
                let result = (*result > 0).then(|| format!("{RESULT}{result}"));
                (attributes.map(|(_, value)| value.to_string()).chain(result)).collect()
            }
            Op::Concat { axis } => vec![axis.to_string()],
            Op::Contract {
                operands,
                output,
                order,
            } => {
                let order: Vec<usize> = order.iter().flat_map(|&(a, b)| [a, b]).collect();
                let lists = [output, &order].into_iter().chain(operands);
                lists.map(|list| numbers(list)).collect()
            }
            Op::View { subscripts, .. } => subscripts.iter().map(subscript).collect(),
            Op::Gather(positions) => {
                let subscripts = positions.subscripts.iter().map(subscript);
                let head = [numbers(&positions.indexed)];
                head.into_iter().chain(subscripts).collect()
            }
            Op::Scatter { positions, .. } => {
                let shape = Vec::from_iter(positions.shape.iter().map(|x| self.extent(x)));
                let subscripts = positions.subscripts.iter().map(subscript);
                let head = [shape.join(","), numbers(&positions.indexed)];
                head.into_iter().chain(subscripts).collect()
            }
            Op::Uniform { stream, .. } => vec![stream.to_string()],
            Op::Loop {
                trips: Trips::Count(count),
                ..
            } => vec![self.extent(count)],
            Op::Call(callee) => {
                let derivative = match callee.derivative {
                    Derivative::OfBody => "body",
                    Derivative::Recompute => "recompute",
                    Derivative::Custom(_) => "custom",
                    Derivative::Unknown => "unknown",
                };
                vec![callee.name.to_string(), derivative.into()]
            }
            Op::Extern(external) => {
                let ty = |ty: &Type| {
                    let extents = ty.shape.iter().map(|x| format!(",{}", self.extent(x)));
                    ty.elem.to_string() + &String::from_iter(extents)
                };
                let head = [
                    external.name.to_string(),
                    external.parameters.len().to_string(),
                ];
                let types = external.parameters.iter().chain(&external.results);
                head.into_iter().chain(types.map(ty)).collect()
            }
            Op::Result { position, .. } => vec![position.to_string()],
            Op::Input(_)
            | Op::Loop { .. }
            | Op::Branch { .. }
            | Op::Constant { .. }
            | Op::Literal { .. }
            | Op::Iota { .. }
            | Op::Map(_)
            | Op::Cast(_)
            | Op::Reshape(_)
            | Op::Ensure(_)
            | Op::Variable(_)
            | Op::Read
            | Op::Assign
            | Op::IsSet
            | Op::StopGradient
            | Op::Group => Vec::new(),
        }
    }

    /// In postfix notation: `2 * N + 1` is `1 d0 2 * +`.
    fn extent(&self, extent: &Extent) -> String {
        let term = |(coefficient, atoms): (i64, &[Atom])| {
            let factors = atoms.iter().map(|atom| match atom {
                Atom::Symbol(symbol) => format!("d{}", self.dimensions[symbol].0),
                Atom::Quotient(over, under) => {
                    format!("{} {} /", self.extent(over), self.extent(under))
                }
                Atom::Extreme(extreme, all) => {
                    let both = |a, b| format!("{a} {b} {}", extreme.name());
                    (all.iter().map(|x| self.extent(x)).reduce(both)).unwrap_or_default()
                }
            });
            let factors = factors.chain((coefficient != 1).then(|| coefficient.to_string()));
            let product = factors.reduce(|product, factor| format!("{product} {factor} *"));
            product.unwrap_or_else(|| "1".into())
        };
        let terms = extent.terms().into_iter().map(term);
        let sum = terms.reduce(|sum, term| format!("{sum} {term} +"));
        sum.unwrap_or_else(|| if extent.is_valid() { "0" } else { "0 0 /" }.into())
    }
}

/// A node of ours as a file describes it.
#[derive(Debug)]
pub(super) struct Description<'a> {
    def: &'a NodeDef,
    pub(super) position: usize,
    pub(super) from_version: usize,
    pub(super) is_derived: bool,
    /// Its name in the graph, if TensorFlow would have refused that.
    pub(super) original_name: Option<&'a str>,
    pub(super) inputs: Vec<&'a str>,
    /// The nodes whose values an import has built into it.
    pub(super) built_in: Vec<&'a str>,
    pub(super) dimensions: Vec<Dimension<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Dimension<'a> {
    /// Dimensions are made in this order, which is the one that products print in.
    age: usize,
    pub(super) number: usize,
    pub(super) name: &'a str,
}

/// An op that holds what is not in its node, with the names to find that by.
pub(super) enum Linked<'a> {
    Call(Called<'a>),
    Loop(&'a str, Trips),
    Branch([&'a str; 2]),
    Extern {
        kernel: &'a str,
        parameters: Vec<Type>,
        results: Vec<Type>,
    },
}

pub(super) struct Called<'a> {
    pub(super) name: &'a str,
    pub(super) body: &'a str,
    pub(super) derivative: Rule<'a>,
}

pub(super) enum Rule<'a> {
    Plain(Derivative),
    /// The function that has it.
    Custom(&'a str),
}

/// The extent that each dimension's number stands for.
pub(super) type Dimensions = BTreeMap<usize, Extent>;

impl<'a> Description<'a> {
    /// `None` for a helper, which only TensorFlow needs.
    pub(super) fn read(def: &'a NodeDef) -> Result<Option<Self>, RuleError> {
        if !def.attr.contains_key(OP) {
            return Ok(None);
        }
        let dimension = |text: &'a str| {
            let mut parts = text.splitn(3, ',');
            Some(Dimension {
                number: parts.next()?.parse().ok()?,
                age: parts.next()?.parse().ok()?,
                name: parts.next()?,
            })
        };
        Ok(Some(Self {
            def,
            position: def.get(POSITION)?,
            from_version: def.or_default(FROM_VERSION)?,
            is_derived: def.or_default(DERIVED)?,
            original_name: def.optional(ORIGINAL_NAME)?,
            inputs: def.or_default(INPUTS)?,
            built_in: def.or_default(BUILT_IN)?,
            dimensions: each(def, DIMENSIONS, dimension)?,
        }))
    }

    pub(super) fn ty(&self, dimensions: &Dimensions) -> Result<Type, RuleError> {
        let dtype: DType = self.def.get(DTYPE)?;
        let shape = each(self.def, SHAPE, |text| extent(text, dimensions))?;
        eingraph_ir::check_shape(&shape)?;
        Ok(Type::new(dtype, shape))
    }

    pub(super) fn conditions(&self, dimensions: &Dimensions) -> Result<Vec<Condition>, RuleError> {
        let conditions = each(self.def, CONDITIONS, |text| {
            let mut parts = text.splitn(4, ',');
            Some(Condition {
                left: extent(parts.next()?, dimensions)?,
                relation: match parts.next()? {
                    "==" => Relation::Equal,
                    "<=" => Relation::AtMost,
                    "never" => Relation::Never,
                    _ => return None,
                },
                right: extent(parts.next()?, dimensions)?,
                message: parts.next()?.into(),
            })
        })?;
        match conditions.len() <= MAX_CONDITIONS {
            true => Ok(conditions),
            false => Err(malformed(CONDITIONS)),
        }
    }

    /// eingraph 0.1 wrote no node for a loop itself. Each result was a `loop` with its position.
    pub(super) fn result_of_loop(&self) -> Result<Option<usize>, RuleError> {
        let arguments: Vec<&str> = self.def.or_default(ARGUMENTS)?;
        match (self.def.get(OP)?, &arguments[..]) {
            ("loop", [_, position]) => position.parse().map(Some).map_err(|_| malformed(ARGUMENTS)),
            _ => Ok(None),
        }
    }

    pub(super) fn is_variable(&self) -> bool {
        matches!(self.def.get(OP), Ok("variable"))
    }

    pub(super) fn has_body(&self) -> bool {
        self.def.attr.contains_key(BODY)
    }

    /// `None` for an op that [`op`](Self::op) gives.
    pub(super) fn linked(&self, dimensions: &Dimensions) -> Result<Option<Linked<'a>>, RuleError> {
        let (def, wrong) = (self.def, || malformed(ARGUMENTS));
        let arguments: Vec<&str> = def.or_default(ARGUMENTS)?;
        Ok(Some(match (def.get(OP)?, &arguments[..]) {
            ("call", &[name, derivative]) => Linked::Call(Called {
                name,
                body: def.get(BODY)?,
                derivative: match derivative {
                    "body" => Rule::Plain(Derivative::OfBody),
                    "recompute" => Rule::Plain(Derivative::Recompute),
                    "custom" => Rule::Custom(def.get(SECOND_BODY)?),
                    "unknown" => Rule::Plain(Derivative::Unknown),
                    _ => return Err(wrong()),
                },
            }),
            ("loop", [count] | [count, _]) => {
                let count = extent(count, dimensions).ok_or_else(wrong)?;
                Linked::Loop(def.get(BODY)?, Trips::Count(count))
            }
            ("while", []) => Linked::Loop(def.get(BODY)?, Trips::While),
            ("branch", []) => Linked::Branch([def.get(BODY)?, def.get(SECOND_BODY)?]),
            ("extern", [kernel, taken, types @ ..]) => {
                let taken = taken.parse().ok().filter(|&taken| taken < types.len());
                let types = types.iter().map(|text| tensor_type(text, dimensions));
                let types: Option<Vec<Type>> = types.collect();
                let (mut parameters, taken) = types.zip(taken).ok_or_else(wrong)?;
                Linked::Extern {
                    kernel,
                    results: parameters.split_off(taken),
                    parameters,
                }
            }
            _ => return Ok(None),
        }))
    }

    /// The op of a node of type `ty`, unless that is [linked](Self::linked).
    pub(super) fn op(&self, ty: &Type, dimensions: &Dimensions) -> Result<Op, RuleError> {
        let name: &str = self.def.get(OP)?;
        let arguments: Vec<&str> = self.def.or_default(ARGUMENTS)?;
        let numbers = |text: &&str| -> Result<Vec<usize>, RuleError> {
            let numbers = text.split_terminator(',').map(str::parse);
            let numbers: Result<_, _> = numbers.collect();
            numbers.map_err(|_| malformed(ARGUMENTS))
        };
        let axis = |text: &str| text.parse().map_err(|_| malformed(ARGUMENTS));
        let size = |text: &str| extent(text, dimensions).ok_or_else(|| malformed(ARGUMENTS));
        let subscripts = |texts: &[&str]| {
            let all: Option<_> = texts
                .iter()
                .map(|text| subscript(text, dimensions))
                .collect();
            all.ok_or_else(|| malformed(ARGUMENTS))
        };
        let positions = |shape, indexed, texts| -> Result<Positions, RuleError> {
            Ok(Positions {
                shape,
                subscripts: subscripts(texts)?,
                indexed: numbers(indexed)?,
            })
        };
        let function = Function::ALL.iter().find(|f| f.name() == name);
        let combine = Combine::from_name(name);
        let Type { elem, shape } = ty.clone();

        Ok(match (name, &arguments[..]) {
            ("input", []) => Op::Input(ty.clone()),
            ("constant", []) => {
                let (shape, values) = tensor::decode(self.def.get("value")?)?;
                Op::Constant { shape, values }
            }
            ("size", [text]) => Op::Size {
                elem,
                extent: size(text)?,
            },
            ("arange", []) => Op::Iota {
                elem,
                extent: Extent::product(&shape),
            },
            ("cast", []) => Op::Cast(elem),
            ("contract", [output, order, operands @ ..]) => Op::Contract {
                operands: operands.iter().map(numbers).collect::<Result<_, _>>()?,
                output: numbers(output)?,
                order: match numbers(order)?.as_chunks() {
                    (pairs, []) => pairs.iter().map(|&[a, b]| (a, b)).collect(),
                    _ => return Err(malformed(ARGUMENTS)),
                },
            },
            ("view", texts) => Op::View {
                shape,
                subscripts: subscripts(texts)?,
            },
            ("gather", [indexed, texts @ ..]) => Op::Gather(positions(shape, indexed, texts)?),
            (_, [shape, indexed, texts @ ..]) if combine.is_some() => {
                let shape = shape.split_terminator(',').map(size);
                Op::Scatter {
                    positions: positions(shape.collect::<Result<_, _>>()?, indexed, texts)?,
                    combine: combine.expect("it was just tested"),
                }
            }
            ("uniform", [stream]) => Op::Uniform {
                ty: ty.clone(),
                stream: stream.parse().map_err(|_| malformed(ARGUMENTS))?,
            },
            ("result", [position]) => Op::Result {
                position: axis(position)?,
                ty: ty.clone(),
            },
            ("stop_gradient", []) => Op::StopGradient,
            ("reshape", []) => Op::Reshape(shape),
            ("concat", [text]) => Op::Concat { axis: axis(text)? },
            ("ensure", []) => Op::Ensure(shape),
            ("variable", []) => Op::Variable(ty.clone()),
            ("read", []) => Op::Read,
            ("assign", []) => Op::Assign,
            ("is_set", []) => Op::IsSet,
            ("group", []) => Op::Group,
            (_, arguments) => match (function, Reducer::from_name(name), arguments) {
                (Some(function), _, []) => Op::Map(*function),
                (_, Some(reducer), [axes]) => Op::Reduce {
                    reducer,
                    axes: numbers(axes)?,
                },
                _ => routine(name, arguments).ok_or_else(|| {
                    let given = eingraph_ir::count(arguments.len(), "argument", "arguments");
                    RuleError::new(format!(
                        "this release of eingraph has no op `{name}` with {given}"
                    ))
                })?,
            },
        })
    }
}

/// Its arguments are its attributes, and which result this is unless that is the first.
fn routine(name: &str, arguments: &[&str]) -> Option<Op> {
    let (result, attributes) = match arguments.last().and_then(|last| last.strip_prefix(RESULT)) {
        Some(result) => (result.parse().ok()?, &arguments[..arguments.len() - 1]),
        None => (0, arguments),
    };
    let attributes: Option<Vec<usize>> = attributes.iter().map(|text| text.parse().ok()).collect();
    let routine = Routine::from_parts(name, &attributes?)?;
    Some(Op::Routine { routine, result })
}

/// Reads each string of a list.
fn each<'a, T>(
    def: &'a NodeDef,
    key: &str,
    read: impl Fn(&'a str) -> Option<T>,
) -> Result<Vec<T>, RuleError> {
    let texts: Vec<&str> = def.or_default(key)?;
    let items: Option<_> = texts.into_iter().map(read).collect();
    items.ok_or_else(|| malformed(key))
}

fn malformed(key: &str) -> RuleError {
    RuleError::new(format!("its attribute `{key}` is malformed"))
}

fn tensor_type(text: &str, dimensions: &Dimensions) -> Option<Type> {
    let mut parts = text.split(',');
    let dtype = DType::from_name(parts.next()?)?;
    let shape: Option<Vec<Extent>> = parts.map(|part| extent(part, dimensions)).collect();
    let shape = shape.filter(|shape| eingraph_ir::check_shape(shape).is_ok())?;
    Some(Type::new(dtype, shape))
}

fn subscript(text: &str, dimensions: &Dimensions) -> Option<Subscript> {
    let mut parts = text.split(',');
    let mut subscript = Subscript::fixed(extent(parts.next()?, dimensions)?);
    while let Some(axis) = parts.next() {
        let step = extent(parts.next()?, dimensions)?;
        subscript.steps.push((axis.parse().ok()?, step));
    }
    Some(subscript)
}

fn extent(text: &str, dimensions: &Dimensions) -> Option<Extent> {
    let mut stack: Vec<Extent> = Vec::new();
    for word in text.split(' ') {
        let mut pair = || stack.pop().zip(stack.pop());
        let value = match word {
            "+" => pair().map(|(right, left)| left + right)?,
            "*" => pair().map(|(right, left)| left * right)?,
            "/" => pair().map(|(right, left)| left / right)?,
            "min" | "max" => Extreme::from_name(word)?.of(<[_; 2]>::from(pair()?)),
            _ => match word.strip_prefix('d') {
                Some(number) => dimensions.get(&number.parse().ok()?)?.clone(),
                None => Extent::from_i64(word.parse().ok()?),
            },
        };
        stack.push(value);
    }
    stack.pop().filter(|_| stack.is_empty())
}

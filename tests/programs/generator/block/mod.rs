//! A program as the text of a `graph!` block, with no more brackets than precedence needs.

mod control;

use std::fmt;

use super::program::{
    Axes, Expr, Id, IndexId, Kind, Program, Size, Source, Spelling, Statement, Subscript, Type,
    Value, keeps_its_index,
};

pub const DIMENSIONS: [&str; 3] = ["N", "M", "K"];

const GRAM: &str = "fn gram<T: Element, A, B>(x: T[A, B]) -> T[A, A] { x @ transpose(x) }\n";

/// Without its rule, its slope would be 0.
const WAVE: &str = "#[grad = wave_slope] fn wave<A>(x: f64[A]) -> f64[A] { stop_gradient(sin(x)) }
fn wave_slope<A>(x: f64[A], y: f64[A], dy: f64[A]) -> f64[A] { dy * cos(x) }\n";

const CUBE: &str =
    "#[grad = cube_slope] extern fn cube<A>(x: f64[A]) -> f64[A] = eingraph_programs::cube::cube;
fn cube_slope<A>(x: f64[A], y: f64[A], dy: f64[A]) -> f64[A] { 3 * x * x * dy }\n";

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Dimension(dimension) => f.write_str(DIMENSIONS[*dimension]),
            Self::Axis(..) => unreachable!("the macro infers this"),
            Self::Operation(operator, sides) => write!(f, "({} {operator} {})", sides[0], sides[1]),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.kind, commas(&self.shape))
    }
}

pub fn commas(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

pub fn name(id: Id) -> String {
    format!("v{id}")
}

fn names(ids: &[Id]) -> String {
    commas(ids.iter().map(|&id| name(id)))
}

/// Nested lists of the values.
fn list(values: &[f64], kind: Kind, shape: &[Size]) -> String {
    match shape {
        [Size::Number(rows), rest @ ..] => {
            let rows = values.chunks(values.len() / *rows as usize);
            format!("[{}]", commas(rows.map(|row| list(row, kind, rest))))
        }
        _ if kind == Kind::Bool => (values[0] != 0.0).to_string(),
        _ => values[0].to_string(),
    }
}

impl Program {
    /// A `graph` item called `Item`, with a field for each tensor outside the loops.
    pub fn as_graph(&self) -> String {
        let mut writer = Writer::new(self, "pub ");
        for (id, ty, _) in self.inputs() {
            writer.text += &format!("    input v{id}: {ty};\n");
        }
        let (prelude, generics, body) = (self.prelude(), self.generics(), writer.body("var"));
        format!("{prelude}pub graph Item{generics} {{\n{body}}}\n")
    }

    /// A `fn` called `item`, which states the types of its results.
    pub fn as_function(&self) -> String {
        let (prelude, generics) = (self.prelude(), self.generics());
        let parameters = commas(self.inputs().map(|(id, ty, _)| format!("v{id}: {ty}")));
        let types = commas(self.results.iter().map(|(_, ty)| ty));
        let results = commas(self.results.iter().map(|(id, _)| name(*id)));
        let body = Writer::new(self, "").body("let");
        format!(
            "{prelude}pub fn item{generics}({parameters}) -> ({types}) {{\n{body}    ({results})\n}}\n"
        )
    }

    pub fn inputs(&self) -> impl Iterator<Item = &(Id, Type, Source)> {
        let sources = self.sources.iter();
        sources.filter(|(.., source)| matches!(source, Source::Input(_)))
    }

    /// The functions that the item calls.
    fn prelude(&self) -> String {
        let fixed = [("call", GRAM), ("gradient rule", WAVE), ("kernel", CUBE)].into_iter();
        let fixed = fixed.filter(|(construct, _)| self.constructs.contains(construct));
        let mut writer = Writer::new(self, "");
        writer.text.extend(fixed.map(|(_, text)| text));
        (0..self.functions.len()).for_each(|function| writer.function(function));
        writer.text
    }

    fn generics(&self) -> String {
        match self.dimensions.len() {
            0 => String::new(),
            count => format!("<{}>", commas(&DIMENSIONS[..count])),
        }
    }
}

struct Writer<'a> {
    program: &'a Program,
    text: String,
    /// What goes before a `let` outside the loops.
    visibility: &'static str,
    /// The indices that are written `...` in this statement.
    rest: Vec<IndexId>,
}

impl<'a> Writer<'a> {
    fn new(program: &'a Program, visibility: &'static str) -> Self {
        Self {
            program,
            text: String::new(),
            visibility,
            rest: Vec::new(),
        }
    }

    fn body(mut self, variable: &str) -> String {
        for (id, ty, source) in &self.program.sources {
            let (word, value) = match source {
                Source::Input(_) => continue,
                Source::List(values) => ("let", list(values, ty.kind, &ty.shape)),
                Source::Variable(values) => (variable, list(values, ty.kind, &ty.shape)),
                Source::Made(made @ ("zeros" | "ones")) => ("let", format!("{made}()")),
                Source::Made(made) => ("let", format!("{made}({})", ty.shape[0])),
            };
            self.text += &format!("    {word} v{id}: {ty} = {value};\n");
        }
        self.statements(&self.program.statements, 1);
        self.text
    }

    fn start_of_let(&self, depth: usize) -> String {
        let visibility = if depth > 1 { "" } else { self.visibility };
        format!("{}{visibility}let", "    ".repeat(depth))
    }

    fn statements(&mut self, statements: &[Statement], depth: usize) {
        let (indent, start) = ("    ".repeat(depth), self.start_of_let(depth));
        for statement in statements {
            match statement {
                Statement::Let(id, value) => {
                    let value = self.value(value);
                    self.text += &format!("{start} v{id}{value};\n");
                }
                Statement::Scatter {
                    id,
                    base,
                    subscripts,
                    operator,
                    value,
                } => {
                    let left = commas(subscripts.iter().map(|subscript| match subscript {
                        Subscript::Bare(index) => self.binder(*index),
                        other => self.subscript(other),
                    }));
                    let right = self.expr(value, 0);
                    self.text += &format!("{start} mut v{id} = v{base};\n");
                    self.text += &format!("{indent}v{id}[{left}] {operator}= {right};\n");
                }
                Statement::Loop(repeated) => self.repeat(repeated, depth),
                Statement::Branch(branch) => self.branch(branch, depth),
            }
        }
    }

    /// What follows the name in a `let`.
    fn value(&mut self, value: &Value) -> String {
        let whole = match value {
            Value::Indexed {
                left,
                right,
                spelling,
            } => return self.indexed(left, right, *spelling),
            Value::Formula(expr) => self.expr(expr, 0),
            Value::Matmul(a, b) => format!("v{a} @ v{b}"),
            Value::Einsum(equation, operands, order) => match order[..] {
                [] => format!("einsum({equation:?}, {})", names(operands)),
                _ => format!(
                    "einsum({equation:?}, {}, order = {order:?})",
                    names(operands)
                ),
            },
            Value::Tensordot(a, b, Axes::Count(count)) => {
                format!("tensordot(v{a}, v{b}, axes = {count})")
            }
            Value::Tensordot(a, b, Axes::Lists(left, right)) => {
                format!("tensordot(v{a}, v{b}, axes = [{left:?}, {right:?}])")
            }
            Value::Reshape(x, shape) => format!("reshape(v{x}, [{}])", commas(shape)),
            Value::Transpose(x, order) => format!("transpose(v{x}, {order:?})"),
            Value::Concat(operands, axis) => format!("concat([{}], {axis})", names(operands)),
            Value::Stack(operands) => format!("[{}]", names(operands)),
            Value::Pad(x, widths, value) => {
                let widths = commas(widths.iter().map(|(a, b)| format!("[{a}, {b}]")));
                format!("pad(v{x}, [{widths}], {value})")
            }
            Value::Gram(x) => format!("gram(v{x})"),
            Value::Call(function, x, times) => self.call(*function, *x, *times),
            Value::Custom(function, x) => format!("{function}(v{x})"),
            Value::Derivative(function, arguments) => format!("{function}({})", names(arguments)),
        };
        format!(" = {whole}")
    }

    fn indexed(&mut self, left: &[Vec<IndexId>], right: &Expr, spelling: Spelling) -> String {
        let hidden = match spelling {
            Spelling::Rest(axes) => axes,
            _ => 0,
        };
        self.rest = left[..hidden].concat();
        let axes = left[hidden..].iter().map(|indices| match indices[..] {
            [index] => self.binder(index),
            _ => format!("({})", self.binders(indices)),
        });
        let left = commas((hidden > 0).then(|| "...".into()).into_iter().chain(axes));
        let right = match (spelling, right) {
            (Spelling::Shorthand, Expr::Reduce(.., product)) => self.expr(product, 0),
            _ => self.expr(right, 0),
        };
        self.rest.clear();
        format!("[{left}] = {right}")
    }

    fn binder(&self, id: IndexId) -> String {
        match &self.program.indices[id] {
            index if index.is_stated => format!("i{id}: {}", index.extent),
            _ => format!("i{id}"),
        }
    }

    fn binders(&self, ids: &[IndexId]) -> String {
        commas(ids.iter().map(|&id| self.binder(id)))
    }

    fn subscript(&self, subscript: &Subscript) -> String {
        match subscript {
            Subscript::Bare(index) if self.rest.contains(index) => "...".into(),
            Subscript::Bare(index) => format!("i{index}"),
            Subscript::Split(outer, inner) => format!("(i{outer}, i{inner})"),
            Subscript::Fixed(position) => position.to_string(),
            Subscript::Window {
                offset,
                step,
                index,
                inner,
            } => {
                let inner = inner.map_or(String::new(), |inner| format!(" + i{inner}"));
                match step {
                    -1 => format!("{offset} - i{index}"),
                    1 => format!("i{index}{inner} + {offset}"),
                    _ => format!("{step} * i{index}{inner} + {offset}"),
                }
            }
            Subscript::Gather(position) => self.expr(position, 0),
        }
    }

    /// In brackets if it binds less tightly than `least`.
    fn expr(&self, expr: &Expr, least: u8) -> String {
        let (precedence, text) = match expr {
            Expr::Whole(id) | Expr::Counter(id) => (8, name(*id)),
            Expr::Read(id, subscripts) => {
                let mut subscripts = Vec::from_iter(subscripts.iter().map(|s| self.subscript(s)));
                subscripts.dedup_by(|a, b| a == b && a == "...");
                (8, format!("v{id}[{}]", commas(subscripts)))
            }
            Expr::Number(number) => (7, number.to_string()),
            Expr::Index(index) => (8, format!("i{index}")),
            Expr::Size(size) => (8, size.to_string()),
            Expr::Cast(operand, kind) => (6, format!("{} as {kind}", self.expr(operand, 6))),
            Expr::Reduce(reducer, indices, body) => {
                let indices = match keeps_its_index(reducer) {
                    true => format!("i{}", indices[0]),
                    false => self.binders(indices),
                };
                (8, format!("{reducer}[{indices}]({})", self.expr(body, 0)))
            }
            Expr::Map(function, operands) => self.map(function, operands),
            Expr::Guarded(side) => return self.expr(side, least),
        };
        match precedence < least {
            true => format!("({text})"),
            false => text,
        }
    }

    fn map(&self, function: &str, operands: &[Expr]) -> (u8, String) {
        let operand = |at: usize, least| self.expr(&operands[at], least);
        let precedence = match function {
            "neg" => return (7, format!("-{}", operand(0, 7))),
            "!" => return (7, format!("!{}", operand(0, 7))),
            "if" => {
                let (test, then, otherwise) = (operand(0, 1), operand(1, 0), operand(2, 0));
                return (0, format!("if {test} {{ {then} }} else {{ {otherwise} }}"));
            }
            "|" => 1,
            "&" => 2,
            "==" | "!=" | "<" | "<=" | ">" | ">=" => 3,
            "+" | "-" => 4,
            "*" | "/" | "%" => 5,
            _ => {
                let operands = commas((0..operands.len()).map(|at| operand(at, 0)));
                return (8, format!("{function}({operands})"));
            }
        };
        // Comparisons do not chain.
        let left = operand(0, precedence + u8::from(precedence == 3));
        let right = operand(1, precedence + 1);
        (precedence, format!("{left} {function} {right}"))
    }
}

//! The nodes with several results, as TensorFlow's functional ops.

use eingraph_ir::{DType, Function, Op, Symbol, Trips, Type, scatter_step};

use super::source::Functions;
use super::writer::{Value, Writer};
use crate::formats::graphdef::proto::Attr;

impl Writer<'_> {
    /// The name of a node whose outputs are the entry's results. Those of a loop follow its counter.
    pub(super) fn with_results(&mut self, operands: &[Value]) -> String {
        let (source, entry) = (self.source, self.entry);
        match &entry.node.op {
            Op::Loop { trips, .. } => self.repeat(source.functions(entry), trips, operands),
            Op::Branch { .. } => {
                let Functions { names, dimensions } = source.functions(entry);
                let name = self.functional("StatelessIf", operands, dimensions, 1);
                self.set_type("Tcond", DType::Bool);
                self.set("then_branch", Attr::function(&names[0]));
                self.set("else_branch", Attr::function(&names[1]));
                name
            }
            Op::Call(callee) => {
                let Functions { names, dimensions } = source.shared.called(&callee.body);
                let name = self.functional("PartitionedCall", operands, dimensions, 0);
                self.set("f", Attr::function(&names[0]));
                name
            }
            // TensorFlow also knows a user's code only by a name.
            Op::Extern(external) => {
                let name = self.functional("PyFuncStateless", operands, Vec::new(), 0);
                self.set("token", Attr::text(&*external.name));
                name
            }
            _ => unreachable!("only these have results"),
        }
    }

    /// A table after a loop has applied each of the values to its row. The operands are those of
    /// [`scatter_step`].
    pub(super) fn scatter_in_turn(&mut self, function: Function, operands: [Value; 3]) -> Value {
        let [table, _, rows] = &operands;
        let (ty, count) = (Type::new(table.dtype, table.shape.clone()), &rows.shape[0]);
        let body = scatter_step(function, &ty, count).expect("the scatter has been checked");
        let trips = Trips::Count(count.clone());
        let functions = (self.source.shared).step_and_test(&body, &trips, self.entry.id);
        Value {
            name: format!("{}:1", self.repeat(functions, &trips, &operands)),
            ..table.clone()
        }
    }

    fn repeat(&mut self, functions: Functions, trips: &Trips, operands: &[Value]) -> String {
        let mut values = [&[self.extent(&0.into())], operands].concat();
        if let Trips::Count(count) = trips {
            values.push(self.extent(count));
        }
        values.extend(self.dimensions(functions.dimensions));
        let name = self.several(
            "StatelessWhile",
            &values,
            values.iter().map(|x| &x.shape[..]),
        );
        self.set_types("T", values.iter().map(|value| value.dtype));
        self.set("body", Attr::function(&functions.names[0]));
        self.set("cond", Attr::function(&functions.names[1]));
        name
    }

    /// An op with the attributes `Tin` and `Tout`. The first `own` operands are not passed on.
    fn functional(
        &mut self,
        op: &'static str,
        operands: &[Value],
        dimensions: Vec<Symbol>,
        own: usize,
    ) -> String {
        let values = [operands, &self.dimensions(dimensions)].concat();
        let results = Vec::from_iter(self.entry.node.op.results().into_iter().flatten());
        let name = self.several(op, &values, results.iter().map(|ty| &ty.shape[..]));
        self.set_types("Tin", values[own..].iter().map(|value| value.dtype));
        self.set_types("Tout", results.iter().filter_map(|ty| ty.elem.known()));
        name
    }

    fn dimensions(&mut self, dimensions: Vec<Symbol>) -> Vec<Value> {
        Vec::from_iter(
            dimensions
                .into_iter()
                .map(|symbol| self.extent(&symbol.into())),
        )
    }
}

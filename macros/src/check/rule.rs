//! `#[grad = rule]`, checked as the call that a gradient will make: on the parameters, the results,
//! and the gradient for each result that may have one.

use eingraph_ir::{Bound, DType, Op, Type};

use super::Checker;
use super::callable::Argument;
use super::tree::{Tree, TreeType, Wants};
use super::unit::{Callee, Inside, Outside, Port, Rule, Signature};
use crate::ast::{Derivative, Path};
use crate::errors::{Result, all};
use crate::print::{commas, counted};

/// What a rule must take and give, each under the name that messages use.
struct Expected {
    parameters: Vec<(String, Port)>,
    gradients: Vec<(String, TreeType)>,
}

impl<'a> Checker<'a, '_> {
    /// Links the item to its rule, if it names one that suits its `signature`.
    pub(super) fn rule(&mut self, signature: &Signature<'a>) {
        let Some(Derivative::Rule(path)) = &self.item.derivative else {
            return;
        };
        let values = signature
            .parameters
            .iter()
            .filter_map(|(_, port)| port.value());
        let parameters: Vec<bool> = values.map(has_gradient).collect();
        let results: Vec<bool> = signature.results.iter().map(has_gradient).collect();
        let lacking = [("parameter", &parameters), ("result", &results)];
        if let Some((noun, _)) = lacking.iter().find(|(_, all)| !all.contains(&true)) {
            let message = format!(
                "no {noun} of `{}` holds floats or complex numbers, so it has no gradient",
                self.item.name
            );
            self.errors.report(path.place, message);
            return;
        }

        let (expected, mistakes) = (Expected::new(signature), self.errors.list.len());
        let callee = match self.block.functions.get(&*path.text) {
            Some(&position) => self.inside_rule(position, path, &expected),
            None => self.outside_rule(path, &expected),
        };
        // The rows were only for checking, and the parameters must come first.
        self.store.take_back(0);
        self.errors.list.truncate(mistakes + 1);
        if self.errors.list.len() > mistakes {
            self.errors.note(&expected.help(path));
        }
        self.links.rule = callee.ok().map(|callee| Rule {
            callee,
            parameters,
            results,
        });
    }

    /// A function with either attribute is one operation, which has one place.
    pub(super) fn refuse_places_in_call(&mut self) {
        let attribute = match &self.item.derivative {
            _ if self.places.count() == 0 => return,
            Some(Derivative::Rule(_)) => "grad",
            Some(Derivative::Recompute) => "recompute",
            None => return,
        };
        let message = format!(
            "`{}` has `#[{attribute}]`, so it runs as a whole at one place, and cannot reach an `on`\n\
             help: put the `on` around its call",
            self.item.name
        );
        self.errors.report(self.item.name.span(), message);
    }

    fn inside_rule(
        &mut self,
        position: usize,
        path: &Path,
        expected: &Expected,
    ) -> Result<Callee<'a>> {
        let callable = self.callable(position)?;
        let (item, signature) = (callable.item, callable.signature.clone());
        let (name, generics) = (&item.name, callable.generics.clone());
        if let Some(record) = self.generics.records.first().or(generics.records.first()) {
            let message = format!(
                "a rule and its function name their records, and can't take any `{}: Record`",
                record.symbol.name
            );
            return self.errors.fail(path.place, message);
        }
        let what = format!("`{name}` is the rule for `{}`, and so must", self.item.name);
        if let Some(fault) = expected.differs_in_outline(&signature) {
            return self.errors.fail(path.place, format!("{what} {fault}"));
        }
        let arguments = expected.parameters.iter().map(|(label, port)| match port {
            Port::Size(symbol) => Argument::Size(symbol.clone().into()),
            Port::Value(ty) => Argument::Given(self.stand_in(label, ty, path)),
        });
        let (arguments, wants) = (arguments.collect(), Wants::of(&expected.gradients[0].1));
        let bound = self.bind_arguments(Ok(callable), arguments, &wants, path.place)?;
        let mut elems = Vec::new();
        for (param, elem) in generics.elems.iter().zip(bound.generics.elems.clone()) {
            let Some(elem) = elem.filter(|elem| elem.is_in(param.bound.members())) else {
                let message = format!("cannot tell what `{}` of `{name}` is here", param.name);
                return self.errors.fail(path.place, message);
            };
            elems.push(elem);
        }
        for (position, (of, wanted)) in expected.gradients.iter().enumerate() {
            let found = bound.generics.apply(&signature.results[position], &elems);
            let label = match signature.is_tuple {
                true => format!("{name}(…).{position}"),
                false => format!("{name}(…)"),
            };
            let found = self.stand_in(&label, &found, path);
            let conformed =
                self.conform_tree(found, wanted, &format!("the gradient for `{of}` must be"));
            // Advice on how to convert a value is of no use in a signature.
            if let (Err(_), Some(error)) = (&conformed, self.errors.list.last_mut()) {
                error
                    .message
                    .truncate(error.message.find("\nhelp:").unwrap_or(usize::MAX));
            }
            conformed?;
        }
        Ok(Callee::Inside(Inside {
            item,
            position,
            elems,
        }))
    }

    /// rustc checks it, as it does any call that leaves the block.
    fn outside_rule(&mut self, path: &'a Path, expected: &Expected) -> Result<Callee<'a>> {
        let size = TreeType::from(Type::new(DType::I64, Vec::new()));
        let ports = expected.parameters.iter().map(|(_, port)| port);
        let arguments = ports.clone().map(|port| port.value().unwrap_or(&size));
        let results = expected.gradients.iter().map(|(_, ty)| ty);
        let [arguments, results] = [Vec::from_iter(arguments), results.collect()].map(|types| {
            all(types.into_iter().map(|ty| match ty.tensor() {
                Some(ty) => Ok((self.for_rust(ty.clone(), &path.text, path.place)?, path.place)),
                None => self.errors.fail(
                    path.place,
                    format!(
                        "this block does not know `{}`, so it can't pass a record or an array\n\
                         help: if it is a `fn` of another block, bring it in with a `use` inside this one",
                        path.text
                    ),
                ),
            }))
        });
        let sizes = ports.enumerate().filter(|(_, port)| port.value().is_none());
        Ok(Callee::Outside(Outside {
            path,
            similar: None,
            arguments: arguments?,
            sizes: sizes.map(|(position, _)| position).collect(),
            results: results?,
            is_tuple: expected.gradients.len() > 1,
            place: path.place,
        }))
    }

    /// A value of the type `ty`, whose mistakes are shown at the attribute.
    fn stand_in(&mut self, label: &str, ty: &TreeType, path: &Path) -> Tree {
        let tree = self.sources(&self.item.name, ty, |_, ty| (Op::Input(ty), Vec::new()));
        Tree {
            label: label.into(),
            place: path.place,
            ..tree
        }
    }
}

impl Expected {
    fn new(signature: &Signature<'_>) -> Self {
        let own = signature.parameters.iter();
        let mut parameters: Vec<_> = own
            .map(|(name, port)| (name.text.clone(), port.clone()))
            .collect();
        let gradients = parameters.iter().filter_map(|(name, port)| {
            Some((
                name.clone(),
                port.value().filter(|ty| has_gradient(ty))?.clone(),
            ))
        });
        let gradients = gradients.collect();
        for start in ["y", "dy"] {
            for (position, ty) in signature.results.iter().enumerate() {
                let mut name = match signature.results.len() {
                    1 => start.to_owned(),
                    _ => format!("{start}{position}"),
                };
                while parameters.iter().any(|(taken, _)| *taken == name) {
                    name.push('_');
                }
                if start == "y" || has_gradient(ty) {
                    parameters.push((name, Port::Value(ty.clone())));
                }
            }
        }
        Self {
            parameters,
            gradients,
        }
    }

    /// What a rule must do that this one does not, as far as that shows without its types.
    fn differs_in_outline(&self, rule: &Signature<'_>) -> Option<String> {
        if rule.parameters.len() != self.parameters.len() {
            let takes = counted(self.parameters.len(), "argument", "arguments");
            return Some(format!("take {takes}, not {}", rule.parameters.len()));
        }
        if rule.results.len() != self.gradients.len() {
            let gives = counted(self.gradients.len(), "gradient", "gradients");
            return Some(format!("give {gives}, not {}", rule.results.len()));
        }
        let mut pairs = rule.parameters.iter().zip(&self.parameters);
        let ((name, found), (_, wanted)) =
            pairs.find(|((_, a), (_, b))| a.value().is_some() != b.value().is_some())?;
        Some(format!(
            "take {} for `{name}`, not {}",
            spelt(wanted),
            spelt(found)
        ))
    }

    fn help(&self, path: &Path) -> String {
        let parameters = self.parameters.iter();
        let parameters = commas(parameters.map(|(name, port)| format!("{name}: {}", spelt(port))));
        let results = match &self.gradients[..] {
            [(_, only)] => only.to_string(),
            all => format!("({})", commas(all.iter().map(|(_, ty)| ty))),
        };
        format!(
            "a rule takes the parameters, the results and their gradients, and gives those of the parameters; integers and `bool` have none\n\
             help: it is called as `{}({parameters}) -> {results}`",
            path.text
        )
    }
}

fn spelt(port: &Port) -> String {
    port.value().map_or("usize".to_owned(), TreeType::to_string)
}

/// Whether any leaf holds floats or complex numbers, for some choice of element types.
fn has_gradient(ty: &TreeType) -> bool {
    let is_discrete = |dtype: DType| !Bound::Field.members().contains(&dtype);
    ty.columns.iter().any(|ty| !ty.elem.always(is_discrete))
}

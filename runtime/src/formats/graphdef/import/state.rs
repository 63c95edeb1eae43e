//! TensorFlow's two kinds of variable, and its ops that only pass on a value or an order.
//!
//! An imported variable has no initialiser of ours. As in TensorFlow, a run must assign it first.

use eingraph_ir::{DType, Extent, Function, NodeId, Op, RuleError, Type};

use super::call::{Alias, Built, Call, Rule};
use super::sources::stated;

/// The shared name with which TensorFlow asks for a variable of its own.
const ANONYMOUS: &str = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

pub(super) fn rule(op: &str) -> Option<Rule> {
    Some(match op {
        "VarHandleOp" => |call| variable(call, Alias::Handle),
        "VariableV2" | "Variable" => |call| variable(call, Alias::Memory),
        "ReadVariableOp" => |call| call.read(0),
        "VarIsInitializedOp" | "IsVariableInitialized" => |call| {
            let variable = call.variable(0)?;
            call.apply(Op::IsSet, &[variable])
        },
        "AssignVariableOp" | "Assign" => |call| {
            let value = call.x(1)?;
            call.assign(0, value)
        },
        "AssignAddVariableOp" | "AssignAdd" => |call| {
            let change = call.x(1)?;
            call.update(Function::Add, change)
        },
        "AssignSubVariableOp" | "AssignSub" => |call| {
            let change = call.x(1)?;
            call.update(Function::Sub, change)
        },
        "Identity" => identity,
        "StopGradient" | "PreventGradient" => |call| {
            let x = call.x(0)?;
            call.apply(Op::StopGradient, &[x])
        },
        "Snapshot" | "DeepCopy" | "GuaranteeConst" => |call| call.x(0),
        "IdentityN" => |call| {
            let values = call.all()?;
            call.outputs(values)
        },
        "NoOp" => |call| call.apply(Op::Group, &[]),
        _ => return None,
    })
}

impl Call<'_, '_, '_> {
    /// The variable that an input stands for.
    pub(super) fn variable(&mut self, position: usize) -> Built {
        let input = self.input(position)?;
        match input.alias {
            Some(Alias::Handle(id) | Alias::Memory(id) | Alias::Assigned(id)) => Ok(id),
            _ if !self.importer.depth.is_outermost() => Err(RuleError::new(
                "a function may read a variable, and do nothing else with it",
            )),
            Some(Alias::Key(_)) | None => Err(RuleError::new(format!(
                "it needs a variable, and {} is not one",
                self.operand(input.node)
            ))),
        }
    }

    /// The value of the variable in an input. A function is given that in place of the handle.
    pub(super) fn read(&mut self, position: usize) -> Built {
        if !self.importer.depth.is_outermost() {
            return self.x(position);
        }
        let variable = self.variable(position)?;
        self.apply(Op::Read, &[variable])
    }

    /// `value` under the shape of the variable in an input.
    pub(super) fn fitted(&mut self, position: usize, value: NodeId) -> Built {
        let variable = self.variable(position)?;
        self.ensure(value, self.shape(variable))
    }

    pub(super) fn assign(&mut self, position: usize, value: NodeId) -> Built {
        let (variable, value) = (self.variable(position)?, self.fitted(position, value)?);
        self.alias = Some(Alias::Assigned(variable));
        self.apply(Op::Assign, &[variable, value])
    }

    /// Combines the variable in the first input with `change`.
    pub(super) fn update(&mut self, function: Function, change: NodeId) -> Built {
        let operands = [self.read(0)?, self.fitted(0, change)?];
        let value = self.map(function, &operands)?;
        self.assign(0, value)
    }
}

/// Nodes with one shared name are one variable.
fn variable(call: &mut Call<'_, '_, '_>, alias: fn(NodeId) -> Alias) -> Built {
    let def = call.def;
    let sizes = stated(def.get("shape")?).and_then(|sizes| sizes.into_iter().collect());
    let sizes: Vec<i64> =
        sizes.ok_or_else(|| RuleError::new("a variable's shape must be fixed"))?;
    let dtype: DType = def.get("dtype")?;
    let ty = Type::new(dtype, sizes.into_iter().map(Extent::from_i64).collect());

    let key: [&str; 2] = [def.or_default("container")?, def.or_default("shared_name")?];
    let Some(&variable) = call.importer.shared.get(&key) else {
        let variable = call.apply(Op::Variable(ty), &[])?;
        if !["", ANONYMOUS].contains(&key[1]) {
            call.importer.shared.insert(key, variable);
        }
        call.alias = Some(alias(variable));
        return Ok(variable);
    };
    let first = call.operand(variable);
    if *first.ty != ty {
        let message = format!(
            "it is {ty}, but shares its name with {first}, and {}",
            first.typed()
        );
        return Err(RuleError::new(message));
    }
    call.alias = Some(alias(variable));
    match alias(variable) {
        Alias::Handle(_) => call.apply(Op::Group, &[]),
        _ => Ok(variable),
    }
}

fn identity(call: &mut Call<'_, '_, '_>) -> Built {
    let input = call.input(0)?;
    // TensorFlow uses a `VariableV2` through the `read` that it makes for it, which copies nothing.
    let is_read = call.def.name.ends_with("/read") && !call.has_control_inputs();
    match input.alias {
        Some(Alias::Handle(_)) => {
            call.alias = input.alias;
            return call.apply(Op::Group, &[]);
        }
        Some(Alias::Memory(_)) if is_read => call.alias = input.alias,
        _ => {}
    }
    call.x(0)
}

//! The rules of the ops with several results: the operands fit the body, what a loop carries keeps
//! its type, and the sides of a branch agree.

use super::state::same_type;
use crate::condition::Conditions;
use crate::element::DType;
use crate::error::{Operand, RuleError};
use crate::limits::check_loop_depth;
use crate::op::{Body, Callee, Derivative, Extern, NodeId, Trips};
use crate::text::count;
use crate::types::Type;

type Checked = Result<(), RuleError>;

pub(super) fn call(
    callee: &Callee,
    operands: &[Operand<'_>],
    conditions: &mut Conditions,
) -> Checked {
    let (name, body) = (&callee.name, &*callee.body);
    let parameters: Vec<&Type> = inputs(body).collect();
    takes(&format!("`{name}`"), &parameters, operands, conditions)?;
    let Derivative::Custom(rule) = &callee.derivative else {
        return Ok(());
    };
    let given = body.rule_inputs();
    let given: Vec<_> = given.iter().map(|ty| Operand { name, ty }).collect();
    let what = format!("the gradient of `{name}`");
    takes(&what, &Vec::from_iter(inputs(rule)), &given, conditions)?;
    let wanted: Vec<&Type> = inputs(body).filter(|ty| ty.is_continuous()).collect();
    gives(&what, &wanted, rule, conditions)
}

pub(super) fn repeat(
    body: &Body,
    trips: &Trips,
    operands: &[Operand<'_>],
    conditions: &mut Conditions,
) -> Checked {
    check_loop_depth(body.loop_depth + 1)?;
    let counter = Type::new(DType::I64, Vec::new());
    let carried = body.results().len();
    if body.inputs() <= carried || *body.ty(NodeId(0)) != counter {
        return Err(RuleError::new(
            "a loop needs a counter, and an input and a result for each value that it carries",
        ));
    }
    let parameters: Vec<&Type> = inputs(body).skip(1).collect();
    takes("the loop", &parameters, operands, conditions)?;
    if *trips == Trips::While {
        let test = operands[..carried].first();
        check_test(
            "while",
            *test.ok_or_else(|| RuleError::new("a `while` must carry its test"))?,
        )?;
    }
    for (first, &next) in operands.iter().zip(body.results()) {
        check_carried(*first, operand(body, next), conditions)?;
    }
    Ok(())
}

pub(super) fn branch(
    [then, otherwise]: [&Body; 2],
    test: Operand<'_>,
    operands: &[Operand<'_>],
    conditions: &mut Conditions,
) -> Checked {
    check_test("if", test)?;
    for side in [then, otherwise] {
        takes(
            "the branch",
            &Vec::from_iter(inputs(side)),
            operands,
            conditions,
        )?;
    }
    let wanted: Vec<&Type> = then.results().iter().map(|&id| then.ty(id)).collect();
    gives(
        "the `else` side, like the other,",
        &wanted,
        otherwise,
        conditions,
    )
}

pub(super) fn external(
    external: &Extern,
    operands: &[Operand<'_>],
    conditions: &mut Conditions,
) -> Checked {
    let parameters = Vec::from_iter(&external.parameters);
    takes(
        &format!("`{}`", external.name),
        &parameters,
        operands,
        conditions,
    )?;
    (external.results.iter()).try_for_each(|ty| crate::checks::check_shape(&ty.shape))
}

/// Refuses a test of the statement `keyword` that is not one truth value.
pub fn check_test(keyword: &str, test: Operand<'_>) -> Checked {
    if *test.ty == Type::new(DType::Bool, Vec::new()) {
        return Ok(());
    }
    let message = format!(
        "the test of `{keyword}` must be bool[], but {}",
        test.typed()
    );
    let error = RuleError::new(message).at(0);
    Err(match test.ty.elem == DType::Bool.into() {
        true => error.help("reduce it with `any` or `all`"),
        false => error,
    })
}

fn inputs(body: &Body) -> impl Iterator<Item = &Type> {
    (0..body.inputs()).map(|position| body.ty(NodeId(position)))
}

fn operand(body: &Body, id: NodeId) -> Operand<'_> {
    let (name, node) = &body.nodes()[id.0];
    Operand { name, ty: &node.ty }
}

fn takes(
    what: &str,
    parameters: &[&Type],
    operands: &[Operand<'_>],
    conditions: &mut Conditions,
) -> Checked {
    if parameters.len() != operands.len() {
        let takes = count(parameters.len(), "operand", "operands");
        let message = format!("{what} takes {takes}, and not {}", operands.len());
        return Err(RuleError::new(message));
    }
    for (position, (wanted, given)) in parameters.iter().zip(operands).enumerate() {
        same_type(wanted, given.ty, conditions, &|| {
            RuleError::new(format!("{what} takes {wanted}, but {}", given.typed())).at(position)
        })?;
    }
    Ok(())
}

fn gives(what: &str, wanted: &[&Type], body: &Body, conditions: &mut Conditions) -> Checked {
    if wanted.len() != body.results().len() {
        let values = count(wanted.len(), "value", "values");
        let message = format!(
            "{what} must give {values}, and not {}",
            body.results().len()
        );
        return Err(RuleError::new(message));
    }
    for (wanted, &result) in wanted.iter().zip(body.results()) {
        let found = operand(body, result);
        same_type(wanted, found.ty, conditions, &|| {
            RuleError::new(format!("{what} must give {wanted}, but {}", found.typed()))
        })?;
    }
    Ok(())
}

/// Refuses a `next` value for `carried` that has another type. An error is at operand 1.
pub fn check_carried(
    carried: Operand<'_>,
    next: Operand<'_>,
    conditions: &mut Conditions,
) -> Result<(), RuleError> {
    let mistake = || {
        let message = format!("{carried} is {}, and cannot become {}", carried.ty, next.ty);
        RuleError::new(message).note(next.typed()).at(1)
    };
    same_type(carried.ty, next.ty, conditions, &mistake).map(drop)
}

//! Each imported elementwise op has TensorFlow's value and slopes at 0, and at tiny, huge and tied
//! arguments. `scripts/elementwise.py` records them.

use std::fs;

use eingraph::{AnyTensor, DType, Graph, ImportOptions, Result, Session, c64, feeds};
use ndarray::{Array1, array};
use serde_json::Value;

use crate::columns::run;
use crate::proto::{FLOAT, GraphDef, integers, node, placeholder};
use crate::{export, import, path};

/// The gradient of a complex result. That of a real one is 1.
const SEED: c64 = c64::new(1.0, 2.0);

/// Imports one op, and gives its result.
fn apply(op: &str, operands: &[AnyTensor]) -> Result<AnyTensor> {
    let names = &["a", "b", "c"][..operands.len()];
    let code = match operands[0].dtype() {
        DType::F32 => FLOAT,
        DType::F64 => 2,
        DType::I32 => 3,
        DType::C32 => 8,
        _ => 18,
    };
    let (mut nodes, mut options) = (vec![node("y", op, names)], ImportOptions::default());
    for (&name, x) in names.iter().zip(operands) {
        nodes.push(placeholder(name, code, &vec![-1; x.rank()]));
        options = options.input_map(name, x);
    }
    let graph = operands[0].graph();
    let bytes = GraphDef::of(nodes).bytes();
    let returned = graph.import_graph_def(&bytes, &options.return_elements(["y"]))?;
    graph.tensor(returned[0].name())
}

fn slope(y: &AnyTensor, x: &AnyTensor) -> Result<AnyTensor> {
    let weighted = match y.dtype() {
        DType::C32 | DType::C64 => (y * y.graph().constant(SEED.conj())?.cast(y.dtype())?)?.re()?,
        _ => y.clone(),
    };
    weighted.sum(&[0])?.grad(x)
}

/// `len` numbers, which are complex if the text has two words for each.
fn numbers(text: &Value, len: usize) -> Option<Array1<c64>> {
    let words = text.as_str()?.split(' ');
    let parts = Vec::from_iter(words.map(|word| word.parse::<f64>().unwrap()));
    let number = |z: &[f64]| c64::new(z[0], z.get(1).copied().unwrap_or(0.0));
    Some(parts.chunks(parts.len() / len).map(number).collect())
}

/// An infinite or undefined complex number has no one spelling.
fn agree(ours: c64, theirs: c64, dtype: DType) -> bool {
    let (tolerance, least, theirs) = match dtype {
        DType::F32 | DType::C32 => {
            let rounded = c64::new((theirs.re as f32).into(), (theirs.im as f32).into());
            (2e-5, f32::MIN_POSITIVE.into(), rounded)
        }
        DType::I32 => (0.0, 0.0, theirs),
        _ => (1e-12, f64::MIN_POSITIVE, theirs),
    };
    match dtype {
        _ if theirs.is_finite() => (ours - theirs).norm() <= tolerance * theirs.norm() + least,
        DType::C32 | DType::C64 => !ours.is_finite(),
        _ => ours == theirs || ours.is_nan() && theirs.is_nan(),
    }
}

/// `TENSORFLOW_ELEMENTWISE` may name a fresh record to use in place of the stored one.
#[test]
fn each_op_has_the_value_and_the_slopes_of_tensorflow() -> Result<()> {
    let file = std::env::var_os("TENSORFLOW_ELEMENTWISE")
        .map_or_else(|| path("data/graphdef_elementwise.jsonl"), Into::into);
    let (text, mut wrong) = (fs::read_to_string(file).unwrap(), Vec::new());
    assert!(text.lines().count() > 100);
    for line in text.lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let (op, operands) = (
            case["op"].as_str().unwrap(),
            case["operands"].as_array().unwrap(),
        );
        let (dtypes, parts): (&[DType], _) = match case["dtype"].as_str().unwrap() {
            "float64" => (&[DType::F32, DType::F64], 1),
            "complex128" => (&[DType::C32, DType::C64], 2),
            _ => (&[DType::I32], 1),
        };
        let len = operands[0].as_str().unwrap().split(' ').count() / parts;
        let columns = Vec::from_iter(operands.iter().filter_map(|x| numbers(x, len)));
        let mut expected = vec![(None, numbers(&case["value"], len).unwrap())];
        for operand in 0..columns.len() {
            expected.extend(numbers(&case["slopes"][operand], len).map(|x| (Some(operand), x)));
        }
        for &dtype in dtypes {
            let found = run(dtype, &columns, |x| {
                let y = apply(op, x)?;
                let result = |by: Option<usize>| by.map_or(Ok(y.clone()), |by| slope(&y, &x[by]));
                expected.iter().map(|(by, _)| result(*by)).collect()
            })?;
            for ((by, expected), found) in expected.iter().zip(found) {
                let what = by.map_or("value".into(), |by| format!("slope {by}"));
                for n in (0..len).filter(|&n| !agree(found[n], expected[n], dtype)) {
                    let at = Vec::from_iter(columns.iter().map(|x| format!("{:.2e}", x[n])));
                    let (at, ours, theirs) = (at.join(", "), found[n], expected[n]);
                    wrong.push(format!(
                        "{op} {dtype} {what} at {at}: {ours:.7e}, not {theirs:.7e}"
                    ));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
    Ok(())
}

/// Checks the derivative of this order in `f32`, by the last operand.
#[track_caller]
fn check(op: &str, operands: &[f64], order: usize, expected: f64) {
    let columns = Vec::from_iter(operands.iter().map(|&x| array![c64::from(x)]));
    let found = run(DType::F32, &columns, |x| {
        let by = &x[x.len() - 1];
        Ok(vec![
            (0..order).try_fold(apply(op, x)?, |y, _| slope(&y, by))?,
        ])
    });
    let found = found.unwrap()[0][0];
    assert!(agree(found, expected.into(), DType::F32), "{op}: {found}");
}

#[test]
fn values_and_slopes_neither_cancel_nor_overflow() {
    check("Softplus", &[20.0], 1, 1.0);
    check("Softplus", &[-20.0], 1, 2.061_153_6e-9);
    check("Softplus", &[0.0], 2, 0.25);
    check("Elu", &[20.0], 1, 1.0);
    check("Elu", &[1e30], 2, 0.0);
    check("Selu", &[20.0], 1, 1.050_701);
    check("Expm1", &[20.0], 1, 4.851_652e8);
    check("Sinh", &[20.0], 1, 2.425_826e8);
    for x in [0.0, 1e-12] {
        for op in ["Log1p", "Atanh", "Asinh"] {
            check(op, &[x], 1, 1.0);
        }
        check("Xlog1py", &[3.0, x], 1, 3.0);
    }
    check("Asinh", &[1e22], 1, 1e-22);
    check("Erfc", &[4.0], 0, 1.541_725_8e-8);
    check("Sinh", &[89.0], 0, 2.244_806_4e38);
    check("Cosh", &[89.0], 0, 2.244_806_4e38);
}

/// As `tf.nn.sigmoid_cross_entropy_with_logits` writes it, for a label of 0.
#[test]
fn a_logistic_loss_has_its_curvature_at_zero() -> Result<()> {
    let def = GraphDef::of([
        placeholder("x", FLOAT, &[1]),
        node("zeros", "ZerosLike", &["x"]),
        node("is_right", "GreaterEqual", &["x", "zeros"]),
        node("relu", "Select", &["is_right", "x", "zeros"]),
        node("negative", "Neg", &["x"]),
        node("left", "Select", &["is_right", "negative", "x"]),
        node("exp", "Exp", &["left"]),
        node("excess", "Log1p", &["exp"]),
        node("y", "AddV2", &["relu", "excess"]),
    ]);
    let graph = import(&def.bytes())?;
    let x = graph.tensor("x")?;
    let first = slope(&graph.tensor("y")?, &x)?;
    let found = Session::new(&graph).run(&[slope(&first, &x)?, first], feeds![x => &[0.0_f32]])?;
    assert_eq!(found, [array![0.25_f32].into(), array![0.5_f32].into()]);
    Ok(())
}

#[test]
fn what_an_op_guards_against_has_no_slope() {
    for order in 0..3 {
        check("DivNoNan", &[3.0, 0.0], order, 0.0);
        for op in ["Xlogy", "Xdivy"] {
            check(op, &[0.0, 0.0], order, 0.0);
        }
        check("Xlog1py", &[0.0, -1.0], order, 0.0);
        check("Sign", &[0.0], order, 0.0);
        check("Relu6", &[0.0], order, 0.0);
    }
    check("SqrtGrad", &[0.0, 0.0], 0, 0.0);
    check("RsqrtGrad", &[f64::INFINITY, 0.0], 0, 0.0);
    check("ReciprocalGrad", &[f64::INFINITY, 0.0], 0, 0.0);
}

#[test]
fn complex_tanh_grad_does_not_conjugate() -> Result<()> {
    let columns = [array![c64::new(0.3, 0.4)], array![c64::ONE]];
    let found = run(DType::C64, &columns, |x| Ok(vec![apply("TanhGrad", x)?]))?[0][0];
    assert!(agree(found, c64::new(1.07, -0.24), DType::C64), "{found}");
    Ok(())
}

#[test]
fn a_tie_keeps_the_slopes_of_whoever_wrote_the_graph() -> Result<()> {
    for (op, own) in [("Maximum", true), ("Minimum", false)] {
        let graph = Graph::new();
        let x = [
            graph.input("x", DType::F32, [1])?,
            graph.input("y", DType::F32, [1])?,
        ];
        apply(op, &x)?.named("theirs")?;
        if own {
            x[0].maximum(&x[1])
        } else {
            x[0].minimum(&x[1])
        }?
        .named("ours")?;
        for graph in [import(&export(&graph))?, graph] {
            for (name, expected) in [("theirs", [1.0, 0.0]), ("ours", [0.5, 0.5])] {
                let loss = graph.tensor(name)?.sum(&[0])?;
                let slopes = loss.grads(&[graph.tensor("x")?, graph.tensor("y")?])?;
                let feeds = feeds!["x" => &[2.0_f32], "y" => &[2.0_f32]];
                let expected = expected.map(|slope: f32| array![slope].into());
                assert_eq!(Session::new(&graph).run(&slopes, feeds)?, expected, "{op}");
            }
        }
    }
    Ok(())
}

#[test]
fn floored_division_may_give_a_shape() -> Result<()> {
    for (op, dividend, divisor) in [("FloorDiv", [-3, -4], -2), ("FloorMod", [-2, 5], 3)] {
        let def = GraphDef::of([
            placeholder("x", FLOAT, &[1]),
            integers("dividend", &[1, 2], &dividend),
            integers("divisor", &[], &[divisor]),
            node("widths", op, &["dividend", "divisor"]),
            node("y", "Pad", &["x", "widths"]),
        ]);
        let found = Session::new(&import(&def.bytes())?).run("y", feeds!["x" => &[7.0_f32]])?;
        assert_eq!(found, array![0.0_f32, 7.0, 0.0, 0.0].into(), "{op}");
    }
    Ok(())
}

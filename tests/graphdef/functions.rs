//! Files whose functions share, nest or call themselves, and descriptions that point astray.

use std::time::Duration;

use eingraph::{AnyTensor, DType, Graph, Result, RunOptions, Session, feeds};
use ndarray::arr0;

use crate::bad_files::try_import;
use crate::control::{branches, calls, externs};
use crate::proto::{
    BOOL, FLOAT, Function, GraphDef, INT32, Library, Node, Signature, integers, node, placeholder,
};
use crate::{assert_fails, export, import};

fn named(name: &str) -> Signature {
    let name = name.into();
    Signature {
        name,
        ..Signature::default()
    }
}

/// A function of `x` and `test`, whose result is its last node.
fn function(name: &str, nodes: Vec<Node>) -> Function {
    // The field `name` of an argument.
    let argument = |name: &str| [&[10, name.len() as u8], name.as_bytes()].concat();
    let last = format!("{}:output:0", nodes.last().unwrap().name);
    Function {
        signature: Signature {
            inputs: ["x", "test"].map(argument).into(),
            outputs: vec![argument("y")],
            ..named(name)
        },
        nodes,
        returned: [("y".into(), last)].into(),
    }
}

fn call(name: &str, function: &str, x: &str) -> Node {
    let mut call = node(name, "PartitionedCall", &[x, "test"]);
    call.attr("f").function = Some(named(function));
    call
}

fn branch(name: &str, then: &str, otherwise: &str) -> Node {
    let mut branch = node(name, "StatelessIf", &["test", "x", "test"]);
    branch.attr("then_branch").function = Some(named(then));
    branch.attr("else_branch").function = Some(named(otherwise));
    branch
}

/// `y` is `f0` of `x`. Each function has the nodes that `level` makes from the name of the next,
/// and the last, which is also called `negate`, negates.
fn levels(depth: usize, level: impl Fn(&str) -> Vec<Node>) -> GraphDef {
    let mut def = GraphDef::of([
        placeholder("x", FLOAT, &[]),
        placeholder("test", BOOL, &[]),
        call("y", "f0", "x"),
    ]);
    let inner = (1..depth).map(|n| function(&format!("f{}", n - 1), level(&format!("f{n}"))));
    let last = [&format!("f{}", depth - 1), "negate"]
        .map(|name| function(name, vec![node("y", "Neg", &["x"])]));
    let functions = inner.chain(last).collect();
    def.library = Some(Library { functions });
    def
}

#[track_caller]
fn check_y(graph: &Graph, expected: f32) {
    let y = Session::new(graph).run("y", feeds!["x" => 1.0_f32, "test" => true]);
    assert_eq!(y.unwrap(), arr0(expected).into());
}

fn twice(next: &str) -> Vec<Node> {
    vec![call("a", next, "x"), call("b", next, "a:output:0")]
}

#[test]
fn a_function_is_stored_once_however_often_it_is_called() -> Result<()> {
    check_y(&import(&export(&import(&levels(5, twice).bytes())?))?, 1.0);

    let graph = import(&levels(60, twice).bytes())?;
    let bytes = export(&graph);
    assert_eq!(GraphDef::parse(&bytes).functions().len(), 60);
    let copy = import(&bytes)?;
    assert!(export(&copy) == bytes);
    // It would take 2^59 steps.
    let options = RunOptions::default().timeout(Duration::from_millis(200));
    let feeds = feeds!["x" => 1.0_f32, "test" => true];
    assert!(Session::new(&copy).run_with("y", feeds, &options).is_err());
    Ok(())
}

#[test]
fn branches_that_double_are_refused() {
    let def = levels(60, |next| vec![branch("a", next, next)]);
    assert_fails(
        try_import(&def.bytes()),
        "far more than its size accounts for",
    );
}

#[test]
fn calls_and_branches_nest_up_to_a_bound() -> Result<()> {
    let levels_of: [fn(&str) -> Vec<Node>; 2] = [
        |next| vec![call("a", next, "x")],
        |next| vec![branch("a", next, "negate")],
    ];
    for level in levels_of {
        let graph = import(&levels(64, level).bytes())?;
        check_y(&import(&export(&graph))?, -1.0);
        let error = try_import(&levels(5000, level).bytes())
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("nested more than 64 deep") && error.len() < 400,
            "{error}"
        );
    }
    Ok(())
}

#[test]
fn our_own_bodies_nest_as_deep_as_the_builder_lets_them() -> Result<()> {
    fn inside(depth: usize, x: &AnyTensor, test: &AnyTensor) -> Result<Vec<AnyTensor>> {
        let graph = x.graph();
        match depth {
            0 => Ok(vec![(-x)?]),
            _ if !depth.is_multiple_of(4) => {
                graph.recompute(&[x], |x| inside(depth - 1, &x[0], test))
            }
            _ => graph.cond(test, || inside(depth - 1, x, test), || Ok(vec![x.clone()])),
        }
    }
    let graph = Graph::new();
    let x = graph.input("x", DType::F32, ())?;
    inside(128, &x, &graph.input("test", DType::Bool, ())?)?[0].named("y")?;
    let bytes = export(&graph);
    assert!(export(&import(&bytes)?) == bytes);
    Ok(())
}

#[test]
fn a_recursive_function_is_refused() -> Result<()> {
    let def = levels(3, |_| vec![call("a", "f1", "x")]);
    assert_fails(try_import(&def.bytes()), "the function `f1` is recursive");
    let def = levels(3, |_| vec![branch("a", "f0", "f0")]);
    assert_fails(try_import(&def.bytes()), "functions are recursive");

    for key in ["_eingraph_body", "_eingraph_second_body"] {
        for (_, case) in [calls()?, branches()?] {
            let mut def = GraphDef::parse(&case.graph_def);
            for function in def.functions() {
                for attr in function
                    .nodes
                    .iter_mut()
                    .filter_map(|x| x.attrs.get_mut(key))
                {
                    attr.text = Some(function.signature.name.clone());
                }
            }
            assert_fails(try_import(&def.bytes()), "functions are recursive");
        }
    }
    Ok(())
}

#[test]
fn a_function_must_fit_its_node() {
    let mut def = levels(1, |_| Vec::new());
    def.node("y").inputs.pop();
    assert_fails(try_import(&def.bytes()), "`f0` does not fit its inputs");

    let mut def = levels(2, |next| vec![branch("a", next, "negate")]);
    def.functions()[1].nodes = vec![integers("y", &[], &[1])];
    assert_fails(try_import(&def.bytes()), "must give i32[]");
    def.functions()[1].nodes = vec![node("y", "AssignVariableOp", &["x", "x"])];
    assert_fails(
        try_import(&def.bytes()),
        "a function may read a variable, and do nothing else",
    );

    let mut def = GraphDef::of([placeholder("i", INT32, &[]), node("y", "Case", &["i"])]);
    def.node("y").attr("branches").list.get_or_insert_default();
    assert_fails(try_import(&def.bytes()), "it has no branches");
}

fn set_texts(node: &mut Node, key: &str, texts: &[&str]) {
    node.attr(key).list.get_or_insert_default().texts = texts.iter().map(|&x| x.into()).collect();
}

fn first_of<'a>(def: &'a mut GraphDef, kind: &str) -> &'a mut Node {
    let is_it = |node: &&mut Node| {
        let op = node.attrs.get("_eingraph_op");
        op.is_some_and(|op| op.text.as_deref() == Some(kind))
    };
    def.all_nodes().find(is_it).unwrap()
}

#[test]
fn a_description_that_points_astray_is_refused() -> Result<()> {
    let (inputs, arguments) = ("_eingraph_inputs", "_eingraph_arguments");
    let [branches, calls, externs] = [branches()?, calls()?, externs()?].map(|(_, case)| case);
    for (case, kind, key, texts, expected) in [
        (
            &branches,
            "result",
            inputs,
            &["x"][..],
            "`x` has no result 0",
        ),
        (
            &branches,
            "result",
            arguments,
            &["1"],
            "has no result 1 of type f64[]",
        ),
        (&branches, "result", arguments, &["99"], "has no result 99"),
        (&branches, "result", inputs, &[], "cannot take 0 operands"),
        (
            &branches,
            "branch",
            inputs,
            &["x"],
            "the test of `if` must be bool[]",
        ),
        (&calls, "call", inputs, &[], "takes 1 operand"),
        (
            &calls,
            "call",
            arguments,
            &["f", "custom"],
            "lacks the attribute `_eingraph_second_body`",
        ),
        (&calls, "call", arguments, &["f", "other"], "malformed"),
        (
            &externs,
            "extern",
            arguments,
            &["sort", "3", "f64"],
            "malformed",
        ),
        (
            &externs,
            "extern",
            arguments,
            &["sort", "1", "f64,d0", "f64,-1"],
            "malformed",
        ),
    ] {
        let mut def = GraphDef::parse(&case.graph_def);
        set_texts(first_of(&mut def, kind), key, texts);
        assert_fails(try_import(&def.bytes()), expected);
    }
    Ok(())
}

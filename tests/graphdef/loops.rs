//! Graphs with loops, and files whose functions are pruned, edited or hostile.

use eingraph::{AnyTensor, DType, ExportOptions, Extent, Graph, Result, Session, feeds};
use ndarray::arr0;

use crate::bad_files::try_import;
use crate::case::{Case, Match};
use crate::primitives::{data, record, run};
use crate::proto::GraphDef;
use crate::{assert_fails, export, import, unprefixed};

pub fn loops() -> Result<(Graph, Case)> {
    let graph = Graph::new();
    let [b, t] = ["B", "T"].map(Extent::dimension);
    let x = graph.input("x", DType::F64, (&b, &t))?;
    let (zero, h) = (graph.constant(0.0)?, x.sum(&[1])?.named("größe")?);

    // A scan, which keeps each step's value.
    let mut shown = graph.repeat(&t, &[&h, &x], |step, carried| {
        let h = (&carried[0] + x.gather(step, 1)?)?
            .tanh()?
            .named("a name")?;
        x.gather(step, 0)?.named("unused")?;
        Ok(vec![h.clone(), carried[1].scatter(step, 1, h)?])
    })?;
    // Only the graph around them shows the dimensions of these, and the outer count may be negative.
    shown.extend(graph.repeat(&t - 2, &[&zero], |outer, carried| {
        let inner = graph.repeat(&b, &[&carried[0], &zero], |inner, carried| {
            let noise = ((outer * 10)? + inner)?
                .uniform(DType::F64, [&t])?
                .sum(&[0])?;
            Ok(vec![(&carried[1] + noise)?, carried[0].clone()])
        })?;
        Ok(vec![(&inner[0] - (&inner[1] * 0.5)?)?])
    })?);
    // These give back a value from outside, their counter, and one value twice.
    let starts = [&zero, &graph.constant(-1_i64)?, &h, &h];
    shown.extend(graph.repeat(3, &starts, |step, carried| {
        let wide = carried[2].reshape([vec![b.clone()], vec![1.into(); 6]].concat())?;
        let joined = AnyTensor::concat(&[&x.transpose(&[1, 0])?, &h.reshape((1, &b))?], 0)?;
        let last = joined.slice(0, &t, 1, 1)?.softmax(1)?;
        let next =
            (wide.less(&wide.sin()?)?.select(&wide, 2.0)?.reshape([&b])? + last.sum(&[0])?)?;
        Ok(vec![x.sum(&[0, 1])?, step.clone(), next.clone(), next])
    })?);
    let runs = [[2, 4], [3, 1], [1, 0]].map(|shape| run(&[("x", data("float64", &shape))], &shown));
    record("loops", graph, runs.into())
}

/// A loop in an initialiser that reads a variable, and one that comes after an assign.
pub fn with_state() -> Result<(Graph, Case)> {
    let graph = Graph::new();
    let x = graph.input("x", DType::F64, [Extent::dimension("B")])?;
    let base = graph.variable("base", &graph.constant(2.0)?)?;
    let powers = || {
        graph.repeat(3, &[&base, &base], |_, x| {
            Ok(vec![(&x[0] * &base)?, (&x[1] + &x[0])?])
        })
    };
    let total = graph.variable("total", &powers()?[1])?;
    let update = base.assign(x.sum(&[0])?)?;
    let mut shown = graph.control_dependencies(&update, powers)?;
    shown.push((&total + 0.0)?);
    let runs = [2, 3].map(|len| run(&[("x", data("float64", &[len]))], &shown));
    record("loops_with_state", graph, runs.into())
}

/// Each `StatelessWhile` of the graph is one loop to the planner too.
fn count_loops(graph: &Graph) -> usize {
    let nodes = GraphDef::parse(&export(graph)).nodes;
    nodes.iter().filter(|x| x.op == "StatelessWhile").count()
}

#[test]
fn a_graph_may_be_cut_into_pieces_between_the_results_of_a_loop() -> Result<()> {
    let (graph, case) = loops()?;
    assert_eq!(count_loops(&graph), 3);
    for version in 1..graph.version() {
        let second = graph.as_graph_def(&ExportOptions::default().from_version(version))?;
        let (mut first, rest) = (GraphDef::parse(&case.graph_def), GraphDef::parse(&second));
        first.nodes.truncate(first.nodes.len() - rest.nodes.len());
        let in_turn = import(&first.bytes())?;
        in_turn.import_graph_def(&second, &unprefixed())?;
        for copy in [in_turn, import(&[first.bytes(), second].concat())?] {
            assert!(export(&copy) == case.graph_def, "from version {version}");
        }
    }
    Ok(())
}

#[test]
fn one_result_of_a_loop_imports_alone() -> Result<()> {
    let (graph, mut case) = loops()?;
    (case.runs.iter_mut()).for_each(|run| run.fetches = vec![run.fetches[1].clone()]);
    let bytes = graph.as_graph_def(&ExportOptions::default().add_shapes(true))?;
    let (copy, name) = (Graph::new(), &case.runs[0].fetches[0].0);
    copy.import_graph_def(&bytes, &unprefixed().needed_by([name]))?;
    assert_eq!(count_loops(&copy), 1);
    case.check(&Session::new(&copy), Match::Bits);
    Ok(())
}

#[test]
fn each_import_of_a_loop_has_its_own_dimensions() -> Result<()> {
    let (graph, case) = (Graph::new(), loops()?.1);
    let fixed = graph.constant(&case.runs[0].feeds[0].1)?;
    let options = unprefixed().prefix("fixed").input_map("x", &fixed);
    graph.import_graph_def(&case.graph_def, &options)?;
    graph.import_graph_def(&case.graph_def, &unprefixed())?;
    let session = Session::new(&graph);
    case.check(&session, Match::Bits);
    for (name, expected) in &case.runs[0].fetches {
        assert_eq!(session.run(&*format!("fixed/{name}"), feeds![])?, *expected);
    }
    Ok(())
}

/// `y` is 2 after a `depth` of loops around an addition.
fn nested(depth: usize) -> Result<Graph> {
    fn inside(depth: usize, x: &AnyTensor) -> Result<Vec<AnyTensor>> {
        match depth {
            0 => Ok(vec![(x + 1.0)?.named("sum")?]),
            _ => x.graph().repeat(1, &[x], |_, x| inside(depth - 1, &x[0])),
        }
    }
    let graph = Graph::new();
    inside(depth, &graph.constant(1.0)?)?[0].named("y")?;
    Ok(graph)
}

#[track_caller]
fn check_y(def: &GraphDef, expected: f64) {
    let y = Session::new(&import(&def.bytes()).unwrap()).run("y", feeds![]);
    assert_eq!(y.unwrap(), arr0(expected).into());
}

#[test]
fn loops_nest_up_to_a_bound() -> Result<()> {
    let mut def = GraphDef::parse(&export(&nested(32)?));
    check_y(&def, 2.0);
    def.forget_eingraph();
    check_y(&def, 2.0);
    assert_fails(nested(33), "nested 33 deep");
    Ok(())
}

#[test]
fn a_step_that_was_edited_is_read_by_its_ops() -> Result<()> {
    let mut def = GraphDef::parse(&export(&nested(2)?));
    let sum = def
        .all_nodes()
        .find(|node| node.op == "AddV2" && !node.name.contains("/."));
    sum.unwrap().op = "Sub".into();
    check_y(&def, 0.0);

    let test = def.all_nodes().find(|node| node.op == "Less");
    // Both loops have this test, and now take two steps.
    test.unwrap().op = "LessEqual".into();
    check_y(&def, -3.0);
    Ok(())
}

/// Expects the error both by our attributes and by TensorFlow's ops.
#[track_caller]
fn check_refused(mut def: GraphDef, expected: &str) {
    assert_fails(try_import(&def.bytes()), expected);
    def.forget_eingraph();
    assert_fails(try_import(&def.bytes()), expected);
}

#[test]
fn a_missing_or_recursive_function_is_refused() -> Result<()> {
    let mut def = GraphDef::parse(&export(&nested(2)?));
    let library = def.library.take();
    check_refused(def.clone(), "is not in the file");

    def.library = library;
    for function in def.functions() {
        for (key, attr) in function.nodes.iter_mut().flat_map(|node| &mut node.attrs) {
            match &**key {
                "_eingraph_body" => attr.text = Some(function.signature.name.clone()),
                "body" => attr.function.as_mut().unwrap().name = function.signature.name.clone(),
                _ => {}
            }
        }
    }
    check_refused(def, "nested more than 32 deep");
    Ok(())
}

#[test]
fn functions_that_multiply_are_refused() -> Result<()> {
    // Each level runs the next twice, under two names.
    let mut def = GraphDef::parse(&export(&nested(30)?));
    for function in def.functions() {
        let holds_body = |node: &&crate::proto::Node| node.attrs.contains_key("_eingraph_body");
        if let Some(mut twin) = function.nodes.iter().find(holds_body).cloned() {
            twin.attr("_eingraph_position").int = Some(1000);
            *twin
                .attrs
                .get_mut("_eingraph_body")
                .unwrap()
                .text
                .as_mut()
                .unwrap() += "_twin";
            function.nodes.push(twin);
        }
    }
    let mut twins = def.functions().to_vec();
    (twins.iter_mut()).for_each(|twin| twin.signature.name += "_twin");
    def.library.as_mut().unwrap().functions.extend(twins);
    assert_fails(try_import(&def.bytes()), "may hold 4194304 nodes");
    Ok(())
}

#[test]
fn a_body_goes_through_the_rules() -> Result<()> {
    let original = GraphDef::parse(&export(&nested(1)?));
    for (key, texts, expected) in [
        (
            "_eingraph_shape",
            &["2"][..],
            "the file states that it is f64[2]",
        ),
        ("_eingraph_inputs", &["0_step"], "cannot take 1 operand"),
        ("_eingraph_inputs", &["0_step", "gone"], "uses `gone`"),
    ] {
        let mut def = original.clone();
        let sum = def
            .all_nodes()
            .find(|node| node.op == "AddV2" && !node.name.contains("/."));
        let list = sum.unwrap().attr(key).list.get_or_insert_default();
        list.texts = texts.iter().map(|&text| text.into()).collect();
        assert_fails(try_import(&def.bytes()), expected);
    }
    Ok(())
}

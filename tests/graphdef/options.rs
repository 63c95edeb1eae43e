//! The options of export and import.

use eingraph::{DType, Error, ExportOptions, Extent, Graph, ImportOptions, Result, Session, feeds};
use ndarray::array;

use crate::case::Match;
use crate::primitives::CASES;
use crate::proto::{FLOAT, GraphDef, INT32, integers, node, placeholder, shape};
use crate::{assert_fails, export, import, unprefixed};

/// `y = 2 * x`, after `count` has gone up by one.
fn model() -> Result<Graph> {
    let graph = Graph::new();
    let x = graph.input("x", DType::F64, (Extent::dimension("B"), 2))?;
    let count = graph.variable("count", &graph.constant(0)?)?;
    let step = graph.group("step", count.assign((&count + 1)?)?)?;
    graph.control_dependencies(&step, || (x * 2.0)?.named("y"))?;
    Ok(graph)
}

fn since(graph: &Graph, version: usize) -> Result<Vec<u8>> {
    graph.as_graph_def(&ExportOptions::default().from_version(version))
}

#[test]
fn pieces_import_in_turn_or_joined() -> Result<()> {
    let graph = model()?;
    let (first, version) = (export(&graph), graph.version());
    let w = graph.variable("w", &graph.constant(10.0)?)?;
    (graph.tensor("y")?.sum(&[1])? + w)?.named("z")?;
    let second = since(&graph, version)?;

    let old = GraphDef::parse(&first).nodes;
    let mut new = GraphDef::parse(&second);
    assert!(
        new.nodes
            .iter()
            .all(|node| old.iter().all(|old| old.name != node.name))
    );
    assert_eq!(new.node("w/.handle").op, "VarHandleOp");
    for beyond in [graph.version(), usize::MAX] {
        assert_eq!(GraphDef::parse(&since(&graph, beyond)?).nodes, []);
    }

    let in_turn = import(&first)?;
    in_turn.import_graph_def(&second, &unprefixed())?;
    for copy in [in_turn, import(&[first, second.clone()].concat())?] {
        assert_eq!(copy.to_string(), graph.to_string());
        let z = Session::new(&copy).run("z", feeds!["x" => &[[1.0, 2.0]]])?;
        assert_eq!(z, array![16.0].into());
    }
    assert_fails(import(&second), "`y` is in an earlier piece");
    Ok(())
}

#[test]
fn add_shapes_marks_each_node_that_has_an_output() -> Result<()> {
    let graph = model()?;
    let options = ExportOptions::default().add_shapes(true);
    let mut def = GraphDef::parse(&graph.as_graph_def(&options)?);
    let shapes = def.node("y").attrs["_output_shapes"]
        .list
        .clone()
        .unwrap()
        .shapes;
    assert_eq!(shapes, [shape(&[-1, 2])]);
    for node in &def.nodes {
        let has_output = !["NoOp", "AssignVariableOp"].contains(&&*node.op);
        assert_eq!(
            node.attrs.contains_key("_output_shapes"),
            has_output,
            "{}",
            node.name
        );
    }
    let plain = GraphDef::parse(&export(&graph));
    assert!(
        plain
            .nodes
            .iter()
            .all(|node| !node.attrs.contains_key("_output_shapes"))
    );
    assert_eq!(import(&def.bytes())?.to_string(), graph.to_string());
    Ok(())
}

#[test]
fn nodes_may_come_in_any_order() -> Result<()> {
    for (graph, case) in CASES
        .iter()
        .filter(|(_, case)| !case.name.starts_with("imported"))
    {
        let mut def = GraphDef::parse(&case.graph_def);
        def.nodes.reverse();
        let copy = import(&def.bytes())?;
        assert_eq!(copy.to_string(), graph.to_string());
        case.check(&Session::new(&copy), Match::Bits);
    }
    let def = GraphDef::of([node("a", "Neg", &["A"]), placeholder("A", FLOAT, &[])]);
    assert_eq!(
        import(&def.bytes())?.to_string(),
        "A: f32[] = input\na: f32[] = neg(A)\n"
    );
    Ok(())
}

#[test]
fn each_import_has_its_own_names_variables_and_dimensions() -> Result<()> {
    let (graph, bytes) = (Graph::new(), export(&model()?));
    let y = |options: ImportOptions| -> Result<String> {
        Ok(
            graph.import_graph_def(&bytes, &options.return_elements(["y"]))?[0]
                .name()
                .into(),
        )
    };
    assert_eq!(y(ImportOptions::default())?, "import/y");
    assert_eq!(y(ImportOptions::default())?, "import_1/y");
    assert_eq!(y(unprefixed())?, "y");
    assert_eq!(y(unprefixed())?, "y_1");
    assert_eq!(
        graph.name_scope("outer", || y(unprefixed().prefix("net")))?,
        "outer/net/y"
    );

    let session = Session::new(&graph);
    let feeds = feeds!["x" => &[[1.0, 2.0]], "import/x" => &[[0.0; 2]; 3]];
    assert_eq!(
        session.run(["y", "import/y"], feeds)?[0],
        array![[2.0, 4.0]].into()
    );
    let counts = session.get(["count", "import/count", "import_1/count"])?;
    assert_eq!(counts, [1, 1, 0].map(|count| ndarray::arr0(count).into()));
    Ok(())
}

#[test]
fn the_input_map_rewires_consumers() -> Result<()> {
    let (graph, bytes) = (Graph::new(), export(&model()?));
    let (rows, idle) = (
        graph.constant(&[[1.0, 2.0]; 3])?,
        graph.group("idle", graph.constant(0)?)?,
    );
    let options = unprefixed()
        .input_map("x:0", &rows)
        .control_map("step", &idle);
    let returned = graph.import_graph_def(
        &bytes,
        &options.return_elements(["y:0", "x:0", "x", "step"]),
    )?;
    assert_eq!(returned[1], rows.done());
    assert_eq!([returned[2].kind(), returned[3].kind()], ["input", "group"]);

    let (session, y) = (Session::new(&graph), returned[0].output().unwrap());
    assert_eq!(y.shape()[0].value(), Some(3));
    assert_eq!(
        session.run(&y, feeds![])?,
        ndarray::arr2(&[[2.0, 4.0]; 3]).into()
    );
    assert_eq!(session.get("count")?, ndarray::arr0(0).into());
    Ok(())
}

#[test]
fn a_tensorflow_graph_takes_an_input_of_another_shape() -> Result<()> {
    let def = GraphDef::of([placeholder("x", FLOAT, &[5]), node("y", "Neg", &["x"])]);
    let graph = Graph::new();
    let options = unprefixed().input_map("x", &graph.constant(&[[1.0_f32]])?);
    graph.import_graph_def(&def.bytes(), &options)?;
    assert_eq!(
        Session::new(&graph).run("y", feeds![])?,
        array![[-1.0_f32]].into()
    );
    Ok(())
}

#[test]
fn an_open_control_scope_applies() -> Result<()> {
    let graph = model()?;
    let def = GraphDef::of([crate::proto::integers("seven", &[], &[7])]);
    graph.control_dependencies("step", || {
        graph.import_graph_def(&def.bytes(), &unprefixed())
    })?;
    let session = Session::new(&graph);
    session.run("seven", feeds![])?;
    assert_eq!(session.get("count")?, ndarray::arr0(1).into());
    Ok(())
}

#[test]
fn an_unknown_rank_needs_a_shape() -> Result<()> {
    let mut def = GraphDef::of([placeholder("x", FLOAT, &[]), node("y", "Neg", &["x"])]);
    def.node("x")
        .attr("shape")
        .shape
        .get_or_insert_default()
        .unknown_rank = true;
    let error = import(&def.bytes()).unwrap_err();
    assert!(
        matches!(&error, Error::UnknownRank { tensors, .. } if tensors == &["x"]),
        "{error}"
    );

    let graph = Graph::new();
    graph.import_graph_def(
        &def.bytes(),
        &unprefixed().fed_shape("x", (Extent::dimension("B"), 2)),
    )?;
    assert_eq!(
        graph.to_string(),
        "x: f32[B, 2] = input\ny: f32[B, 2] = neg(x)\n"
    );
    Ok(())
}

#[test]
fn a_wrong_option_leaves_the_graph_as_it_was() -> Result<()> {
    let (graph, bytes) = (Graph::new(), export(&model()?));
    let (single, narrow) = (
        graph.constant(&[[1.0_f32, 2.0]])?,
        graph.constant(&[[1.0]])?,
    );
    let foreign = Graph::new().constant(&[[1.0, 2.0]])?;
    let (before, options) = (graph.to_string(), ImportOptions::default);
    for (options, expected) in [
        (
            options().return_elements(["y", "why"]),
            "no node called `why`",
        ),
        (options().return_elements(["y:1"]), "`y` has no output 1"),
        (options().input_map("why", &narrow), "no node called `why`"),
        (options().input_map("x", &single), "f32"),
        (options().input_map("x", &narrow), "cannot import"),
        (options().input_map("x", &foreign), "graph"),
        (options().prefix("a:b"), "a:b"),
    ] {
        assert_fails(graph.import_graph_def(&bytes, &options), expected);
        assert_eq!(graph.to_string(), before);
    }
    graph.import_graph_def(&bytes, &options())?;
    graph.tensor("import/y")?;

    graph.finalize();
    let before = export(&graph);
    let error = graph.import_graph_def(&bytes, &options()).unwrap_err();
    assert!(matches!(error, Error::Finalized { .. }), "{error}");
    assert!(export(&graph) == before);
    Ok(())
}

#[test]
fn a_feed_that_the_import_has_built_in_is_refused() -> Result<()> {
    let file = GraphDef::of([
        placeholder("x", INT32, &[2, 2]),
        integers("axis", &[], &[0]),
        node("same", "Identity", &["axis"]),
        node("y", "Sum", &["x", "same"]),
    ]);
    let (first, x) = (import(&file.bytes())?, array![[1, 2], [3, 4]]);
    let exported = export(&first);
    let part = Graph::new();
    part.import_graph_def(&exported, &unprefixed().needed_by(["y"]))?;
    for graph in [first, import(&export(&import(&exported)?))?, part] {
        let session = Session::new(&graph);
        for name in ["axis", "same"] {
            let feeds = feeds!["x" => &x, name => 1];
            assert_fails(session.run("y", feeds), "built it into `y`");
            let same = session.run("same", feeds![name => 1])?;
            assert_eq!(same, ndarray::arr0(1).into());
        }
    }
    for name in ["axis", "same"] {
        let graph = Graph::new();
        let options = unprefixed().input_map(name, &graph.constant(1)?);
        let refusal = graph.import_graph_def(&exported, &options);
        assert_fails(refusal, "the input map changes `same`");
    }
    let graph = Graph::new();
    graph.import_graph_def(
        &exported,
        &unprefixed().input_map("x", &graph.constant(&x)?),
    )?;
    assert_eq!(
        Session::new(&graph).run("y", feeds![])?,
        array![4, 6].into()
    );
    Ok(())
}

#[test]
fn needed_by_leaves_out_the_rest() -> Result<()> {
    let file = GraphDef::of([
        placeholder("x", FLOAT, &[2]),
        node("first", "NoOp", &[]),
        node("y", "Neg", &["x", "^first"]),
        node("save", "SaveV2", &["y"]),
    ]);
    let part = |bytes: &[u8], name: &str| -> Result<Graph> {
        let graph = Graph::new();
        graph.import_graph_def(bytes, &unprefixed().needed_by([name]))?;
        Ok(graph)
    };
    assert_eq!(part(&file.bytes(), "y:0")?.version(), 3);
    assert_fails(part(&file.bytes(), "save"), "SaveV2");
    assert_fails(part(&file.bytes(), "z"), "no node called `z`");

    let graph = model()?;
    graph.tensor("x")?.named("a copy")?;
    let copy = part(&export(&graph), "a copy")?;
    assert!(copy.tensor("y").is_err() && copy.tensor("a copy").is_ok());
    assert_eq!(Session::new(&copy).get("count")?, ndarray::arr0(0).into());
    Ok(())
}

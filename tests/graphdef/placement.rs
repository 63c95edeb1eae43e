//! Places as TensorFlow's devices.

use eingraph::{AnyTensor, DType, Device, ExportOptions, Graph, Place, Result, Session, feeds};

use crate::case::{Case, Match, Run, array};
use crate::places::{assert_all_at, assert_places};
use crate::proto::{FLOAT, GraphDef, placeholder};
use crate::{assert_fails, export, import, unprefixed};

/// A graph with each kind of place, or the same with none.
fn model(is_placed: bool) -> Result<Graph> {
    let graph = Graph::new();
    let given = |place| if is_placed { place } else { Place::anywhere() };
    let on = |place: Place, name: &str, build: &dyn Fn() -> Result<AnyTensor>| {
        graph.on(given(place), || {
            graph.name_scope(name, || build()?.named("value"))
        })
    };
    let x = graph.input("x", DType::F64, [2])?;
    let w = graph.on(given(Place::worker(1).device(Device::Cpu)), || {
        graph.variable("w", &graph.ones(DType::F64, [2])?)
    })?;
    let y = on(Place::worker(0), "one", &|| w.assign((&w + &x)?))?;
    let y = on(Place::split(0), "split", &|| y.cumsum(0))?;
    let y = on(Place::everywhere().device(Device::Cpu), "all", &|| &y * 2.0)?;
    let y = on(Place::anywhere().device(Device::Cpu), "cpu", &|| -&y)?;
    let step = |_: &AnyTensor, y: &[AnyTensor]| Ok(vec![(&y[0] + &x)?]);
    let y = on(Place::worker(2), "steps", &|| {
        Ok(graph.repeat(3, &[&y], step)?.remove(0))
    })?;
    y.named("y")?;
    Ok(graph)
}

pub fn placed() -> Result<(Graph, Case)> {
    let graph = model(true)?;
    let run = |y: &[f64]| Run {
        feeds: vec![("x:0".into(), array("float64", &[2], &[1.0, 2.0]))],
        fetches: vec![("y:0".into(), array("float64", &[2], y))],
        ..Run::default()
    };
    let case = Case {
        name: "placed".into(),
        graph_def: export(&graph),
        runs: vec![run(&[-1.0, -4.0]), run(&[-3.0, -10.0])],
    };
    Ok((graph, case))
}

#[test]
fn places_come_back() -> Result<()> {
    let (graph, case) = placed()?;
    let copy = import(&case.graph_def)?;
    assert_eq!(copy.to_string(), graph.to_string());
    assert!(export(&copy) == case.graph_def);
    case.check(&Session::new(&copy), Match::Bits);
    Ok(())
}

#[test]
fn a_node_and_its_helpers_have_tensorflows_spelling() -> Result<()> {
    let mut def = GraphDef::parse(&export(&model(true)?));
    let expected = [
        ("x", "", None),
        ("w", "/job:worker/task:1/device:CPU:0", None),
        ("one/", "/job:worker/task:0", None),
        ("split/", "", Some("split 0")),
        ("all/", "/device:CPU:0", Some("everywhere")),
        ("cpu/", "/device:CPU:0", None),
        ("steps/", "/job:worker/task:2", None),
    ];
    for (prefix, device, workers) in expected {
        let nodes = def.nodes.iter().filter(|x| x.name.starts_with(prefix));
        assert!(nodes.clone().count() > 0);
        for node in nodes {
            let attr = node.attrs.get("_eingraph_workers");
            let found = (&*node.device, attr.and_then(|attr| attr.text.as_deref()));
            assert_eq!(found, (device, workers), "{}", node.name);
        }
    }

    // The body of a loop goes with the loop, whatever its own nodes say.
    for node in def.functions().iter_mut().flat_map(|x| &mut x.nodes) {
        assert_eq!(std::mem::replace(&mut node.device, "/task:5".into()), "");
    }
    def.forget_eingraph();
    let copy = import(&def.bytes())?;
    assert_places(
        &copy,
        &[("w/.handle", "worker = 1, device = cpu"), ("y", "anywhere")],
    );
    assert_all_at(&copy, "one/", "worker = 0");
    assert_all_at(&copy, "steps/", "worker = 2");
    Ok(())
}

#[test]
fn devices_can_be_cleared_on_either_side() -> Result<()> {
    let (graph, plain) = (model(true)?, model(false)?);
    let cleared = graph.as_graph_def(&ExportOptions::default().clear_devices(true))?;
    assert!(cleared == export(&plain));
    let copy = Graph::new();
    copy.import_graph_def(&export(&graph), &unprefixed().clear_devices(true))?;
    assert_eq!(copy.to_string(), plain.to_string());
    Ok(())
}

#[test]
fn the_place_around_an_import_fills_in_what_the_file_leaves_open() -> Result<()> {
    let (bytes, graph) = (export(&model(true)?), Graph::new());
    graph.on(Place::worker(8), || {
        graph.import_graph_def(&bytes, &unprefixed())
    })?;
    assert_places(&graph, &[("x", "worker = 8"), ("y", "worker = 8")]);
    assert_all_at(&graph, "one/", "worker = 0");
    assert_all_at(&graph, "split/", "split = 0");
    assert_all_at(&graph, "cpu/", "worker = 8, device = cpu");
    Ok(())
}

fn on_device(device: &str) -> GraphDef {
    let mut x = placeholder("x", FLOAT, &[]);
    x.device = device.into();
    GraphDef::of([x])
}

#[test]
fn tensorflows_device_names_are_read() -> Result<()> {
    let cases = [
        ("", "anywhere"),
        ("/", "anywhere"),
        ("/job:worker", "anywhere"),
        ("/task:3", "worker = 3"),
        ("/job:ps/task:0", "worker = 0"),
        (
            "/job:worker/replica:0/task:12/device:CPU:0",
            "worker = 12, device = cpu",
        ),
        (
            "/device:CPU:1/task:2/job:worker",
            "worker = 2, device = cpu",
        ),
        ("/job:*/replica:*/task:*/device:*:*", "anywhere"),
        (
            "/job:localhost/replica:0/task:0/device:CPU:0",
            "device = cpu",
        ),
        ("/job:localhost/replica:0/task:0/gpu:0", "anywhere"),
        ("/job:localhost/task:1", "worker = 1"),
        ("/device:CPU", "device = cpu"),
        ("/device:CPU:*", "device = cpu"),
        ("/cpu:0", "device = cpu"),
        ("/CPU:*", "device = cpu"),
        ("CPU:0", "device = cpu"),
        ("cpu", "device = cpu"),
        ("/job:worker/task:1/device:GPU:3", "worker = 1"),
        ("/task:1/GPU:0", "worker = 1"),
        ("/device:XLA_CPU:0", "anywhere"),
        ("/device:TPU_REPLICATED_CORE:0", "anywhere"),
    ];
    for (device, place) in cases {
        let graph = import(&on_device(device).bytes())?;
        assert_eq!(graph.operation("x")?.place().to_string(), place, "{device}");
        let x = Session::new(&graph).run("x", feeds!["x" => 1.0_f32])?;
        assert_eq!(x, array("float32", &[], &[1.0]));
    }
    Ok(())
}

#[test]
fn a_malformed_place_is_refused_unless_devices_are_cleared() -> Result<()> {
    let devices = [
        "/task:-1",
        "/task:",
        "/task:99999999999999999999999",
        "/tsk:1",
        "/replica:x",
        "/cpu:0:0",
        "/device:CPU:x",
        "worker",
    ];
    let mut files = Vec::from_iter(devices.map(|device| (on_device(device), device)));
    for text in ["split", "split -1", "split 1 2", "nowhere"] {
        let mut def = on_device("");
        def.node("x").attr("_eingraph_workers").text = Some(text.into());
        files.push((def, text));
    }
    for (def, text) in files {
        for part in ["cannot import `x`", &format!("{text:?}"), "clear_devices"] {
            assert_fails(import(&def.bytes()), part);
        }
        Graph::new().import_graph_def(&def.bytes(), &unprefixed().clear_devices(true))?;
    }
    Ok(())
}

#[test]
fn a_tool_may_move_the_nodes_of_an_export() -> Result<()> {
    let mut def = GraphDef::parse(&export(&model(true)?));
    def.node("split/cumsum").device = "/job:worker/task:6".into();
    def.node("w").device.clear();
    let copy = import(&def.bytes())?;
    assert_places(&copy, &[("split/cumsum", "worker = 6"), ("w", "anywhere")]);
    assert_eq!(copy.version(), model(true)?.version());
    Ok(())
}

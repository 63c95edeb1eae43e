//! Arrays, checkpoints and graphs in files, also those that 0.1 itself wrote.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use eingraph::ndarray::{Array2, array};
use eingraph::{
    AnyArray, DType, Error, ExportOptions, Graph, ImportOptions, Mismatch, Place, Result, Session,
    feeds, read_npy, read_record, write_npy, write_record,
};

use super::devices::Pipeline;
use super::records::{Net, Trainer, net};

fn temporary(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("v0_1_{name}"))
}

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/compatibility/v0_1/stored")
        .join(name)
}

#[test]
fn arrays() -> Result<()> {
    let (path, x) = (temporary("x.npy"), array![[1.0, 2.0], [3.0, 4.0]]);
    write_npy(&path, x.t())?;
    let typed: Array2<f64> = read_npy(&path)?;
    assert_eq!(typed, x.t());
    assert_eq!(AnyArray::read_npy(&path)?, AnyArray::from(typed));
    let absent = AnyArray::read_npy(temporary("absent.npy"));
    assert!(matches!(
        absent,
        Err(Error::File {
            kind: ErrorKind::NotFound,
            ..
        })
    ));
    Ok(())
}

#[test]
fn checkpoints() -> Result<()> {
    let (graph, path) = (Graph::new(), temporary("model.safetensors"));
    let (model, session) = (Trainer::new_in(&graph)?, Session::new(&graph));
    write_record(&path, &net())?;
    session.load_record(&path, &model.net)?;
    session.save_record(&path, &model.net)?;
    assert_eq!(read_record::<Net>(&path)?, net());

    session.save(&path)?;
    let resumed = Session::new(&graph);
    resumed.load_only(&path, &model.net.layers[0].scale)?;
    assert_eq!(resumed.get(&model.net.layers[0].scale)?, array![2.0]);
    resumed.load(&path)?;
    assert_eq!(resumed.get(&model.net)?, net());

    session.save_only(&path, "net.gain")?;
    let other = Graph::new();
    other.unset_variable("net.gain", DType::F32, ())?;
    other.unset_variable("bias", DType::F32, ())?;
    let Err(Error::WrongCheckpoint {
        missing,
        mismatched,
        ..
    }) = Session::new(&other).load(&path)
    else {
        panic!("the checkpoint fits");
    };
    let Mismatch {
        variable,
        expected,
        found,
        ..
    } = &mismatched[0];
    assert_eq!(
        [&missing[0], variable, expected, found],
        ["bias", "net.gain", "f32[]", "f64[]"]
    );
    Ok(())
}

#[test]
fn graphs() -> Result<()> {
    let saved = Graph::new();
    let (x, start) = (
        saved.input("x", DType::F64, [1])?,
        saved.group("start", Vec::<&str>::new())?,
    );
    let options = ExportOptions::default()
        .add_shapes(true)
        .clear_devices(true);
    let (head, version) = (saved.as_graph_def(&options)?, saved.version());
    saved.control_dependencies(&start, || x.sqrt()?.named("y"))?;
    let whole = [head, saved.as_graph_def(&options.from_version(version))?].concat();

    let graph = Graph::new();
    let calls = graph
        .variable("calls", &graph.constant(0)?)?
        .typed::<i32, ()>()?;
    let options = ImportOptions::default()
        .prefix("root")
        .input_map("x:0", &graph.constant(&[9.0])?)
        .control_map("start", &calls.assign(1)?.done())
        .needed_by(["y"])
        .clear_devices(true)
        .return_elements(["y"]);
    let y = graph.import_graph_def(&whole, &options)?[0]
        .output()
        .unwrap();
    let session = Session::new(&graph);
    assert_eq!(
        (y.name(), session.run(&y, feeds![])?),
        ("root/y", array![3.0].into())
    );
    assert_eq!(session.get(&calls)?, 1);
    graph.import_graph_def(&whole, &ImportOptions::default().fed_shape("x", [1]))?;
    assert_eq!(graph.tensor("import/y")?.rank(), 1);
    Ok(())
}

#[test]
fn what_this_release_stored_opens() -> Result<()> {
    let graph = Graph::new();
    let bytes = std::fs::read(stored("models.pb")).unwrap();
    graph.import_graph_def(&bytes, &ImportOptions::default().prefix(""))?;
    assert_eq!(graph.operation("pipeline/layers")?.place(), Place::split(2));
    let session = Session::new(&graph);
    session.load(stored("models.safetensors"))?;
    let slope = session.run("pipeline/slope", feeds!["pipeline/x" => &[[1.0_f32, 0.0]]])?;
    assert_eq!(slope.into_array::<f32>()?.sum(), 16.0);
    let gain = session.run("update.gain", feeds!["x" => &[1.0]])?;
    assert_eq!(gain.into_array::<f64>()?.sum(), -3.5);

    let rebuilt = Graph::new();
    let model = Trainer::new_in(&rebuilt)?;
    rebuilt.name_scope("pipeline", || Pipeline::new_in(&rebuilt, 2))?;
    let session = Session::new(&rebuilt);
    session.load(stored("models.safetensors"))?;
    assert_eq!(session.get(&model.net)?, net());
    assert_eq!(read_record::<Net>(stored("net.safetensors"))?, net());
    Ok(())
}

//! Graphs with branches, conditional loops, calls and kernels.

use eingraph::{
    AnyTensor, DType, Error, ExportOptions, Extent, Graph, Kernel, Result, Session, feeds,
};
use ndarray::{arr0, array};

use crate::case::{Case, Match};
use crate::primitives::{data, record, run};
use crate::proto::GraphDef;
use crate::{assert_fails, export, import, unprefixed};

pub fn branches() -> Result<(Graph, Case)> {
    let (graph, n) = (Graph::new(), Extent::dimension("N"));
    let x = graph.input("x", DType::F64, [&n])?;
    let at = graph.input("at", DType::I64, ())?;
    let is_inside = at.less(graph.size(DType::I64, &n)?)?;

    // The side that is not taken would fail.
    let mut shown = graph.cond(
        &is_inside,
        || Ok(vec![x.gather(&at, 0)?, x.tanh()?]),
        || Ok(vec![graph.constant(-1.0)?, x.clone()]),
    )?;
    // These sides take no tensor, and only one needs a dimension.
    shown.extend(graph.cond(
        &is_inside,
        || Ok(vec![graph.constant(7_i64)?]),
        || Ok(vec![graph.size(DType::I64, n.min(3))?]),
    )?);
    let count = graph.variable("count", &graph.constant(0.0)?)?;
    shown.extend(graph.cond(
        &is_inside,
        || Ok(vec![count.assign((&count + x.sum(&[0])?)?)?]),
        || {
            let is_far = at.greater(8)?;
            graph.cond(&is_far, || Ok(vec![count.clone()]), || Ok(vec![(-&count)?]))
        },
    )?);
    let runs = [(4, 2), (2, 2), (5, 9), (1, 0)].map(|(len, at): (_, i64)| {
        run(
            &[("x", data("float64", &[len])), ("at", arr0(at).into())],
            &shown,
        )
    });
    record("branches", graph, runs.into())
}

pub fn conditional_loops() -> Result<(Graph, Case)> {
    let (graph, n) = (Graph::new(), Extent::dimension("N"));
    let x = graph.input("x", DType::F64, [&n])?;
    let start = graph.input("start", DType::I64, ())?;
    let zero = graph.constant(0_i64)?;

    // The steps of a Collatz sequence.
    let mut shown = graph.while_loop(
        &[&start, &zero],
        |c| c[0].greater(1),
        |c| {
            let mut next = graph.cond(
                &(&c[0] % 2)?.less(1)?,
                || Ok(vec![(&c[0] / 2)?]),
                || Ok(vec![((&c[0] * 3)? + 1)?]),
            )?;
            next.push((&c[1] + 1)?);
            Ok(next)
        },
    )?;
    shown.extend(graph.repeat(3, &[&x], |outer, c| {
        graph.for_loop(&zero, outer, c, |_, c| Ok(vec![(c[0].sin()? + &x)?]))
    })?);
    // Only the graph around it shows its dimension.
    shown.extend(graph.repeat_until(20, &[&zero], |step, c| {
        let total = ((&c[0] + step)? + graph.size(DType::I64, &n)?)?;
        Ok((vec![total.clone()], total.greater(&start)?))
    })?);
    let runs = [(3, 27), (1, 1), (0, 6)].map(|(len, start): (_, i64)| {
        run(
            &[
                ("x", data("float64", &[len])),
                ("start", arr0(start).into()),
            ],
            &shown,
        )
    });
    record("conditional_loops", graph, runs.into())
}

/// Rounds, with a gradient that is three times that of the identity.
fn snapped(x: &AnyTensor) -> Result<AnyTensor> {
    let round = |x: &[AnyTensor]| Ok(vec![x[0].round()?]);
    let results = (x.graph()).custom_gradient(&[x], round, |_, _, dy| Ok(vec![(&dy[0] * 3.0)?]))?;
    Ok(results[0].clone())
}

pub fn calls() -> Result<(Graph, Case)> {
    let (graph, n) = (Graph::new(), Extent::dimension("N"));
    let x = graph.input("x", DType::F64, [&n])?;
    let layer = |x: &AnyTensor| {
        graph.recompute(&[x], |a| {
            let h = (snapped(&a[0])? * a[0].tanh()?.named("größe")?)?;
            Ok(vec![h.clone(), h.sum(&[0])?, a[0].clone()])
        })
    };
    let mut shown = layer(&x)?;
    shown.extend(graph.repeat(2, &[&x], |_, c| Ok(layer(&c[0])?[..1].to_vec()))?);
    shown.push((&shown[1] + shown[3].sum(&[0])?)?.named("loss")?);
    shown.extend(graph.recompute(&[] as &[&AnyTensor], |_| {
        Ok(vec![graph.size(DType::I64, (&n - 2).max(0))?])
    })?);
    // An initialiser that reads a variable has its own copy of the call.
    let base = graph.variable("base", &graph.constant(2.6)?)?;
    shown.push((&graph.variable("rounded", &snapped(&base)?)? + 0.0)?);
    let runs = [4, 1].map(|len| run(&[("x", data("float64", &[len]))], &shown));
    record("calls", graph, runs.into())
}

/// `scripts/check.py` has these for TensorFlow.
fn kernels() -> [Kernel; 2] {
    let sort = Kernel::new("sort<f64>", |call| {
        let mut sorted = call.output::<f64>(0)?;
        sorted.assign(&call.input::<f64>(0)?);
        (sorted.as_slice_mut().ok_or("not in C order")?).sort_by(f64::total_cmp);
        call.output::<i64>(1)?.fill(sorted.len() as i64);
        Ok(())
    });
    let twice = Kernel::new("twice", |call| {
        call.output::<f64>(0)?
            .assign(&(&call.input::<f64>(0)? * 2.0));
        Ok(())
    });
    [sort, twice]
}

pub fn externs() -> Result<(Graph, Case)> {
    let (graph, [sort, twice]) = (Graph::new(), kernels());
    let x = graph.input("x", DType::F64, [Extent::dimension("N")])?;
    let results = [(DType::F64, x.shape()), (DType::I64, Vec::new())];
    let mut shown = graph.call_kernel(&sort, &[&x], &results)?;
    shown.extend(graph.repeat(3, &[&x], |_, c| {
        graph.recompute(&[&c[0]], |a| {
            graph.call_kernel(&twice, &[&a[0]], &results[..1])
        })
    })?);
    let runs = [5, 2].map(|len| run(&[("x", data("float64", &[len]))], &shown));
    record("externs", graph, runs.into())
}

fn all() -> Result<[(Graph, Case); 4]> {
    Ok([branches()?, conditional_loops()?, calls()?, externs()?])
}

fn with_kernels() -> eingraph::ImportOptions {
    let [sort, twice] = kernels();
    unprefixed().kernel(sort).kernel(twice)
}

#[test]
fn a_graph_may_be_cut_into_pieces_anywhere() -> Result<()> {
    let options = with_kernels();
    for (graph, case) in all()? {
        for version in 1..graph.version() {
            let second = graph.as_graph_def(&ExportOptions::default().from_version(version))?;
            let (mut first, rest) = (GraphDef::parse(&case.graph_def), GraphDef::parse(&second));
            let is_later = |name: &str| rest.nodes.iter().any(|node| node.name == name);
            first
                .nodes
                .retain(|node| !is_later(&node.name) && node.name != ".init");
            let copy = Graph::new();
            copy.import_graph_def(&first.bytes(), &options)?;
            copy.import_graph_def(&second, &options)?;
            assert!(
                export(&copy) == case.graph_def,
                "{} from {version}",
                case.name
            );
        }
    }
    Ok(())
}

#[test]
fn an_input_map_reaches_the_dimensions_of_every_body() -> Result<()> {
    for (_, case) in all()? {
        let (graph, run) = (Graph::new(), &case.runs[0]);
        let mut options = with_kernels().prefix("fixed");
        for (name, array) in &run.feeds {
            options = options.input_map(name, &graph.constant(array)?);
        }
        graph.import_graph_def(&case.graph_def, &options)?;
        let names = Vec::from_iter(run.fetches.iter().map(|(name, _)| format!("fixed/{name}")));
        let names = Vec::from_iter(names.iter().map(String::as_str));
        case.compare(0, &Session::new(&graph).run(names, feeds![])?, Match::Bits);
    }
    Ok(())
}

#[test]
fn a_kernel_is_stored_as_its_name() -> Result<()> {
    let (graph, case) = externs()?;
    let copy = Graph::new();
    copy.import_graph_def(&case.graph_def, &with_kernels())?;
    assert_eq!(copy.to_string(), graph.to_string());
    case.check(&Session::new(&copy), Match::Bits);

    let [sort, _] = kernels();
    let halve = Kernel::new("halve", |call| {
        call.output::<f64>(0)?
            .assign(&(&call.input::<f64>(0)? / 2.0));
        Ok(())
    });
    let (other, options) = (Graph::new(), unprefixed().kernel(sort));
    other.import_graph_def(&case.graph_def, &options.kernel(halve.renamed("twice")))?;
    let name = &*case.runs[0].fetches[2].0;
    let y = Session::new(&other).run(name, feeds!["x" => &[8.0, 24.0]])?;
    assert_eq!(y, array![1.0, 3.0].into());
    Ok(())
}

#[test]
fn an_import_lists_every_kernel_that_it_needs_and_lacks() -> Result<()> {
    let ((_, case), [sort, _]) = (externs()?, kernels());
    let missing = |options| {
        let graph = Graph::new();
        let Err(Error::MissingKernels { kernels, .. }) =
            graph.import_graph_def(&case.graph_def, &options)
        else {
            panic!("no kernel is missed");
        };
        assert_eq!(graph.version(), 0);
        kernels
    };
    assert_eq!(missing(unprefixed()), ["sort<f64>", "twice"]);
    assert_eq!(missing(unprefixed().kernel(sort)), ["twice"]);
    let sorted = &case.runs[0].fetches[0].0;
    assert_eq!(missing(unprefixed().needed_by([sorted])), ["sort<f64>"]);
    assert_fails(import(&case.graph_def), "`twice`\nhelp: pass each to");
    Ok(())
}

#[test]
fn two_kernels_of_one_name_are_not_exported() -> Result<()> {
    let (graph, _) = externs()?;
    let ([_, twice], x) = (kernels(), graph.tensor("x")?);
    graph.call_kernel(&twice, &[&x], &[(DType::F64, x.shape())])?;
    let refusal = graph.as_graph_def(&ExportOptions::default());
    assert_fails(
        refusal,
        "two different kernels that are both called `twice`",
    );
    Ok(())
}

#[test]
fn a_side_that_was_edited_is_read_by_its_ops() -> Result<()> {
    let graph = Graph::new();
    let (test, x) = (graph.input("test", DType::Bool, ())?, graph.constant(4.0)?);
    graph.cond(&test, || Ok(vec![x.sin()?]), || Ok(vec![x.clone()]))?[0].named("y")?;
    let mut def = GraphDef::parse(&export(&graph));
    def.all_nodes().find(|node| node.op == "Sin").unwrap().op = "Sqrt".into();
    let y = Session::new(&import(&def.bytes())?).run("y", feeds!["test" => true])?;
    assert_eq!(y, arr0(2.0).into());
    Ok(())
}

#[test]
fn a_copy_has_the_gradients_of_the_original() -> Result<()> {
    for (graph, case) in [branches()?, calls()?, conditional_loops()?] {
        let (copy, mut run) = (import(&case.graph_def)?, case.runs[0].clone());
        let is_float = |name: &&String| graph.tensor(name).unwrap().dtype() == DType::F64;
        let names = Vec::from_iter(run.fetches.iter().map(|(name, _)| name).filter(is_float));
        for graph in [&graph, &copy] {
            let mut loss = graph.constant(0.0)?;
            for name in &names {
                let y = graph.tensor(name)?;
                loss = (loss + y.sum(&Vec::from_iter(0..y.rank() as isize))?)?;
            }
            loss.grad(&graph.tensor("x")?)?.named("dx")?;
        }
        assert_eq!(copy.to_string(), graph.to_string());
        run.fetches = vec![("dx".into(), arr0(0.0).into())];
        let (_, case) = record(&case.name, graph, vec![run])?;
        case.check(&Session::new(&copy), Match::Bits);
        case.check(&Session::new(&import(&case.graph_def)?), Match::Bits);
    }
    Ok(())
}

//! A training step from the macro: records, a differentiated loop, and every kind of subscript.

use eingraph::{AnyTensor, Graph, Result, Session, graph};

use crate::case::{Case, Match, array};
use crate::primitives::{record, run};
use crate::{export, import};

graph! {
    struct Linear<I, O> { weight: f64[O, I], bias: f64[O] }
    struct Net { #[name = "encoder.layer"] layers: [Linear<3, 3>; 2], table: f64[4, 3] }

    fn scan<B>(mut h: f64[B, 3], layer: Linear<3, 3>) -> (f64[B, 3], f64[B, 3]) {
        let mut kept: f64[B, 3] = zeros();
        for t in 0..B {
            h = tanh(h @ layer.weight + layer.bias);
            kept[t, d] = h[t, d];
        }
        (h, kept)
    }

    graph Trainer<B> {
        input ids: i64[B];
        input at: i64[];
        var net: Net = normal(7) * 0.5;
        var cache: f64[5, 2, 3] = zeros();

        let mut h[b, d] = net.table[ids[b], d];
        for l in 0..2 { h = tanh(h @ net.layers[l].weight); }
        for n in 0..3 { h = h * sigmoid(h + net.layers[1].bias); }
        let picked[b] = net.table[ids[b], at[]] * h[b, at[]];
        let window[i: 2, k: 2] = net.table[at[] + i + k, 2 * k];
        let loss[] = sum[b](picked[b]) + sum[i, k](window[i, k] * window[i, k]);
        pub let update = assign(net, net - 0.25 * grad(loss, net));

        let (last, kept) = scan(h, net.layers[0]);
        let mut written = cache;
        written[at[] + b, 1, d] = last[b, d];
        written[ids[b], at[], d] += kept[b, d];
        pub let keep = assign(cache, written);
    }
}

pub fn training() -> Result<(Graph, Case)> {
    let graph = Graph::new();
    Trainer::new_in(&graph)?;
    let assigns = graph
        .operations()
        .into_iter()
        .filter(|x| x.kind() == "assign");
    let mut shown: Vec<AnyTensor> = assigns.filter_map(|assign| assign.output()).collect();
    shown.push(graph.tensor("loss")?);
    let runs = [(&[3.0, 0.0, 3.0][..], 1.0), (&[2.0], 0.0)].map(|(ids, at)| {
        let feeds = [
            ("ids", array("int64", &[ids.len()], ids)),
            ("at", array("int64", &[], &[at])),
        ];
        run(&feeds, &shown)
    });
    record("records", graph, runs.into())
}

#[test]
fn a_copy_resumes_from_a_checkpoint_of_records() -> Result<()> {
    let ((graph, mut case), folder) = (training()?, tempfile::tempdir().unwrap());
    let (session, checkpoint) = (Session::new(&graph), folder.path().join("checkpoint"));
    case.runs
        .remove(0)
        .in_session(&session, &Default::default())?;
    session.save(&checkpoint)?;

    let copy = Session::new(&import(&export(&graph))?);
    copy.load(&checkpoint)?;
    let name = "net.encoder.layer.1.weight";
    assert_eq!(copy.get(name)?, session.get(name)?);
    case.check(&copy, Match::Bits);
    Ok(())
}

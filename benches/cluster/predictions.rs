//! What the cost model expects of clusters that are only imagined.

use std::time::Duration;

use eingraph::{AnyTensor, Cluster, Config, DType, Graph, Operation, Session, feeds, graph};
use eingraph_benches::Result;
use eingraph_benches::page::{self, duration, figure};

const WORKERS: [usize; 3] = [1, 64, 1024];

graph! {
    graph Product {
        dim N;
        var a: f32[N, N];
        var b: f32[N, N];
        var c: f32[N, N];
        pub let update = assign(c, a @ b);
    }

    struct Net { first: f32[1024, 4096], second: f32[4096, 1024] }

    graph Training {
        var x: f32[262144, 1024];
        var net: Net;
        let error = relu(x @ net.first) @ net.second - x;
        let loss[] = error[n, j] * error[n, j];
        let update = assign(net, net - 1e-9 * grad(loss, net));
        after(update) { pub let step = loss + 0; }
    }

    graph Heat {
        var plate: f64[65536, 65536];
        let mut u = plate;
        for _ in 0..100 {
            let p = pad(u, [(1, 1), (1, 1)]);
            u[i: 65536, j: 65536] = (p[i, j + 1] + p[i + 2, j + 1] + p[i + 1, j] + p[i + 1, j + 2]) / 4;
        }
        pub let update = assign(plate, u);
    }
}

/// A square lattice of tensors, with bonds of extent 4.
fn lattice(graph: &Graph, side: usize) -> eingraph::Result<Operation> {
    let (mut tensors, mut labels) = (Vec::new(), vec![Vec::new(); side * side]);
    for site in 0..side * side {
        let neighbours = [
            (site % side + 1 < side, 1),
            (site + side < side * side, side),
        ];
        for (bond, (_, step)) in (2 * site..)
            .zip(neighbours)
            .filter(|(_, (exists, _))| *exists)
        {
            [site, site + step]
                .into_iter()
                .for_each(|end| labels[end].push(bond));
        }
        tensors.push(graph.unset_variable("t", DType::F64, vec![4; labels[site].len()])?);
    }
    Ok(AnyTensor::contract(&tensors, &labels, &[])?.done())
}

pub fn table() -> Result<String> {
    let graph = Graph::new();
    let cases = [
        (
            "4096³ product in `f32`",
            Product::new_in(&graph, 4096)?.update.done(),
        ),
        (
            "65,536³ product in `f32`",
            Product::new_in(&graph, 65_536)?.update.done(),
        ),
        ("a 16×16 lattice network, bonds of 4", lattice(&graph, 16)?),
        (
            "a training step, 8M weights, batch of 262,144",
            Training::new_in(&graph)?.step.done(),
        ),
        (
            "100 steps of a stencil on 65,536² `f64`",
            Heat::new_in(&graph)?.update.done(),
        ),
    ];
    let mut rows = Vec::new();
    for (title, operation) in cases {
        let mut seconds = Vec::new();
        for workers in WORKERS {
            let cluster = Cluster::imagine(workers)?.network(Duration::from_micros(2), 10e9);
            let session = Session::with_config(&graph, &Config::default().cluster(&cluster));
            seconds.push(
                session
                    .plan(&operation, feeds![])?
                    .predicted_time()
                    .as_secs_f64(),
            );
        }
        let shared = |&time: &f64| format!("{} ({}×)", duration(time), figure(seconds[0] / time));
        rows.push(
            [title.into(), duration(seconds[0])]
                .into_iter()
                .chain(seconds[1..].iter().map(shared))
                .collect(),
        );
    }
    Ok(page::table(
        &[
            "Predicted, not measured",
            "1 rank",
            "64 ranks",
            "1,024 ranks",
        ],
        &rows,
    ))
}

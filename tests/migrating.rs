//! Each row of docs/migrating.md compiles, and gives what the other library gave for its spelling.

use std::collections::HashMap;

use eingraph::{AnyArray, Feeds, Graph, Session, graph};
use ndarray::ArrayD;
use serde_json::Value;

/// Each row defines `y` from the page's tensors.
macro_rules! rows {
    ($({ $($statements:tt)* })*) => {
        vec![$({
            graph! {
                graph Row<N, K, M, B, T, H, W> {
                    input a: f64[N, K];
                    input b: f64[K, M];
                    input m: f64[K, K];
                    input v: f64[K];
                    input w: f64[2];
                    input ids: i64[N];
                    input x: f64[B, T, 6];
                    input image: f64[B, H, W, 3];
                    input filters: f64[3, 3, 3, 2];
                    $($statements)*
                    let result = y;
                }
            }
            let graph = Graph::new();
            Row::new_in(&graph).unwrap();
            (stringify!($($statements)*), graph)
        }),*]
    };
}

fn compiled() -> Vec<(&'static str, Graph)> {
    rows! {
        { let y = a @ b; }
        { let y[i, j] = a[i, k] * b[k, j]; }
        { let y = einsum("...ti,...si", x, x); }
        { let y[i, j] = v[i] * w[j]; }
        { let y[(i, j)] = v[i] * w[j]; }
        { let y = sum[i](m[i, i]); }
        { let y[i] = m[i, i]; }
        { let y[i, j] = if j <= i { m[i, j] } else { 0 }; }
        { let y[i] = sum[k](a[i, k]); }
        { let y = mean[...](x[...]); }
        { let y[i, j] = a[i, j] - max[k](a[i, k]); }
        { let y[i] = argmax[k](a[i, k]); }
        { let y[i, k] = cumsum[k](a[i, k]); }
        { let y[i, j] = sqrt(sum[k](pow(a[i, k] - m[j, k], 2))); }
        { let y = if a > 0 & a < 1 { a } else { v }; }
        { let y = pow(clamp(a, 0, 1), 2); }
        { let y = transpose(a); }
        { let y = reshape(x, [-1, 6]); }
        { let y = concat([a, m], 0); }
        { let y = [v, -v]; }
        { let y = pad(a, [(0, 0), (1, 2)]); }
        { let y[i, k: 2] = a[i, k]; }
        { let y[k] = v[2 * k + 1]; }
        { let y[k: K] = v[K - 1 - k]; }
        { let y[k: K - 1] = v[k + 1] - v[k]; }
        { let y[i] = v[i + k] * w[k]; }
        { let y[n, k] = m[ids[n], k]; }
        { let y[n] = a[n, ids[n]]; }
        { let mut y: i64[K] = zeros(); y[ids[n]] += 1; }
        { let y[b, h: 2, t, d] = x[b, t, (h, d)]; }
        { let y[b, c, (h, w)] = image[b, h, w, c]; }
        { let y[b, c] = mean[t](x[b, t, c]); }
        { let y[b, h, w, c] = max[i: 2, j: 2](image[b, (h, i), (w, j), c]); }
        { let y[(k, r: 3)] = v[k]; }
        { let y[row, col] = a[row, k] * b[k, col]; }
        { let y[n] = a[n, i] * m[i, j] * a[n, j]; }
        { let y[i, k] = softmax[k](a[i, k]); }
        { let y[n, k: K] = (ids[n] == k) as f64; }
        { let y = grad(sum[n](tanh(a @ v)[n]), v); }
        { let y = grad(v @ stop_gradient(v), v); }
        { let mut y = m; y[ids[n], k] = a[n, k]; }
        { let mut y = m; y[ids[n], k] += a[n, k]; }
        { let y[k: 2] = v[ids[0] + k]; }
        { let mut y = v; for i in 0..5 { y = m @ y + i; } }
        { let y[i, j] = a[i, k] * m[j, k]; }
        { let y[i] = logsumexp[k](a[i, k]); }
        { let y[i, n] = a[i, ids[n]]; }
        { let logs[n, k] = log_softmax[k](a[n, k]); let y[n] = -logs[n, ids[n]]; }
        { let y[b, i, j, o] = image[b, 2 * i + p, 2 * j + q, c] * filters[p, q, c, o]; }
        { let y = v[K - 1]; }
        { let y[n, k] = a[n, k] * (ids[n] as f64); }
        { let y = sum[i, k]((a[i, k] > 0) as i64); }
        { let y = (ids as f64) / 2; }
        { let y = floor_divide(ids - 2, 2); }
        { let y = remainder(ids - 2, 3); }
        { let y = tensordot(a, b, axes = [[1], [0]]); }
        { let y = sum[k](v[k] * v[k]) + 1; }
        { let y[i, k] = a[0, k] + a[i, k]; }
        { let y[k: K] = if k + 1 < K { v[k + 1] } else { 0 }; }
        { let y[i] = v[i + k] * w[1 - k]; }
        { let z = pad(image, [(0, 0), (H % 2, 1), (W % 2, 1), (0, 0)]); let y[b, i, j, o] = z[b, 2 * i + p, 2 * j + q, c] * filters[p, q, c, o]; }
    }
}

#[test]
fn each_row_means_what_theirs_does() {
    let recorded: Value = serde_json::from_str(include_str!("data/migrating.json")).unwrap();
    let inputs = recorded["inputs"].as_object().unwrap().iter();
    let inputs: Vec<(&str, AnyArray)> = inputs.map(|(name, x)| (&**name, array(x))).collect();
    let feeds = (inputs.iter()).fold(Feeds::new(), |feeds, (name, x)| feeds.with(*name, x));

    let squeezed = |text: &str| text.replace(char::is_whitespace, "");
    let graphs = compiled().into_iter();
    let mut graphs: HashMap<_, _> = graphs
        .map(|(text, graph)| (squeezed(text), graph))
        .collect();
    for line in include_str!("../docs/migrating.md").lines() {
        let ["| ", theirs, " | ", ours, ..] = line.split('`').collect::<Vec<_>>()[..] else {
            assert!(
                !line.starts_with("| `"),
                "this row has one spelling: {line}"
            );
            continue;
        };
        let statements = match ours.starts_with("let ") {
            true => squeezed(ours),
            false => format!("lety={};", squeezed(ours)),
        };
        let graph = graphs.remove(&statements);
        let graph = graph.unwrap_or_else(|| panic!("this test lacks `{ours}`"));
        let expected = recorded["results"].get(theirs);
        let expected = array(expected.unwrap_or_else(|| panic!("migrating.json lacks `{theirs}`")));

        let found = Session::new(&graph).run("result", feeds.clone()).unwrap();
        let agrees = match (&found, &expected) {
            (AnyArray::F64(x), AnyArray::F64(y)) => {
                x.shape() == y.shape() && x.iter().zip(y).all(|(x, y)| (x - y).abs() < 1e-12)
            }
            _ => found == expected,
        };
        assert!(
            agrees,
            "`{ours}` gives\n{found}\nbut `{theirs}` gives\n{expected}"
        );
    }
    assert!(graphs.is_empty(), "the page lacks {:?}", graphs.keys());
}

fn array(recorded: &Value) -> AnyArray {
    let shape: Vec<usize> = serde_json::from_value(recorded["shape"].clone()).unwrap();
    let values = recorded["values"].as_array().unwrap().clone();
    let values = ArrayD::from_shape_vec(shape, values).unwrap();
    match recorded["dtype"].as_str().unwrap() {
        "float64" => values.map(|x| x.as_f64().unwrap()).into(),
        "int64" => values.map(|x| x.as_i64().unwrap()).into(),
        other => panic!("no row should give {other}"),
    }
}

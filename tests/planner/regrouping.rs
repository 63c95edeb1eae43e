//! The planner orders the factors of one product. A `let`, a call or parentheses fix the grouping
//! of floats, and the plan says where another would be far cheaper.

use eingraph::{
    AnyTensor, Config, DType, Dyn, Effort, ExportOptions, Graph, ImportOptions, Plan, Result,
    Session, feeds, graph,
};
use ndarray::s;

use crate::support::{assert_all, random};

const N: usize = 60;
const MATRIX_VECTOR: f64 = (2 * N * N) as f64;
const MATRIX_MATRIX: f64 = (2 * N * N * N) as f64;

graph! {
    fn inline(a: f32[N, N], b: f32[N, N], v: f32[N]) -> f32[N] { a @ b @ v }
    fn indexed(a: f32[N, N], b: f32[N, N], v: f32[N]) -> f32[N] {
        let y[i] = a[i, j] * b[j, k] * v[k];
        y
    }
    fn averaged(a: f32[N, N], b: f32[N, N], v: f32[N]) -> f32[N] {
        let y[i] = mean[j, k](a[i, j] * b[j, k] * v[k]);
        y
    }
    fn grouped_well(a: f32[N, N], b: f32[N, N], v: f32[N]) -> f32[N] {
        let y[i] = sum[j, k](a[i, j] * (b[j, k] * v[k]));
        y
    }
    fn scaled_inside(a: f32[N, N], b: f32[N, N], v: f32[N]) -> f32[N] {
        let y[i] = sum[j, k](2 * a[i, j] * b[j, k] * v[k] / 3);
        y
    }

    fn in_parentheses(a: f32[N, N], b: f32[N, N], v: f32[N]) -> f32[N] { (a @ b) @ v }
    fn indexed_in_parentheses(a: f32[N, N], b: f32[N, N], v: f32[N]) -> f32[N] {
        let y[i] = (a[i, j] * b[j, k]) * v[k];
        y
    }
    fn by_lets(a: f32[N, N], b: f32[N, N], v: f32[N]) -> f32[N] {
        let ab[i, k] = a[i, j] * b[j, k];
        let y[i] = ab[i, k] * v[k];
        y
    }
    fn product(a: f32[N, N], b: f32[N, N]) -> f32[N, N] { tensordot(a, b, axes = 1) }
    fn by_a_call(a: f32[N, N], b: f32[N, N], v: f32[N]) -> f32[N] { product(a, b) @ v }
    fn transposed(a: f32[N, N], b: f32[N, N], v: f32[N]) -> f32[N] { transpose(a @ b) @ v }
    fn scaled(a: f32[N, N], b: f32[N, N], v: f32[N]) -> f32[N] { (0.5 * (a @ b)) @ v }
    fn divided(a: f32[N, N], b: f32[N, N], v: f32[N]) -> f32[N] { let ab = a @ b / 2; ab @ v }
    fn by_a_sum(a: f32[N, N], b: f32[N, N], v: f32[N]) -> f32[N] {
        let terms = (a @ b) * v;
        let y[i] = sum[k](terms[i, k]);
        y
    }

    fn pinned_whole(a: f32[N, N], b: f32[N, N], v: f32[N]) -> f32[N] {
        einsum("ij,jk,k->i", a, b, v, order = [(0, 1), (0, 1)])
    }
    fn pinned_first(a: f32[N, N], b: f32[N, N], v: f32[N]) -> f32[N] {
        einsum("ij,jk->ik", a, b, order = [(0, 1)]) @ v
    }
    fn pinned_last(a: f32[N, N], b: f32[N, N], v: f32[N]) -> f32[N] {
        einsum("ik,k->i", a @ b, v, order = [(0, 1)])
    }
    fn not_linear(a: f32[N, N], b: f32[N, N], v: f32[N]) -> f32[N] { relu(a @ b) @ v }
    fn needed_anyway(a: f32[N, N], b: f32[N, N], v: f32[N]) -> f32[N] {
        let ab = a @ b;
        let y[i] = (ab @ v)[i] + max[k](ab[i, k]);
        y
    }

    fn diagonal(a: f32[N, N], b: f32[N, N]) -> f32[N] {
        let d[i] = (a @ b)[i, i];
        d
    }
    fn row_sums(a: f32[N, N], b: f32[N, N]) -> f32[N] {
        let s[i] = sum[k]((a @ b)[i, k]);
        s
    }
    fn by_terms(a: f32[N, N], b: f32[N, N]) -> f32[N, N] {
        let terms[i, j, k] = a[i, j] * b[j, k];
        let c[i, k] = sum[j](terms[i, j, k]);
        c
    }
    fn masked_inside(a: f32[N, N], b: f32[N, N]) -> f32[N, N] {
        let c[i, k] = sum[j](a[i, j] * b[j, k] * a[i, k]);
        c
    }
    fn integers(a: i32[N, N], v: i32[N]) -> i32[N] { let square = a @ a; square @ v }
    fn slope(a: f32[N, N], b: f32[N, N], v: f32[N]) -> f32[N, N] {
        grad(v @ ((a @ b + 1) @ v), b)
    }
    fn traced(a: f32[N, N], b: f32[N, N]) -> f32[1] { [einsum("ii", a @ b)] }
}

#[test]
fn a_chain_starts_at_its_vector() {
    let [a, b, v] = [random(1, &[N, N]), random(2, &[N, N]), random(3, &[N])];
    let plans = spellings!(inline, indexed, averaged, grouped_well, scaled_inside => (&a, &b, &v));
    assert_all(&plans, |plan| {
        plan.flops() == 2.0 * MATRIX_VECTOR && !has_note(plan)
    });
}

fn has_note(plan: &Plan) -> bool {
    plan.to_string().contains("note: another grouping")
}

#[test]
fn a_grouping_that_is_written_stays_and_a_far_cheaper_one_is_noted() {
    let [a, b, v] = [random(1, &[N, N]), random(2, &[N, N]), random(3, &[N])];
    let plans = spellings!(
        in_parentheses, indexed_in_parentheses, by_lets, by_a_call, transposed, scaled, divided, by_a_sum => (&a, &b, &v)
    );
    assert_all(&plans, |plan| {
        plan.flops() >= MATRIX_MATRIX && has_note(plan)
    });
    let text = plan!(by_lets(&a, &b, &v)).to_string();
    assert!(
        text.contains("\nnote: another grouping of `ab`, `y` would be 30 times cheaper\n2 steps"),
        "{text}"
    );

    let plans = spellings!(row_sums, masked_inside => (&a, &b));
    assert_all(&plans, has_note);
}

#[test]
fn a_grouping_that_is_only_a_little_cheaper_is_not_noted() {
    graph! {
        fn narrow<K>(a: f32[N, N], v: f32[N, K]) -> f32[N, K] { (a @ a) @ v }
    }
    let a = random(1, &[N, N]);
    assert!(has_note(&plan!(narrow(&a, &random(2, &[N, 3])))));
    assert!(!has_note(&plan!(narrow(&a, &random(2, &[N, 4])))));
}

#[test]
fn integers_and_what_grad_writes_are_regrouped_freely() {
    let [a, b, v] = [random(1, &[N, N]), random(2, &[N, N]), random(3, &[N])];
    let whole = [&a, &v].map(|x| x.mapv(|x| (9.0 * x) as i32));
    let plans = [
        ("integers", plan!(integers(&whole[0], &whole[1]))),
        ("slope", checked!(slope(&a, &b, &v))),
    ];
    assert_all(&plans, |plan| {
        plan.flops() <= 2.0 * MATRIX_VECTOR && !has_note(plan)
    });
}

#[test]
fn what_grad_wrote_is_still_free_in_a_reloaded_graph() -> Result<()> {
    let (graph, reloaded) = (Graph::new(), Graph::new());
    let m = graph
        .input("m", DType::F32, [N, N])?
        .typed::<f32, (Dyn, Dyn)>()?;
    let v = graph.input("v", DType::F32, [N])?.typed::<f32, (Dyn,)>()?;
    let name = slope(&m, &m, &v)?.name().to_owned();
    reloaded.import_graph_def(
        &graph.as_graph_def(&ExportOptions::default())?,
        &ImportOptions::default().prefix(""),
    )?;
    let (m, v) = (random(1, &[N, N]), random(2, &[N]));
    let plan = Session::new(&reloaded).plan(&*name, feeds!["m" => &m, "v" => &v])?;
    assert!(plan.flops() <= 2.0 * MATRIX_VECTOR, "{plan}");
    Ok(())
}

#[test]
fn a_product_that_is_pinned_or_needed_stays() {
    let [a, b, v] = [random(1, &[N, N]), random(2, &[N, N]), random(3, &[N])];
    let plans = spellings!(
        pinned_whole, pinned_first, pinned_last, not_linear, needed_anyway => (&a, &b, &v)
    );
    assert_all(&plans, |plan| {
        plan.flops() == MATRIX_MATRIX + MATRIX_VECTOR && !has_note(plan)
    });
}

#[test]
fn a_sum_or_a_diagonal_of_one_product_never_builds_it() {
    let [a, b] = [random(1, &[N, N]), random(2, &[N, N])];
    let plans = spellings!(diagonal, traced => (&a, &b));
    assert_eq!(checked!(by_terms(&a, &b)).flops(), MATRIX_MATRIX);
    assert_all(&plans, |plan| {
        plan.flops() <= MATRIX_VECTOR && plan.peak_bytes() < N * N
    });
}

#[test]
fn a_plan_follows_the_public_order_at_each_effort() -> Result<()> {
    let extents = [30, 5, 40, 7, 50, 3, 20];
    let labels: Vec<[usize; 2]> = (0..6).map(|link| [link, link + 1]).collect();
    let graph = Graph::new();
    let ones = |&[i, j]: &[usize; 2]| graph.ones(DType::F32, [extents[i], extents[j]]);
    let operands = labels.iter().map(|link| graph.variable("m", &ones(link)?));
    let operands = operands.collect::<Result<Vec<_>>>()?;
    let searched = AnyTensor::contract(&operands, &labels, &[0, 6])?;
    for effort in [Effort::Quick, Effort::Normal, Effort::Thorough] {
        let config = Config::default().effort(effort);
        let order = eingraph::contraction_order(&labels, &[0, 6], &extents, &config)?;
        let pinned = AnyTensor::contract_in_order(&operands, &labels, &[0, 6], order.pairs())?;
        let session = Session::with_config(&graph, &config);
        assert_eq!(
            session.plan(&searched, feeds![])?.flops(),
            2.0 * order.cost()
        );
        assert_eq!(session.plan(&pinned, feeds![])?.flops(), 2.0 * order.cost());
    }
    Ok(())
}

#[test]
fn a_long_chain_is_one_product() {
    graph! {
        fn long(m: f32[N, N], v: f32[N]) -> f32[N] {
            m @ m @ m @ m @ m @ m @ m @ m @ m @ m @ m @ m @ m @ m @ m @ m @ m @ m @ m @ m @ m @ m @ m @ m @ m
                @ m @ m @ m @ m @ m @ v
        }
    }
    let (m, v) = (random(1, &[N, N]) / 4.0, random(2, &[N]));
    assert_eq!(checked!(long(&m, &v)).flops(), 30.0 * MATRIX_VECTOR);
}

#[test]
fn a_chain_has_the_value_of_its_steps_at_every_rank() {
    graph! {
        fn chains(v: f32[3], m: f32[3, 3], one: f32[1, 3, 3], many: f32[3, 3, 3]) -> f32[2, 8, 3] {
            let whole = [v @ many @ v, many @ v @ m @ v];
            let steps = [(v @ many) @ v, ((many @ v) @ m) @ v];
            let whole = concat([whole, one @ m @ many @ v, reshape(m @ v @ many @ one, [3, 3])], 0);
            let steps = concat([steps, ((one @ m) @ many) @ v, reshape(((m @ v) @ many) @ one, [3, 3])], 0);
            [whole, steps]
        }
    }
    let [v, m, one, many] = [&[3][..], &[3, 3], &[1, 3, 3], &[3, 3, 3]]
        .map(|shape| random(shape.iter().sum::<usize>() as u64, shape).mapv(|x| (9.0 * x).round()));
    let both = chains::run(&v, &m, &one, &many).unwrap();
    assert_eq!(both.slice(s![0, .., ..]), both.slice(s![1, .., ..]));
}

//! Under a memory limit, contractions are sliced and other steps tiled, or the run is refused.

use eingraph::{AnyTensor, Config, DType, Error, Feeds, Graph, Result, Session, graph};
use ndarray::{Array2, ShapeBuilder};

use crate::support::{assert_all, assert_close, plain, random};

graph! {
    /// Every order of a tetrahedron has an intermediate with four indices.
    fn tetrahedron<N>(a: f32[N, N, N], b: f32[N, N, N]) -> f32[1] {
        [einsum("ijk,ilm,jln,kmn->", a, b, a, b)]
    }
    fn open_ring<N>(a: f32[N, N, N], b: f32[N, N, N]) -> f32[N, N] {
        einsum("ijk,ilm,jlp,kmq->pq", a, b, a, b)
    }
    fn by_lets<N>(a: f32[N, N, N], b: f32[N, N, N]) -> f32[N, N] {
        let pair[j, k, l, m] = a[i, j, k] * b[i, l, m];
        let three[k, m, p] = pair[j, k, l, m] * a[j, l, p];
        einsum("kmp,kmq->pq", three, b)
    }
    fn closed_by_lets<N>(a: f32[N, N, N], b: f32[N, N, N]) -> f32[1] {
        let pair[j, k, l, m] = a[i, j, k] * b[i, l, m];
        let other[j, k, l, m] = a[j, l, n] * b[k, m, n];
        [einsum("jklm,jklm->", pair, other)]
    }
    fn pinned<N>(a: f32[N, N, N], b: f32[N, N, N]) -> f32[N, N] {
        einsum("ijk,ilm,jlp,kmq->pq", a, b, a, b, order = [(0, 1), (0, 1), (0, 1)])
    }

    fn layers<N, D, H>(x: f32[N, D], w: f32[D, H]) -> f32[N, D] { tanh(x @ w) @ transpose(w) }
    fn scanned<N, D, H>(x: f32[N, D], w: f32[D, H]) -> f32[N] {
        let sums[n, h] = cumsum[h]((x @ w)[n, h]);
        let most[n] = max[h](sums[n, h]);
        most
    }
    fn loss<N, D, H>(x: f32[N, D], w: f32[D, H]) -> f32[1] {
        let logits = x @ w;
        [mean[n](logsumexp[h](logits[n, h]))]
    }
    fn energy<N, D, H>(x: f32[N, D], w: f32[D, H]) -> f32[1] {
        let hidden = tanh(x @ w);
        [mean[n, h](hidden[n, h] * hidden[n, h])]
    }
    fn gram<N, D, H>(x: f32[N, D], w: f32[D, H]) -> f32[D, D] {
        let hidden = tanh(x @ w);
        einsum("nd,nh,eh->de", x, hidden, w) / N
    }
    fn greatest<N, D, H>(x: f32[N, D], w: f32[D, H]) -> f32[1] { [max[n, h]((x @ w)[n, h])] }
    fn least_off_diagonal<N, D, H>(x: f32[N, D], w: f32[D, H]) -> f32[1] {
        [min[h, n](if n == h { inf } else { sum[d](x[n, d] * w[d, h]) })]
    }
    fn any_large<N, D, H>(x: f32[N, D], w: f32[D, H]) -> f32[1] {
        let is_large = abs(x @ w) > 2;
        [any[...](is_large[...]) as f32]
    }
    fn gradient<N, D, H>(x: f32[N, D], w: f32[D, H]) -> f32[D, H] { transpose(x) @ tanh(x @ w) }
}

fn within(bytes: usize) -> Config {
    Config::default().memory_limit(bytes)
}

macro_rules! limited {
    ($($function:ident),* => $arguments:tt, $limit:expr) => {
        let free = [$((stringify!($function), plan!($function $arguments))),*];
        assert_all(&free, |plan| plan.peak_bytes() > $limit);
        let plans = [$((stringify!($function), checked!($function $arguments, within($limit)))),*];
        assert_all(&plans, |plan| plan.peak_bytes() <= $limit);
    };
}

#[test]
fn a_network_is_sliced_to_fit() {
    let [a, b] = [1, 2].map(|seed| random(seed, &[17, 17, 17]) / 4.0);
    for limit in [150_000, 50_000] {
        limited!(tetrahedron, open_ring, by_lets, closed_by_lets, pinned => (&a, &b), limit);
    }
    let plan = checked!(tetrahedron(&a, &b), plain().memory_limit(10_000));
    assert!(plan.to_string().contains("slices"), "{plan}");
}

#[test]
fn other_steps_are_tiled_to_fit() {
    let [x, w] = [random(1, &[301, 4]), random(2, &[4, 203])];
    for limit in [100_000, 20_000] {
        limited!(layers, scanned, loss, energy, gram, gradient => (&x, &w), limit);
        limited!(greatest, least_off_diagonal, any_large => (&x, &w), limit);
    }
}

#[test]
fn slices_give_the_same_bits_on_any_threads_and_fill_any_destination() -> Result<()> {
    let [a, b] = [1, 2].map(|seed| random(seed, &[17, 17, 17]) / 4.0);
    let on = |threads| pinned::prepare(&within(20_000).threads(threads));
    let (expected, plan) = (on(1)?.run(&a, &b)?, on(1)?.plan(&a, &b)?);
    for threads in [2, 5] {
        assert_eq!(on(threads)?.run(&a, &b)?, expected);
        let mut stale = Array2::from_elem((17, 17).f(), f32::NAN);
        on(threads)?.run_into(&a, &b, &mut stale)?;
        assert_close(stale, expected.clone(), &plan);
    }
    Ok(())
}

#[test]
fn a_limit_that_is_not_reached_slices_nothing() {
    let [a, b] = [1, 2].map(|seed| random(seed, &[9, 9, 9]));
    let free = plan!(open_ring(&a, &b));
    let limited = plan!(open_ring(&a, &b), within(free.peak_bytes()));
    assert_eq!(limited.to_string(), free.to_string());
}

#[test]
fn results_that_pass_the_limit_are_refused() -> Result<()> {
    let [x, w] = [random(1, &[300, 4]), random(2, &[4, 200])];
    let prepared = layers::prepare(&within(4000))?;
    match prepared.run(&x, &w).unwrap_err() {
        Error::OutOfMemory { bytes, limit, .. } => assert!(bytes >= 4800 && limit == Some(4000)),
        error => panic!("{error}"),
    }
    // The caller's own memory does not count.
    let mut y = Array2::zeros((300, 4));
    prepared.run_into(&x, &w, &mut y)?;
    assert_close(y, layers::run(&x, &w)?, &plan!(layers(&x, &w)));
    Ok(())
}

/// A closed grid of tensors, each joined to its neighbours, with its edges wrapped round.
#[test]
fn slicing_finds_an_order_that_suits_the_slices() -> Result<()> {
    const SIDE: usize = 7;
    let bond =
        |row: usize, column: usize, down: usize| 2 * (row % SIDE * SIDE + column % SIDE) + down;
    let labels = Vec::from_iter((0..SIDE * SIDE).map(|site| {
        let (row, column) = (site / SIDE, site % SIDE);
        [
            bond(row, column, 0),
            bond(row, column + 1, 0),
            bond(row, column, 1),
            bond(row + 1, column, 1),
        ]
    }));
    let graph = Graph::new();
    let sites = vec![graph.input("site", DType::F32, [3; 4])?; labels.len()];
    let site = random(1, &[3; 4]);
    let plan = |order: &[(usize, usize)], config: &Config| {
        let total = AnyTensor::contract_in_order(&sites, &labels, &[], order)?;
        Session::with_config(&graph, config).plan(&total, Feeds::new().with(&sites[0], &site))
    };
    let quick = Config::default().effort(eingraph::Effort::Quick);
    let order = eingraph::contraction_order(&labels, &[], &[3; 2 * SIDE * SIDE], &quick)?;
    let limited = quick
        .clone()
        .memory_limit(plan(&[], &quick)?.peak_bytes() / 100);
    let (free, pinned) = (plan(&[], &limited)?, plan(order.pairs(), &limited)?);
    assert!(
        2.0 * free.flops() < pinned.flops(),
        "{} {}",
        free.flops(),
        pinned.flops()
    );
    Ok(())
}

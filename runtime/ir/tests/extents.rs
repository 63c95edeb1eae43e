//! Extent algebra against plain integer arithmetic, and the verdicts that the checker relies on.

use eingraph_ir::{Extent, Symbol, SymbolKind, solve};
use fastrand::Rng;

fn symbol(kind: SymbolKind, name: &str) -> Extent {
    Symbol {
        kind,
        id: name.as_bytes()[0].into(),
        name: name.into(),
    }
    .into()
}

fn dimension(name: &str) -> Extent {
    symbol(SymbolKind::Dimension, name)
}

fn int(value: i64) -> Extent {
    Extent::from_i64(value)
}

/// A random expression over `A`, `B` and `C`, with its value at `point` unless it divides by zero.
fn expression(rng: &mut Rng, depth: usize, point: [i64; 3]) -> (Extent, Option<i64>) {
    if depth == 0 {
        let (which, number) = (rng.usize(..5), rng.i64(0..7));
        return match ["A", "B", "C"].get(which) {
            Some(name) => (dimension(name), Some(point[which])),
            None => (int(number), Some(number)),
        };
    }
    let [(a, x), (b, y)] = [(); 2].map(|()| {
        let depth = rng.usize(..depth);
        expression(rng, depth, point)
    });
    let both = x.zip(y);
    match rng.u8(..6) {
        0 => (a + b, both.map(|(x, y)| x + y)),
        1 => (a - b, both.map(|(x, y)| x - y)),
        2 => (a * b, both.map(|(x, y)| x * y)),
        3 => (a.minimum(&b), both.map(|(x, y)| x.min(y))),
        4 => (a.maximum(&b), both.map(|(x, y)| x.max(y))),
        _ => (
            a / b,
            both.filter(|&(_, y)| y != 0)
                .map(|(x, y)| (x as f64 / y as f64).floor() as i64),
        ),
    }
}

#[test]
fn normalising_keeps_values_and_verdicts_true() {
    for seed in 0..20_000 {
        let rng = &mut Rng::with_seed(seed);
        let point = [(); 3].map(|()| rng.i64(0..12));
        let ((a, Some(x)), (b, Some(y))) = (expression(rng, 4, point), expression(rng, 2, point))
        else {
            continue;
        };
        let value =
            a.substitute(&|symbol| Some(int(point[symbol.id as usize - usize::from(b'A')])));
        assert_eq!(value.known(), Some(x), "{a} at {point:?}");
        assert!(
            a.at_most(&b).is_none_or(|verdict| verdict == (x <= y)),
            "{a} <= {b} at {point:?}"
        );
        assert!(
            a.equals(&b) != Some(true) || x == y,
            "{a} == {b} at {point:?}"
        );
    }
}

#[test]
fn equality_is_decided_or_deferred() {
    let [n, m, h] = ["N", "M", "H"].map(dimension);
    let width = symbol(SymbolKind::Const, "WIDTH");
    assert_eq!((&(&n * &h) / &h).equals(&n), Some(true));
    assert_eq!(
        ((&n - &int(3)) / int(2) + int(1)).equals(&((&n * &int(2) - int(2)) / int(4))),
        Some(true)
    );
    assert_eq!(n.equals(&m), Some(false));
    assert_eq!(n.equals(&width), Some(false));
    assert_eq!((&n / &int(2)).equals(&m), Some(false));
    assert_eq!((&(&n / &h) * &h).equals(&n), None);
    assert_eq!((&n * &width).equals(&(&n * &int(4))), None);
    assert_eq!(
        (&n * &width).const_equations(&(&n * &int(4))),
        Some(vec![(width, int(4))])
    );
}

#[test]
fn padded_and_strided_stages_simplify() {
    let [n, k, s] = ["N", "K", "S"].map(dimension);
    let stage = |n: &Extent, padding: Extent, size: &Extent, stride: &Extent| {
        (n + &padding - size.clone()) / stride.clone() + int(1)
    };
    let same = (&k - &int(1)) / int(2) + &k / &int(2);
    assert_eq!(stage(&n, same, &k, &int(1)), n);
    assert_eq!(stage(&n, int(0), &k, &k), &n / &k);
    assert_eq!(stage(&(&s * &n), &k - &int(1), &k, &s), n);
    let halved = |n: Extent, _| stage(&n, int(2), &int(3), &int(2));
    assert_eq!((0..5).fold(n.clone(), halved), (&n + &int(31)) / int(32));
    assert_eq!(&n / &int(2) / int(3), &n / &int(6));
    assert_eq!(
        (&n - &(&n / &int(2))).equals(&((&n + &int(1)) / int(2))),
        Some(true)
    );
    let thirds = (0..3).map(|shift| (&n + &int(shift)) / int(3));
    assert_eq!(thirds.fold(int(0), |sum, third| sum - third), int(0) - n);
}

#[test]
fn a_candidate_that_cannot_win_is_dropped() {
    let [n, m, h] = ["N", "M", "H"].map(dimension);
    assert_eq!(n.minimum(&(&n + &int(1))), n);
    assert_eq!(n.maximum(&int(0)), n);
    assert_eq!(n.maximum(&(&n / &int(2))), n);
    assert_eq!(n.minimum(&n.maximum(&m)), n);
    assert_eq!(m.minimum(&n), n.minimum(&m));
    assert_eq!(m.minimum(&n).minimum(&h), h.minimum(&n).minimum(&m));
    assert_eq!(n.minimum(&int(5)).minimum(&int(3)), int(3).minimum(&n));
    assert!(!n.minimum(&Extent::INVALID).is_valid());
}

#[test]
fn extremes_are_compared_by_cases() {
    let [n, m, h] = ["N", "M", "H"].map(dimension);
    let (least, most) = (m.minimum(&n), m.maximum(&n));
    let width = symbol(SymbolKind::Const, "WIDTH");
    for (left, right) in [
        (least.clone(), m.clone()),
        (n.clone(), most.clone()),
        (least.clone(), most.clone()),
        (&least * &h, &n * &h),
        (&least * &least, &m * &n),
        (&least / &int(2), m.clone()),
        (&(&least / &int(4)) * &int(4), n.clone()),
        (n.minimum(&width), width.clone()),
        (int(0), (&n - &m).maximum(&int(0))),
    ] {
        assert_eq!(left.at_most(&right), Some(true), "{left} <= {right}");
    }
    assert_eq!(m.at_most(&least), None);
    assert_eq!((&m + &int(1)).at_most(&least), Some(false));

    let next = |x: &Extent| x + &int(1);
    assert_eq!(
        next(&m).minimum(&next(&n)).equals(&next(&least)),
        Some(true)
    );
    assert_eq!((&least + &most).equals(&(&m + &n)), Some(true));
    assert_eq!(least.equals(&m), Some(false));
    assert_eq!(n.minimum(&int(3)).equals(&int(3)), Some(false));
    assert_eq!((&least * &most).equals(&(&m * &n)), Some(true));
    assert_eq!((&(&least / &int(2)) * &int(2)).equals(&least), None);
    assert_eq!(width.minimum(&int(8)).equals(&width), None);
}

#[test]
fn a_proof_with_too_many_cases_is_given_up() {
    let pair = |id: u64| {
        let [a, b] = [2 * id, 2 * id + 1].map(|id| {
            let (kind, name) = (SymbolKind::Dimension, "N".into());
            Extent::from(Symbol { kind, id, name })
        });
        a.minimum(&b) - (&a - &b).minimum(&int(0)) - b
    };
    let zero = (0..16).map(pair).fold(int(0), |sum, term| sum + term);
    assert!(zero.is_valid());
    assert_eq!(pair(0).equals(&int(0)), Some(true));
    assert_eq!(zero.equals(&int(0)), None);
}

#[test]
fn overflow_and_runaway_growth_are_invalid() {
    assert!(!(int(i64::MAX) + int(1)).is_valid());
    assert!(!(dimension("N") / int(0)).is_valid());
    let squared = (0..64).fold(dimension("N") + dimension("M"), |extent, _| {
        &extent * &extent
    });
    assert!(!squared.is_valid());
}

#[test]
fn extents_print_as_written() {
    let [n, k] = ["N", "K"].map(dimension);
    assert_eq!((&n - &k + int(1)).to_string(), "N - K + 1");
    assert_eq!((int(5) - &n * &int(2)).to_string(), "5 - 2 * N");
    assert_eq!((&n / &int(12) * int(12)).to_string(), "12 * (N / 12)");
    assert_eq!(((&n - &k) / int(2) + int(1)).to_string(), "(N - K) / 2 + 1");
    assert_eq!((n.minimum(&k) / int(2)).to_string(), "min(K, N) / 2");
    assert_eq!(
        (int(0).maximum(&(&n - &k)) * k).to_string(),
        "K * max(N - K, 0)"
    );
}

#[test]
fn dimensions_are_solved_one_at_a_time() {
    let [n, h, d] = ["N", "H", "D"].map(dimension);
    let (merged, padded) = (&h * &d, &n * &int(2) + h.clone());
    let solution = solve(
        &[(&merged, &int(12)), (&padded, &int(13)), (&h, &int(3))],
        &|_| true,
    );
    assert_eq!(
        [&h, &d, &n].map(|extent| solution.apply(extent).known()),
        [Some(3), Some(4), Some(5)]
    );
    assert_eq!(solve(&[(&merged, &int(12))], &|_| true).apply(&d), d);
}

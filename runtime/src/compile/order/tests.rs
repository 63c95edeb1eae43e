//! Checks the searches against a slow, obvious model of a contraction.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::greedy::{self, Rule};
use super::network::{Network, Totals, step_score};
use super::{ContractionOrder, Effort, anneal, exact, pieces, search};

type Labels = BTreeSet<usize>;

#[derive(Debug)]
struct Case {
    operands: Vec<Vec<usize>>,
    output: Vec<usize>,
    extents: Vec<usize>,
}

impl Case {
    fn new(operands: &[&[usize]], output: &[usize], extents: &[usize]) -> Self {
        Self {
            operands: operands.iter().map(|labels| labels.to_vec()).collect(),
            output: output.to_vec(),
            extents: extents.to_vec(),
        }
    }

    /// Has scalars, repeated labels, labels with one use, hyper-indices and separate parts.
    fn random(n: usize, least_extent: usize, rng: &mut Rng) -> Self {
        let labels = rng.usize(1..=2 * n);
        let operand = |_| (0..rng.usize(..5)).map(|_| rng.usize(..labels)).collect();
        let operands: Vec<Vec<usize>> = (0..n).map(operand).collect();
        let used: Labels = operands.iter().flatten().copied().collect();
        Self {
            operands,
            output: used.into_iter().filter(|_| rng.u8(..5) == 0).collect(),
            extents: (0..labels).map(|_| rng.usize(least_extent..7)).collect(),
        }
    }

    /// A product of matrices, where matrix `i` is `extents[i]` by `extents[i + 1]`.
    fn chain(extents: Vec<usize>) -> Self {
        let n = extents.len() - 1;
        Self {
            operands: (0..n).map(|i| vec![i, i + 1]).collect(),
            output: vec![0, n],
            extents,
        }
    }

    fn network(&self) -> Network {
        Network::new(&self.operands, &self.output, &self.extents)
    }

    fn search(&self, effort: Effort) -> ContractionOrder {
        search(&self.operands, &self.output, &self.extents, effort)
    }

    fn sets(&self) -> Vec<Labels> {
        let set = |labels: &Vec<usize>| labels.iter().copied().collect();
        self.operands.iter().map(set).collect()
    }

    fn size(&self, labels: &Labels) -> f64 {
        if labels.iter().any(|&label| self.extents[label] == 0) {
            return 0.0;
        }
        let extents = labels.iter().map(|&label| self.extents[label] as f64);
        extents.product()
    }

    /// The part of `labels` that the output or one of `others` has.
    fn needed(&self, mut labels: Labels, others: &[Labels]) -> Labels {
        labels.retain(|x| self.output.contains(x) || others.iter().any(|set| set.contains(x)));
        labels
    }

    /// Takes one step on `list`, and returns its multiply-adds and the size of its result.
    fn step(&self, list: &mut Vec<Labels>, (low, high): (usize, usize)) -> (f64, f64) {
        assert!(low < high);
        let all = &list.remove(high) | &list.remove(low);
        let multiply_adds = self.size(&all);
        let result = self.needed(all, list);
        let size = self.size(&result);
        list.push(result);
        (multiply_adds, size)
    }

    /// The least score of any sequence of steps on `list`.
    fn brute_force(&self, list: &[Labels]) -> f64 {
        let pairs = (0..list.len()).flat_map(|high| (0..high).map(move |low| (low, high)));
        let scores = pairs.map(|pair| {
            let mut rest = list.to_vec();
            let (multiply_adds, size) = self.step(&mut rest, pair);
            step_score(multiply_adds, size) + self.brute_force(&rest)
        });
        scores.reduce(f64::min).unwrap_or(0.0)
    }

    /// Checks that `order` uses each tensor once, and that its pairs, steps and totals agree.
    #[track_caller]
    fn verify(&self, order: &ContractionOrder) {
        let n = self.operands.len();
        assert_eq!(order.pairs().len(), n.saturating_sub(1));
        assert_eq!(order.steps().len(), order.pairs().len());
        let (mut list, mut ids) = (self.sets(), Vec::from_iter(0..n));
        let (mut cost, mut peak) = (0.0, 0.0_f64);
        for (step, &(low, high)) in order.pairs().iter().enumerate() {
            let (right, left) = (ids.remove(high), ids.remove(low));
            assert_eq!(order.steps()[step], (left, right));
            ids.push(n + step);
            let (multiply_adds, size) = self.step(&mut list, (low, high));
            cost += multiply_adds;
            peak = peak.max(size);
        }
        assert_eq!((order.cost(), order.peak()), (cost, peak), "{self:?}");
    }

    #[track_caller]
    fn check(&self, effort: Effort) -> ContractionOrder {
        let order = self.search(effort);
        self.verify(&order);
        order
    }
}

#[test]
fn exact_search_matches_brute_force() {
    let mut rng = Rng::with_seed(1);
    for n in [3, 4, 4, 5, 5, 5].repeat(25).into_iter().chain([6; 4]) {
        let case = Case::random(n, 1, &mut rng);
        let sets = case.sets();
        let summed_alone = (0..n).map(|id| {
            let mut others = sets.clone();
            case.needed(others.remove(id), &others)
        });
        let least = case.brute_force(&summed_alone.collect::<Vec<_>>());
        let order = case.check(Effort::Quick);
        let found = case.network().simplified().totals(order.steps());
        assert_eq!(found.score, least, "{case:?}");
    }
}

#[test]
fn random_networks_get_valid_and_repeatable_orders() {
    let mut rng = Rng::with_seed(2);
    for n in 1..50 {
        let case = Case::random(n, n % 3, &mut rng);
        let effort = [Effort::Normal, Effort::Quick][usize::from(n % 8 != 0)];
        assert_eq!(case.check(effort), case.search(effort));
    }
    Case::random(11, 2, &mut rng).check(Effort::Thorough);
}

#[test]
fn greedy_trials_know_their_score_and_keep_to_their_limit() {
    let mut rng = Rng::with_seed(3);
    for trial in 0..40 {
        let case = Case::random(20, 2, &mut rng);
        let network = case.network().simplified();
        let rule = Rule::of_trial(trial % 4, 20, &mut rng);
        let run = |limit| greedy::trial(&network, rule, limit, &mut rng.clone()).0;
        let found = run(f64::INFINITY).unwrap();
        assert_eq!(found.score, network.totals(&found.steps).score);
        assert!(run(found.score).is_some());
        assert!(run(found.score * 0.99).is_none());
        case.verify(&ContractionOrder::new(&case.network(), found.steps));
    }
}

#[test]
fn annealing_comes_close_to_the_exact_order() {
    let mut rng = Rng::with_seed(4);
    let mut product = 1.0;
    for _ in 0..20 {
        let network = Case::random(9, 2, &mut rng).network().simplified();
        let left_to_right: Vec<_> = (0..8)
            .map(|s| (if s == 0 { 0 } else { 8 + s }, s + 1))
            .collect();
        let annealed = anneal::steps(&network, &left_to_right, 300, 0.6, &mut rng);
        let ratio = network.totals(&annealed).score / network.totals(&exact::steps(&network)).score;
        assert!(ratio >= 1.0);
        product *= ratio;
    }
    assert!(product.powf(1.0 / 20.0) < 1.02, "{product}");
}

#[test]
fn pieces_add_up_to_the_whole() {
    let mut rng = Rng::with_seed(5);
    for limit in 2..12 {
        let case = Case::random(25, 2, &mut rng);
        let network = case.network().simplified();
        let order = case.search(Effort::Quick);
        let mut sum = 0.0;
        let steps = pieces::reorder(&network, order.steps(), limit, |piece, steps| {
            assert!(piece.operands.len() <= limit);
            sum += piece.totals(steps).score;
            steps.to_vec()
        });
        let Totals { score, .. } = network.totals(order.steps());
        assert_eq!((sum, network.totals(&steps).score), (score, score));
        case.verify(&ContractionOrder::new(&case.network(), steps));
    }
}

#[test]
fn fewer_than_three_operands_need_no_search() {
    let check = |case: Case| case.check(Effort::Thorough).cost();
    assert_eq!(check(Case::new(&[], &[], &[])), 0.0);
    assert_eq!(check(Case::new(&[&[0, 0, 1]], &[0], &[3, 4])), 0.0);
    assert_eq!(check(Case::new(&[&[], &[]], &[], &[])), 1.0);
    assert_eq!(check(Case::chain(vec![2, 3, 4])), 24.0);
}

#[test]
fn an_outer_product_comes_first_when_it_is_cheapest() {
    let case = Case::new(&[&[0, 1, 2], &[0], &[1]], &[2], &[3, 3, 100]);
    assert_eq!(case.check(Effort::Normal).pairs(), [(1, 2), (0, 1)]);
}

#[test]
fn memory_traffic_outweighs_a_few_multiply_adds() {
    // Left to right takes 144 multiply-adds, through 12 elements.
    // Right to left takes 140, through 20.
    let case = Case::chain(vec![3, 2, 4, 10]);
    assert_eq!(case.check(Effort::Normal).pairs()[0], (0, 1));
}

#[test]
fn an_empty_index_leaves_the_other_steps_cheap() {
    let case = Case::chain(vec![0, 1000, 1000, 1000, 1000]);
    assert_eq!(case.check(Effort::Normal).cost(), 0.0);
}

#[test]
fn costs_past_the_range_of_f64_are_infinite() {
    for n in [3, 8, 14] {
        // Every two operands share twenty huge indices.
        let mut case = Case::new(&vec![&[][..]; n], &[], &[]);
        for (low, high) in (0..n).flat_map(|high| (0..high).map(move |low| (low, high))) {
            for _ in 0..20 {
                case.operands[low].push(case.extents.len());
                case.operands[high].push(case.extents.len());
                case.extents.push(usize::MAX);
            }
        }
        assert_eq!(case.check(Effort::Quick).cost(), f64::INFINITY);
        *case.extents.last_mut().unwrap() = 0;
        assert!(!case.check(Effort::Quick).cost().is_nan());
    }
}

#[test]
fn costs_past_64_bits_are_still_minimised() {
    let huge = 1 << 31;
    let case = Case::chain([vec![huge; 20], vec![1 << 10]].concat());
    assert_eq!(case.check(Effort::Normal).cost(), 19.0 * 2_f64.powi(72));
}

#[test]
fn an_index_on_hundreds_of_operands_keeps_results_small() {
    let case = Case {
        operands: (0..300).map(|id| vec![0, 1 + id % 150]).collect(),
        output: vec![0],
        extents: vec![5; 151],
    };
    assert_eq!(case.check(Effort::Quick).peak(), 5.0);
}

#[test]
fn a_very_long_chain_needs_little_stack() {
    let case = Case::chain([vec![1], vec![8; 10_000]].concat());
    let thread = std::thread::Builder::new().stack_size(128 << 10);
    let order = thread.spawn(move || case.search(Effort::Quick)).unwrap();
    let order = order.join().unwrap();
    assert_eq!((order.cost(), order.peak()), (9_999.0 * 64.0, 8.0));
}

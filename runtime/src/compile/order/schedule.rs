//! Decides which searches to run on a network, and for how long.
//!
//! Work is counted in *sweeps*: one annealing move for each operand, at about 50 ns a move. The
//! budget follows the score of the best order so far, so it shrinks as the order improves.
//!
//! The constants were chosen on lattices, regular graphs, circuits, chains and factor graphs of 4
//! to 1,000 operands, against the best order that any search found for each.

use fastrand::Rng;

use super::greedy::{self, Rule};
use super::network::{Network, Scored, Step};
use super::{Effort, anneal, exact, pieces};
use crate::interrupt;

/// A move takes as long as a thousand multiply-adds, so this keeps the search to a fifth of the
/// contraction's own time, between the budget's floor and its ceiling.
const SCORE_PER_MOVE: f64 = 5e3;

/// Timed: the splits that the exact search tries in the time of one move.
const SPLITS_PER_MOVE: f64 = 8.0;

/// The budget is spent in about this many rounds. Several short rounds miss a good order less
/// often than one long one. With 4, one seed in 30 left a 6×6 lattice at 1.6 times its best cost.
const ROUNDS: usize = 12;

/// Timed: a round's greedy trials and exact pieces alone take longer than this many sweeps.
const SHORTEST_ROUND: usize = 32;

/// The starting temperatures of successive rounds. Large networks do best near 0.3, while small
/// ones need 0.6 or more to leave a local minimum.
const HEATS: [f64; 4] = [0.4, 1.0, 0.6, 0.3];

/// Larger networks are annealed in pieces of this many operands, since the annealer's memory is
/// operands times labels.
const ANNEALED_PIECE: usize = 2048;

/// The pieces that are solved exactly after each round, in turn. Changing the size moves the cuts.
/// Without them, one small network in a thousand ended over 1.25 times its best cost.
const EXACT_PIECES: [usize; 3] = [8, 7, 6];

/// The best order found for a simplified network of three operands or more.
pub(super) fn best_steps(network: &Network, effort: Effort) -> Vec<Step> {
    let budget = Budget::new(network, effort);
    if network.operands.len() <= EXACT_PIECES[0] || budget.affords_exact(0.0) {
        return exact::steps(network);
    }
    let mut search = Search {
        network,
        rng: Rng::with_seed(0),
        trials: 0,
    };
    let mut best = search.greedy(0).expect("the first trial has no limit");
    if budget.affords_exact(best.score) {
        return exact::steps(network);
    }
    let mut spent = 0;
    for round in 0.. {
        let allowed = budget.sweeps(best.score);
        let sweeps = (allowed / ROUNDS).max(SHORTEST_ROUND);
        spent += sweeps;
        if round > 0 && spent > allowed || interrupt::is_due() {
            break;
        }
        // Every other round makes new greedy orders, and the later of those start from one even
        // if it is worse: annealing seldom changes the overall shape of a large tree.
        let fresh = (round % 2 == 0)
            .then(|| search.greedy(sweeps / 2))
            .flatten();
        if let Some(fresh) = &fresh {
            keep_better(&mut best, fresh);
        }
        let start = fresh.as_ref().filter(|_| round > 0).unwrap_or(&best);
        let refined = search.refine(&start.steps, sweeps, round);
        keep_better(&mut best, &refined);
    }
    best.steps
}

/// Refines `steps` for as long as one round of [`best_steps`] would.
pub(super) fn one_round(
    network: &Network,
    steps: &[Step],
    effort: Effort,
    round: usize,
) -> Vec<Step> {
    if network.operands.len() <= EXACT_PIECES[0] {
        return exact::steps(network);
    }
    let sweeps = Budget::new(network, effort).sweeps(network.totals(steps).score);
    let mut search = Search {
        network,
        rng: Rng::with_seed(round as u64),
        trials: 0,
    };
    search
        .refine(steps, (sweeps / ROUNDS).max(SHORTEST_ROUND), round)
        .steps
}

/// A tie goes to `new`, so that refinement still counts when both scores are infinite.
fn keep_better(best: &mut Scored, new: &Scored) {
    if new.score <= best.score {
        best.clone_from(new);
    }
}

struct Search<'a> {
    network: &'a Network,
    rng: Rng,
    /// The number of the next greedy trial.
    trials: usize,
}

impl Search<'_> {
    /// The best of the greedy trials that fit in `sweeps`, and of two at least.
    ///
    /// Only the very first trial may end with an infinite score. The others stop when theirs
    /// overflows, since tensors with thousands of indices make a trial take quadratic time.
    fn greedy(&mut self, sweeps: usize) -> Option<Scored> {
        let n = self.network.operands.len();
        let mut best: Option<Scored> = None;
        let (enough, mut spent) = (self.trials + 2, 0);
        while self.trials < enough || spent < sweeps * n {
            let rule = Rule::of_trial(self.trials, n, &mut self.rng);
            let limit = match &best {
                Some(best) => best.score.min(f64::MAX),
                None if self.trials == 0 => f64::INFINITY,
                None => f64::MAX,
            };
            let (found, work) = greedy::trial(self.network, rule, limit, &mut self.rng);
            best = found.or(best);
            spent += work;
            self.trials += 1;
            if interrupt::is_due() {
                break;
            }
        }
        best
    }

    /// Anneals an order, then solves its small pieces exactly.
    fn refine(&mut self, steps: &[Step], sweeps: usize, round: usize) -> Scored {
        let heat = HEATS[round % HEATS.len()];
        let steps = pieces::reorder(self.network, steps, ANNEALED_PIECE, |piece, steps| {
            anneal::steps(piece, steps, sweeps, heat, &mut self.rng)
        });
        let limit = EXACT_PIECES[round % EXACT_PIECES.len()];
        let steps = pieces::reorder(self.network, &steps, limit, |piece, _| exact::steps(piece));
        let score = self.network.totals(&steps).score;
        Scored { steps, score }
    }
}

/// How many sweeps a network may have.
struct Budget {
    operands: f64,
    /// The time of one sweep, in moves on a network with few labels.
    moves_per_sweep: f64,
    floor: f64,
    ceiling: f64,
    /// The effort, as a multiple of the normal one.
    scale: f64,
}

impl Budget {
    fn new(network: &Network, effort: Effort) -> Self {
        let operands = network.operands.len() as f64;
        let piece_fraction = (ANNEALED_PIECE as f64 / operands).min(1.0);
        let labels = piece_fraction * network.indices.len() as f64;
        let hyper_indices = network.indices.iter().filter(|index| index.uses > 2);
        let hyper_legs = hyper_indices.map(|index| index.uses).sum::<usize>() as f64;
        // Timed: a move slows with the labels in its piece, and with those that its tensors share
        // without summing them.
        let moves_per_sweep = operands * (1.0 + labels / 1500.0) + hyper_legs / 3.0;
        Self {
            operands,
            moves_per_sweep,
            // With 256, some small networks ended over 1.25 times their best cost.
            floor: (3e5 / moves_per_sweep).min(1024.0),
            // Orders improve slowly past the first bound. The second is under a second.
            ceiling: (16.0 * operands).max(4096.0).min(1e7 / moves_per_sweep),
            scale: match effort {
                Effort::Quick => 1.0 / 16.0,
                Effort::Normal => 1.0,
                Effort::Thorough => 16.0,
            },
        }
    }

    fn sweeps(&self, score: f64) -> usize {
        let earned = score / SCORE_PER_MOVE / self.moves_per_sweep;
        (self.scale * earned.clamp(self.floor, self.ceiling)) as usize
    }

    fn affords_exact(&self, score: f64) -> bool {
        let splits = 3_f64.powi(self.operands as i32) / 2.0;
        splits <= SPLITS_PER_MOVE * self.operands * self.sweeps(score) as f64
    }
}

//! Keeps values over all pairs out of memory where tiling cannot: when several reducers read them,
//! along different axes, or before and after a loss.
//!
//! A term is *wide* if it dwarfs all that it is made from, as distances and attention's scores do.
//! Its *exits* are the smaller terms that read it. Each [`Sweep`] computes as many exits as one loop
//! over tiles can, and a later one computes the wide terms again, as FlashAttention's backward pass does.

use super::cut::may_be_cut;
use super::sweep::Sweep;
use super::tile::tile;
use crate::compile::cost::{self, Nanoseconds};
use crate::compile::lower::stored_terms;
use crate::compile::term::{Kind, Program, TermId, Unique};
use crate::interrupt;

/// A smaller term is worth storing, unless a cap says otherwise.
const MIN_BYTES: usize = 16 << 20;

/// How many times as large as its largest source a wide term is, without a cap and with one.
const MIN_EXPANSION: [usize; 2] = [16, 2];

/// The bytes of a family that matter less than time does.
const AFFORDABLE: f64 = (64 << 20) as f64;

/// How many times as long the sweeps may take as storing would: for such a family, for a larger one, and
/// under a cap.
const MAX_SLOWDOWN: [f64; 3] = [1.0, 2.5, 8.0];

/// The most sweeps over one family of wide terms.
const MAX_SWEEPS: usize = 8;

/// [Tiles](tile) a program for the CPU, after sweeping the wide terms that this would leave whole.
pub(crate) fn sweep_and_tile(mut program: Program, cap: Option<usize>) -> Program {
    let wide = wide_terms(&program, cap);
    let untiled = wide.contains(&true).then(|| program.clone());
    tile(&mut program, cap);
    let Some(mut swept) = untiled else {
        return program;
    };
    let mut families = families(&swept, &wide);
    let left = left_by_tiling(&swept, &program, cap).into_iter();
    let mut left = Vec::from_iter(left.filter_map(|id| families[id]));
    eingraph_ir::sort_by(&mut left, &Ord::cmp);
    left.dedup();
    let mut has_changed = false;
    for family in left.into_iter().take_while(|_| !interrupt::is_due()) {
        if let Some(found) = sweep_family(&swept, &families, family, cap) {
            (swept, families, has_changed) = (found.0, found.1, true);
        }
    }
    if !has_changed {
        return program;
    }
    tile(&mut swept, cap);
    swept
}

/// The terms of a program that its `tiled` form stores, whole or in tiles that are still large.
fn left_by_tiling(program: &Program, tiled: &Program, cap: Option<usize>) -> Vec<TermId> {
    let stored = stored_terms(tiled, false);
    let mut left =
        Vec::from_iter((0..stored.len()).filter(|&id| stored[id] && tiled[id].is_computed()));
    for root in left.clone() {
        let Kind::Loop(Unique(each)) = &tiled[root].kind else {
            continue;
        };
        let body = &each.bodies[0];
        let mut tiles = body.terms.iter().zip(stored_terms(body, false));
        if !tiles.any(|(term, stored)| {
            stored && term.is_computed() && term.bytes() > largest_stored(cap)
        }) {
            continue;
        }
        let mut inside = vec![root];
        while let Some(id) = inside.pop() {
            for &input in &program[id].inputs {
                if !tiled[root].inputs.contains(&input) && !left.contains(&input) {
                    left.push(input);
                    inside.push(input);
                }
            }
        }
    }
    left
}

fn largest_stored(cap: Option<usize>) -> usize {
    cap.map_or(MIN_BYTES, |cap| cap.min(MIN_BYTES))
}

fn wide_terms(program: &Program, cap: Option<usize>) -> Vec<bool> {
    let (least, mut wide) = (largest_stored(cap), vec![false; program.terms.len()]);
    if program.terms.iter().all(|term| term.bytes() <= least) {
        return wide;
    }
    // What a root or a step that cannot be cut reads is whole in memory anyway.
    let (readers, mut is_whole) = (program.readers(), wide.clone());
    program.roots().for_each(|root| is_whole[root] = true);
    for (id, term) in program.terms.iter().enumerate().rev() {
        let is_cut = may_be_cut(term) || matches!(term.kind, Kind::Scatter(_));
        is_whole[id] |= !is_cut;
        let is_view = matches!(term.kind, Kind::View(_) | Kind::Reshape);
        if readers[id] > 0 && (!is_cut || is_view && is_whole[id]) {
            term.inputs.iter().for_each(|&input| is_whole[input] = true);
        }
    }
    // The elements of each term's largest source. Bytes would set a mask apart from what it masks.
    let mut sources = vec![0; wide.len()];
    for (id, term) in program.terms.iter().enumerate() {
        let source = |&input: &TermId| match program.base(input) {
            base if wide[base] => sources[base],
            base => program[base].size(),
        };
        sources[id] = term.inputs.iter().map(source).max().unwrap_or(0);
        let reads_wide = term
            .inputs
            .iter()
            .any(|&x| wide[x] && program[x].size() <= term.size());
        wide[id] = match term.kind {
            _ if readers[id] == 0 || is_whole[id] => false,
            Kind::View(_) => wide[term.inputs[0]],
            _ => {
                (term.size().saturating_mul(term.dtype.size().max(4)) > least || reads_wide)
                    && term.size() / MIN_EXPANSION[usize::from(cap.is_some())] >= sources[id]
            }
        };
    }
    wide
}

/// A number for each wide term, which it shares with the wide terms that it reads.
fn families(program: &Program, wide: &[bool]) -> Vec<Option<usize>> {
    let mut parents = Vec::from_iter(0..wide.len());
    let root = |parents: &mut [usize], mut id: usize| {
        while parents[id] != id {
            (parents[id], id) = (parents[parents[id]], parents[id]);
        }
        id
    };
    for (id, term) in program.terms.iter().enumerate() {
        // An exit of two families makes them one, since a sweep that holds it must hold both.
        let mut members = term.inputs.iter().copied().chain([id]).filter(|&x| wide[x]);
        let Some(first) = members.next() else {
            continue;
        };
        for other in members {
            let [a, b] = [first, other].map(|x| root(&mut parents, x));
            parents[a.max(b)] = a.min(b);
        }
    }
    (0..wide.len())
        .map(|id| wide[id].then(|| root(&mut parents, id)))
        .collect()
}

/// The program with none of the family's terms left, if that pays, and the families of its terms.
fn sweep_family(
    program: &Program,
    families: &[Option<usize>],
    family: usize,
    cap: Option<usize>,
) -> Option<(Program, Vec<Option<usize>>)> {
    let stored = stored_terms(program, false);
    let (mut allowed, mut bytes): (Nanoseconds, f64) = (0.0, 0.0);
    for (id, term) in program.terms.iter().enumerate() {
        let is_own = |&id: &TermId| families[id] == Some(family);
        if is_own(&id) || term.inputs.iter().any(is_own) {
            allowed += program.work(term);
        }
        if is_own(&id) && stored[id] && term.is_computed() {
            allowed += cost::stored(term.bytes());
            bytes += term.bytes() as f64;
        }
    }
    allowed *= match cap {
        None if bytes <= AFFORDABLE => MAX_SLOWDOWN[0],
        None => MAX_SLOWDOWN[1],
        Some(_) => MAX_SLOWDOWN[2],
    };

    let (mut program, mut families) = (program.clone(), families.to_vec());
    for _ in 0..MAX_SWEEPS {
        let wide = Vec::from_iter(families.iter().map(Option::is_some));
        let own = Vec::from_iter(families.iter().map(|&own| own == Some(family)));
        let (next, origins, work) = Sweep::first(&program, &wide, &own, cap)?.apply()?;
        allowed -= work;
        families = origins.into_iter().map(|old| families[old]).collect();
        program = next;
        if allowed < 0.0 {
            break;
        } else if !families.contains(&Some(family)) {
            return Some((program, families));
        }
    }
    None
}

//! Changes to a block that keep its brackets balanced and mostly keep its grammar, so that inputs
//! get past the parser and into the checker.

use std::mem::discriminant;
use std::ops::Range;

use fastrand::Rng;
use libfuzzer_sys::{fuzz_crossover, fuzz_mutator, fuzzer_mutate};
use proc_macro2::{Group, TokenStream, TokenTree};

use crate::lex;

/// Tokens that seeds have few of.
const RARE: &str = r#"
    0 1 2 3 13 65 2147483648 4294967296 4611686018427387904 9223372036854775807 9223372036854775808
    0.5 1e39 1e999 1u8 1f32 "" "..." "i,i" "ii->i" "...i,...i" _ r#fn r#x Self self crate super é
    f32 f64 i32 i64 bool c32 c64 usize Float Real mut pub inf nan true () [] {} + - * / % @ < !
    if else while loop break continue 'a {break;} {continue} {let x = 0; x} {if true { break; }} ..=
"#;

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut random = Rng::with_seed(seed.into());
    if let Some(block) = lex(&data[..size]).filter(|_| random.u8(..5) > 0) {
        let donor = match random.u8(..4) {
            0 => RARE.parse().expect("they are tokens"),
            _ => block.clone(),
        };
        if let Some(size) = graft(block, donor, &mut data[..max_size], &mut random) {
            return size;
        }
    }
    fuzzer_mutate(data, size, max_size)
});

fuzz_crossover!(|first: &[u8], second: &[u8], out: &mut [u8], seed: u32| {
    let mut random = Rng::with_seed(seed.into());
    let blocks = lex(first).zip(lex(second));
    let size = blocks.and_then(|(block, donor)| graft(block, donor, out, &mut random));
    size.unwrap_or(0)
});

/// Writes `block` with one part removed, or replaced or preceded by a part of `donor`.
fn graft(
    block: TokenStream,
    donor: TokenStream,
    out: &mut [u8],
    random: &mut Rng,
) -> Option<usize> {
    let mut parts = Vec::new();
    lists(donor, &mut parts);
    let text = edit(block, &parts, random).to_string();
    out.get_mut(..text.len())?.copy_from_slice(text.as_bytes());
    Some(text.len())
}

/// Collects the tokens of `stream`, and those of each group in it.
fn lists(stream: TokenStream, found: &mut Vec<Vec<TokenTree>>) {
    let tokens = Vec::from_iter(stream);
    for token in &tokens {
        if let TokenTree::Group(group) = token {
            lists(group.stream(), found);
        }
    }
    found.push(tokens);
}

fn weight(token: &TokenTree) -> usize {
    match token {
        TokenTree::Group(group) => {
            1 + group
                .stream()
                .into_iter()
                .map(|x| weight(&x))
                .sum::<usize>()
        }
        _ => 1,
    }
}

fn edit(stream: TokenStream, donor: &[Vec<TokenTree>], random: &mut Rng) -> TokenStream {
    let mut tokens = Vec::from_iter(stream);
    let weights = tokens.iter().map(weight).enumerate();
    let positions = Vec::from_iter(weights.flat_map(|(at, weight)| vec![at; weight]));
    let part = &donor[random.usize(..donor.len())];
    let Some(&at) = random.choice(&positions) else {
        return part.iter().cloned().collect();
    };
    match &tokens[at] {
        TokenTree::Group(group) if random.usize(..weight(&tokens[at])) > 0 => {
            let inside = edit(group.stream(), donor, random);
            tokens[at] = Group::new(group.delimiter(), inside).into();
        }
        token if random.bool() => {
            let alike = donor
                .iter()
                .flatten()
                .filter(|other| is_alike(token, other));
            if let Some(other) = random.choice(Vec::from_iter(alike)) {
                tokens[at] = other.clone();
            }
        }
        _ => {
            // A statement, an argument or an operand.
            let ends = [";", ",", ";,=+-*/@"][random.usize(..3)];
            let old = phrase(&tokens, at, ends);
            let new = &part[phrase(part, random.usize(..=part.len()), ends)];
            let is_ended = |tokens: &[TokenTree]| tokens.last().is_some_and(|x| is_end(x, ends));
            let bare = |tokens: &[TokenTree]| tokens.len() - usize::from(is_ended(tokens));
            let (old, new) = match random.u8(..4) {
                0 => (old, &[][..]),
                1 if is_ended(new) => (old.start..old.start, new),
                _ => (old.start..old.start + bare(&tokens[old]), &new[..bare(new)]),
            };
            tokens.splice(old, new.iter().cloned());
        }
    }
    tokens.into_iter().collect()
}

fn is_alike(token: &TokenTree, other: &TokenTree) -> bool {
    match (token, other) {
        (TokenTree::Group(token), TokenTree::Group(other)) => {
            token.delimiter() == other.delimiter()
        }
        _ => discriminant(token) == discriminant(other),
    }
}

fn is_end(token: &TokenTree, ends: &str) -> bool {
    matches!(token, TokenTree::Punct(mark) if ends.contains(mark.as_char()))
}

/// The tokens around `at`, from after one of the marks in `ends` through the next.
fn phrase(tokens: &[TokenTree], at: usize, ends: &str) -> Range<usize> {
    let before = tokens[..at].iter().rposition(|token| is_end(token, ends));
    let after = tokens[at..].iter().position(|token| is_end(token, ends));
    before.map_or(0, |mark| mark + 1)..after.map_or(tokens.len(), |mark| at + mark + 1)
}

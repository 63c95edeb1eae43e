//! A block with and without its items under one `#[cfg]`, for rustc to choose between.

use std::ops::Range;

use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};

use super::cursor::Cursor;
use crate::ast::{Attribute, Block};
use crate::errors::Errors;

pub(crate) struct Alternatives {
    /// What stands in the parentheses of the `cfg`.
    pub predicate: TokenStream,
    /// The block with those items, which have lost that attribute.
    pub with: TokenStream,
    pub without: TokenStream,
}

/// The alternatives for the first `#[cfg]` on an item or a `use` of the block.
pub(crate) fn alternatives(source: TokenStream) -> Option<Alternatives> {
    let mut errors = Errors::default();
    let mut cursor = Cursor::new(source, Span::call_site(), &mut errors);
    let (mut block, mut chosen) = (Block::new(), None::<TokenStream>);
    let (mut attributes, mut items) = (Vec::new(), Vec::new());
    while !cursor.is_done() {
        let start = cursor.position();
        let written = cursor.entry(&mut block);
        let mut next = start;
        for attribute in written {
            let own = next..next + attribute.tokens.clone().into_iter().count();
            next = own.end;
            if let Some(predicate) = predicate(&attribute)
                && predicate.to_string() == chosen.get_or_insert(predicate.clone()).to_string()
            {
                attributes.push(own);
                items.push(start..cursor.position());
            }
        }
    }
    let except = |ranges: &[Range<usize>]| {
        let tokens = cursor.since(0).into_iter().enumerate();
        let kept = tokens.filter(|(at, _)| !ranges.iter().any(|range| range.contains(at)));
        kept.map(|(_, token)| token).collect()
    };
    Some(Alternatives {
        predicate: chosen?,
        with: except(&attributes),
        without: except(&items),
    })
}

fn predicate(attribute: &Attribute) -> Option<TokenStream> {
    let mut tokens = (attribute.word == "cfg").then(|| attribute.tokens.clone())?;
    // The brackets come first, and then the invisible group of a `$meta` fragment.
    loop {
        let TokenTree::Group(group) = tokens.into_iter().last()? else {
            return None;
        };
        tokens = group.stream();
        if group.delimiter() == Delimiter::Parenthesis {
            return Some(tokens);
        }
    }
}

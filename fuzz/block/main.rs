//! Takes any text for the inside of a `graph!` block. The macro must end, must not panic, must
//! report each mistake that it found, and must write Rust.
//!
//! A program cannot link a procedural macro, so its stages are compiled in by path.

#![no_main]
#![allow(dead_code, unused_imports, reason = "only `import` uses some of it")]

#[path = "../../macros/src/ast/mod.rs"]
mod ast;
#[path = "../../macros/src/check/mod.rs"]
mod check;
#[path = "../../macros/src/emit/mod.rs"]
mod emit;
#[path = "../../macros/src/errors.rs"]
mod errors;
mod mutate;
#[path = "../../macros/src/parse/mod.rs"]
mod parse;
#[path = "../../macros/src/print.rs"]
mod print;

use libfuzzer_sys::{Corpus, fuzz_target};
use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::quote;

fuzz_target!(|data: &[u8]| -> Corpus {
    // rustc hands a macro nothing that its own lexer refuses.
    let Some(block) = lex(data) else {
        return Corpus::Reject;
    };
    let mut errors = errors::Errors::default();
    let items = parse::parse(block.clone(), &mut errors);
    let checked = check::check(&items, &[], 0, &mut errors);
    let code = emit::emit(&items, &checked, &errors, quote!(eingraph));
    assert!(
        reports(code.clone()) >= errors.list.len(),
        "a mistake was lost"
    );
    if let Err(error) = syn::parse2::<syn::File>(code.clone()) {
        assert!(has_bad_attribute(block), "{error} in:\n{code}");
    }
    Corpus::Keep
});

fn lex(data: &[u8]) -> Option<TokenStream> {
    str::from_utf8(data).ok()?.parse().ok()
}

fn reports(code: TokenStream) -> usize {
    let count = |token| match token {
        TokenTree::Group(group) => reports(group.stream()),
        TokenTree::Ident(word) => usize::from(word == "compile_error"),
        _ => 0,
    };
    code.into_iter().map(count).sum()
}

/// Attributes and the path in `pub(…)` pass through unread, for rustc to judge where they stand.
fn has_bad_attribute(block: TokenStream) -> bool {
    let mut previous = String::new();
    block.into_iter().any(|token| {
        let TokenTree::Group(group) = &token else {
            previous = token.to_string();
            return false;
        };
        match (&*std::mem::take(&mut previous), group.delimiter()) {
            ("#", Delimiter::Bracket) => syn::parse2::<syn::Meta>(group.stream()).is_err(),
            ("pub", Delimiter::Parenthesis) => {
                syn::parse2::<syn::Visibility>(quote!(pub #group)).is_err()
            }
            _ => has_bad_attribute(group.stream()),
        }
    })
}

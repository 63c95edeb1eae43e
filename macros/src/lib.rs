//! The compiler behind `eingraph::graph!`.
//!
//! Its stages pass plain data along: `parse` reads syntax, `import` fetches what the block uses of
//! others, `check` resolves names and lowers to the primitives of `eingraph_ir`, and `emit` writes Rust.
//! Each reports mistakes and carries on. This crate is an implementation detail of `eingraph` and
//! promises no stable interface.

#![forbid(unsafe_code)]

mod ast;
mod check;
mod emit;
mod errors;
mod import;
mod parse;
mod print;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Mutex, PoisonError};

use proc_macro2::{Span, TokenStream};

use crate::errors::Errors;
use crate::import::Request;

/// Expands a block. Its first token is the path of the `eingraph` crate, which `graph!` supplies.
#[proc_macro]
pub fn block(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let input = TokenStream::from(input);
    let id = block_id(input.clone().into_iter().nth(1).map(|first| first.span()));
    expand(Request::new(input, id), position).0.into()
}

/// Expands a block to which the items that it imports have added their descriptions.
#[proc_macro]
pub fn resume(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    match Request::resumed(input.into()) {
        Some(request) => expand(request, position).0.into(),
        None => quote::quote!(::core::compile_error!("only `graph!` calls this macro");).into(),
    }
}

/// The stages find mistakes in their own order, and a reader wants that of the source.
fn position(span: Span) -> (usize, usize) {
    (span.unwrap().line(), span.unwrap().column())
}

/// A number that no other block of a program has. Blocks that one macro writes share their place.
fn block_id(start: Option<Span>) -> u64 {
    static SEEN: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());
    let mut hasher = DefaultHasher::new();
    for part in ["PKG_NAME", "PKG_VERSION", "CRATE_NAME", "BIN_NAME"] {
        std::env::var_os(format!("CARGO_{part}")).hash(&mut hasher);
    }
    // A line would change with each edit above the block, and so would all that uses it.
    start.map(|span| span.unwrap().file()).hash(&mut hasher);
    let mut seen = SEEN.lock().unwrap_or_else(PoisonError::into_inner);
    let earlier = seen.entry(hasher.finish()).or_default();
    *earlier += 1;
    earlier.hash(&mut hasher);
    hasher.finish()
}

/// The code for a block, and its mistakes in the order of their `position`.
fn expand(request: Request, position: fn(Span) -> (usize, usize)) -> (TokenStream, Errors) {
    let mut errors = Errors::default();
    let block = parse::parse(request.source.clone(), &mut errors);
    let imports = match request.imports(&block) {
        Ok(imports) => imports,
        Err(call) => return (call, Errors::default()),
    };
    let checked = check::check(&block, &imports, request.id, &mut errors);
    errors.list.sort_by_key(|error| position(error.place.first));
    (emit::emit(&block, &checked, &errors, request.root), errors)
}

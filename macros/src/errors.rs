//! The mistakes found in a block, each with the tokens that it underlines.
//!
//! Every stage reports here and carries on, so that one build shows all of them.

use proc_macro2::{Delimiter, Group, Literal, Span, TokenStream};
use quote::quote_spanned;

/// A run of tokens. Stable Rust can't join spans, so both ends are kept.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub first: Span,
    pub last: Span,
}

impl Place {
    pub fn to(self, end: impl Into<Self>) -> Self {
        Self {
            first: self.first,
            last: end.into().last,
        }
    }
}

impl From<Span> for Place {
    fn from(span: Span) -> Self {
        Self {
            first: span,
            last: span,
        }
    }
}

/// Proof that a mistake has been reported. Whatever depends on the broken part passes this on in
/// silence, which is why there are no follow-on errors.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reported(());

impl Reported {
    /// For a result that only a program with a reported mistake can come to look at.
    pub const ELSEWHERE: Self = Self(());
}

pub(crate) type Result<T> = std::result::Result<T, Reported>;

#[derive(Clone, Debug)]
pub(crate) struct Error {
    pub place: Place,
    pub message: String,
}

impl Error {
    /// A call of `compile_error!`, valid as an item or an expression. rustc underlines it from its
    /// first token to its last.
    pub fn to_tokens(&self) -> TokenStream {
        let Place { first, last } = self.place;
        let mut message = Literal::string(&self.message);
        message.set_span(last);
        let mut braces = Group::new(Delimiter::Brace, quote_spanned!(last=> #message));
        braces.set_span(last);
        quote_spanned!(first=> ::core::compile_error! #braces)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Errors {
    pub list: Vec<Error>,
}

impl Errors {
    pub fn report(&mut self, place: impl Into<Place>, message: impl Into<String>) -> Reported {
        self.list.push(Error {
            place: place.into(),
            message: message.into(),
        });
        Reported(())
    }

    pub fn fail<T>(&mut self, place: impl Into<Place>, message: impl Into<String>) -> Result<T> {
        Err(self.report(place, message))
    }

    /// Adds a line to the latest message.
    pub fn note(&mut self, line: &str) {
        if let Some(error) = self.list.last_mut() {
            error.message = format!("{}\n{line}", error.message);
        }
    }
}

/// Like `collect`, but visits every element, so that each reports its own mistakes.
pub(crate) fn all<T>(results: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let results: Vec<_> = results.into_iter().collect();
    results.into_iter().collect()
}

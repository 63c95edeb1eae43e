//! Names and paths, and what stands before them.

use proc_macro2::{Ident, Span, TokenStream};

use crate::errors::Place;

#[derive(Clone, Debug)]
pub(crate) struct Name {
    /// The name without any `r#`.
    pub text: String,
    pub ident: Ident,
}

impl Name {
    pub fn span(&self) -> Span {
        self.ident.span()
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

/// A Rust path, which names a const, a function or a record.
#[derive(Clone, Debug)]
pub(crate) struct Path {
    pub text: String,
    pub tokens: TokenStream,
    pub place: Place,
}

impl std::fmt::Display for Path {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

impl From<&Name> for Path {
    fn from(name: &Name) -> Self {
        Self {
            text: name.text.clone(),
            tokens: proc_macro2::TokenTree::from(name.ident.clone()).into(),
            place: name.span().into(),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Attribute {
    /// The first word between the brackets: `doc`, `cfg`, `allow`.
    pub word: String,
    pub tokens: TokenStream,
}

/// What stands before an item or a field and carries over to Rust.
#[derive(Clone, Debug, Default)]
pub(crate) struct Prefix {
    pub attributes: Vec<Attribute>,
    /// Empty for a private item.
    pub visibility: TokenStream,
}

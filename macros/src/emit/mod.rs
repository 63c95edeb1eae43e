//! Checked items to Rust. It decides nothing and cannot fail.
//!
//! Each item becomes a hidden type that holds its table, and the public names that lead there.
//! The code is short calls through absolute paths, and its size does not grow with the body.

mod arguments;
mod definition;
mod external;
mod function;
mod graph;
mod record;
mod types;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use eingraph_ir::Extent;
use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};

use crate::ast::{ItemKind, Name, Prefix};
use crate::check::unit::{Checked, Interface, RustConst, Unit};
use crate::errors::{Error, Errors};

/// Attributes that must hold for everything that an item expands to.
const ON_EVERY_PART: &[&str] = &["cfg", "allow"];

struct Emitter<'a> {
    /// The path of the `eingraph` crate.
    root: &'a TokenStream,
    consts: &'a [RustConst],
    units: &'a [Unit<'a>],
    unit: &'a Unit<'a>,
    dims: Vec<(&'a Prefix, &'a Name)>,
    mentioned: RefCell<Mentioned>,
}

pub(crate) fn emit(checked: &Checked<'_>, errors: &Errors, root: TokenStream) -> TokenStream {
    // An error that stands directly in a module makes rustc keep quiet about every name that it
    // can't find there, and the block's Rust consts and outside calls are among those.
    let reports = errors.list.iter().map(Error::to_tokens);
    let mut tokens = quote!(#(const _: () = { #reports };)*);
    for unit in &checked.units {
        let emitter = Emitter {
            root: &root,
            consts: &checked.consts,
            units: &checked.units,
            unit,
            dims: unit.item.dims(),
            mentioned: RefCell::default(),
        };
        tokens.extend(emitter.definition());
        tokens.extend(match &unit.interface {
            Ok(Interface::Fn(signature)) => emitter.function(signature),
            Ok(Interface::Graph(fields)) => emitter.graph(fields),
            Ok(Interface::Struct(ty)) => emitter.record(ty),
            Err(_) => errors
                .list
                .iter()
                .take(1)
                .map(|e| emitter.stand_in(e))
                .collect(),
        });
        tokens.extend(emitter.kernel());
        tokens.extend(emitter.mentioned_types());
    }
    tokens
}

/// The name of one of an item's hidden parts.
fn hidden(item: &Name, part: &str) -> Ident {
    format_ident!("__{}_{part}", item.text, span = Span::call_site())
}

/// An identifier like `wanted` that is not `taken`, and now is.
fn fresh(wanted: &str, taken: &mut BTreeSet<String>) -> Ident {
    let mut name = wanted.to_owned();
    while ["_", "crate", "self", "super"].contains(&&*name) || !taken.insert(name.clone()) {
        name.push('_');
    }
    // Raw, because the name may be a keyword. rustc prints it without the `r#` if it is not.
    Ident::new_raw(&name, Span::call_site())
}

impl Emitter<'_> {
    /// Names for an item whose interface is unknown. Their type holds an error that has already
    /// been reported, which rustc prints once and which silences it about every use.
    fn stand_in(&self, error: &Error) -> TokenStream {
        let item = self.unit.item;
        let (name, visibility) = (&item.name.ident, &item.prefix.visibility);
        let (common, error) = (self.common_attributes(), error.to_tokens());
        // A value of that type may be called with any arguments.
        let function = matches!(item.kind, ItemKind::Fn { .. }).then(|| {
            quote! { #common #[allow(non_upper_case_globals)] #visibility const #name: #name = #error; }
        });
        quote! {
            #common #visibility type #name = [(); #error];
            #function
        }
    }

    /// The user's attributes that start with one of `words`.
    fn attributes(&self, words: &[&str]) -> TokenStream {
        let attributes = self.unit.item.prefix.attributes.iter();
        let chosen = attributes.filter(|attribute| words.contains(&attribute.word.as_str()));
        chosen.map(|attribute| attribute.tokens.clone()).collect()
    }

    /// The attributes of the part that the user wrote them for: the function, or a graph's struct.
    fn own_attributes(&self) -> TokenStream {
        let attributes = self.unit.item.prefix.attributes.iter();
        let own = attributes.filter(|attribute| !ON_EVERY_PART.contains(&attribute.word.as_str()));
        let own: TokenStream = own.map(|attribute| attribute.tokens.clone()).collect();
        let common = self.common_attributes();
        quote!(#own #common)
    }

    /// Lints see the user's names in our code, though a block has conventions of its own, and
    /// most programs use only some of what an item provides.
    fn common_attributes(&self) -> TokenStream {
        let chosen = self.attributes(ON_EVERY_PART);
        quote! {
            #chosen
            #[allow(dead_code, deprecated, non_camel_case_types, non_snake_case, unused_qualifications)]
            #[allow(clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
        }
    }
}

/// The hidden types that an item's code has mentioned so far.
#[derive(Default)]
pub(super) struct Mentioned {
    /// Whether any is the marker of a dimension.
    pub(crate) markers: bool,
    /// The number of the alias of each extent with a Rust const. rustc checks and evaluates a const
    /// expression anew wherever it is written, which would be dozens of times for a `fn`.
    pub(crate) extents: BTreeMap<Extent, usize>,
}

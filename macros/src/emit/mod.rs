//! Checked items to Rust. It decides nothing and cannot fail.
//!
//! Each item becomes a hidden type that holds its table, and the public names that lead there.
//! The code is short calls through absolute paths, and its size does not grow with the body.

mod arguments;
mod definition;
mod export;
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

use crate::ast::{Block, Dim, ItemKind, Name, Prefix};
use crate::check::unit::{Checked, Interface, RecordPath, Unit};
use crate::errors::{Error, Errors};
use crate::print::commas;

/// Attributes that must hold for everything that an item expands to.
const ON_EVERY_PART: &[&str] = &["cfg", "allow"];

struct Emitter<'a> {
    /// The path of the `eingraph` crate.
    root: &'a TokenStream,
    checked: &'a Checked<'a>,
    /// The block's `use` items, which hold for the Rust consts and kernels that it names.
    uses: &'a TokenStream,
    unit: &'a Unit<'a>,
    dims: Vec<(&'a Prefix, &'a Dim)>,
    mentioned: RefCell<Mentioned>,
}

pub(crate) fn emit(
    block: &Block,
    checked: &Checked<'_>,
    errors: &Errors,
    root: TokenStream,
) -> TokenStream {
    // An error that stands directly in a module makes rustc keep quiet about every name that it
    // can't find there, and the block's Rust consts and outside calls are among those.
    let reports = errors.list.iter().map(Error::to_tokens);
    let mut tokens = quote!(#(const _: () = { #reports };)*);
    let uses = &block.use_items;
    // This is for rustc to refuse a path that names nothing.
    tokens.extend(
        (!uses.is_empty())
            .then(|| with_uses(uses, &quote!(())))
            .map(|unit| quote!(const _: () = #unit;)),
    );
    for unit in &checked.units {
        let emitter = Emitter {
            root: &root,
            checked,
            uses,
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
        tokens.extend(emitter.export());
        tokens.extend(emitter.mentioned_types());
    }
    tokens
}

/// An expression, in the scope of a block's `use` items.
fn with_uses(uses: &TokenStream, expression: &TokenStream) -> TokenStream {
    if uses.is_empty() {
        return expression.clone();
    }
    quote! {{
        #[allow(unused_imports, clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
        let __value = { #uses #expression };
        __value
    }}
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

    /// The names that a type parameter must not hide.
    fn names_in_scope(&self) -> BTreeSet<String> {
        let first = |path: &TokenStream| path.clone().into_iter().next().map(|x| x.to_string());
        let paths = self.checked.records.values().filter_map(|path| match path {
            RecordPath::Direct(path) | RecordPath::Through(path) => first(path),
        });
        let items = self.checked.units.iter().map(|x| x.item.name.text.clone());
        paths.chain(items).collect()
    }

    /// The item's angle brackets as the block writes them, for the docs.
    fn brackets(&self) -> String {
        let generics = self.unit.item.generics.iter().flatten().map(|generic| {
            let bound = generic.bound.iter().map(|bound| format!(": {bound}"));
            let default = generic.default.iter().map(|value| format!(" = {value}"));
            generic.name.text.clone() + &bound.chain(default).collect::<String>()
        });
        match commas(generics) {
            all if all.is_empty() => all,
            all => format!("<{all}>"),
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

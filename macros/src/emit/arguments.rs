//! The arguments of the Rust functions that a `fn` item becomes.
//!
//! Each axis of each argument gets a type parameter. The first axis that is a bare dimension
//! defines it, and every other must `Fits` what the signature says, if types can say it.

use std::collections::{BTreeMap, BTreeSet};

use eingraph_ir::{Symbol, Type};
use proc_macro2::{Ident, Literal, TokenStream};
use quote::quote;

use super::Emitter;
use crate::ast::ItemKind;
use crate::check::TreeType;
use crate::check::unit::Port;

/// Type parameters for the axes of a list of arguments.
#[derive(Clone)]
pub(super) struct Axes<'a> {
    emitter: &'a Emitter<'a>,
    /// Names that a new parameter must avoid.
    taken: BTreeSet<String>,
    pub dimensions: BTreeMap<Symbol, Ident>,
    /// Each parameter, and what it must fit.
    generics: Vec<(Ident, Option<TokenStream>)>,
}

impl<'a> Axes<'a> {
    pub fn new(emitter: &'a Emitter<'a>) -> Self {
        let elems = emitter
            .unit
            .table
            .elems
            .iter()
            .map(|param| param.name.to_string());
        let items = emitter
            .units
            .iter()
            .filter(|unit| matches!(unit.item.kind, ItemKind::Struct(_)));
        let taken = elems
            .chain(items.map(|unit| unit.item.name.text.clone()))
            .collect();
        Self {
            emitter,
            taken,
            dimensions: BTreeMap::new(),
            generics: Vec::new(),
        }
    }

    pub fn fresh(&mut self, wanted: &str) -> Ident {
        super::fresh(wanted, &mut self.taken)
    }

    /// The shape of an argument called `name`.
    fn shape(&mut self, name: &str, ty: &Type) -> TokenStream {
        let mut axes = Vec::new();
        for (axis, extent) in ty.shape.iter().enumerate() {
            let fixed = self.emitter.fixed_extent(extent);
            let dimension = extent.as_symbol().filter(|_| fixed.is_none());
            let first = dimension.and_then(|symbol| self.dimensions.get(symbol));
            let fits = fixed.or(first.map(|first| quote!(#first)));
            let generic = match dimension.filter(|_| fits.is_none()) {
                Some(symbol) => {
                    let generic = self.fresh(&symbol.name);
                    self.dimensions.insert(symbol.clone(), generic.clone());
                    generic
                }
                None => self.fresh(&format!("{}{axis}", name.to_ascii_uppercase())),
            };
            axes.push(generic.clone());
            self.generics.push((generic, fits));
        }
        quote!((#(#axes,)*))
    }

    pub fn declarations(&self) -> TokenStream {
        let root = self.emitter.root;
        let generics = self.generics.iter().map(|(name, fits)| {
            let fits = fits.iter();
            quote!(#name: #root::ExtentType #(+ #root::Fits<#fits>)*)
        });
        quote!(#(#generics,)*)
    }
}

/// What an argument is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Way {
    Handle,
    Feed,
    Destination,
}

/// Arguments of one kind.
#[derive(Default)]
pub(super) struct Arguments {
    /// Each as `name: Type,`.
    pub declarations: TokenStream,
    /// Each with its type erased, if all are tensors or sizes.
    erased: Vec<TokenStream>,
    /// Each as a call that adds it to a `Leaves`.
    added: Vec<TokenStream>,
    /// The `usize` parameters of a function on handles.
    pub sizes: Vec<Ident>,
    pub has_records: bool,
}

impl Arguments {
    pub fn new<'p>(
        axes: &mut Axes<'_>,
        way: Way,
        ports: impl IntoIterator<Item = (String, &'p Port)>,
    ) -> Self {
        let (root, mut all) = (axes.emitter.root, Self::default());
        for (text, port) in ports {
            // Lower case, so that no const in scope turns the name into a pattern.
            let name = axes.fresh(&text.to_ascii_lowercase());
            let ty = match (port, way) {
                (Port::Size(_), Way::Handle) => {
                    all.sizes.push(name.clone());
                    quote!(impl ::core::convert::Into<#root::Extent>)
                }
                (Port::Size(_), _) => {
                    all.leaf(quote!(#root::__private::size(#name)));
                    quote!(::core::primitive::usize)
                }
                (Port::Value(ty), _) => match ty.tensor() {
                    Some(ty) => all.tensor(axes, way, (&text, &name), ty),
                    None => all.record(axes, way, (&text, &name), ty),
                },
            };
            all.declarations.extend(quote!(#name: #ty,));
        }
        all
    }

    pub fn array(&self) -> TokenStream {
        let erased = &self.erased;
        quote!([#(#erased),*])
    }

    pub fn leaves(&self, root: &TokenStream) -> TokenStream {
        let added = &self.added;
        quote!(#root::__private::Leaves::default() #(.#added)*)
    }

    fn leaf(&mut self, erased: TokenStream) {
        self.added.push(quote!(with(#erased)));
        self.erased.push(erased);
    }

    fn tensor(
        &mut self,
        axes: &mut Axes<'_>,
        way: Way,
        (text, name): (&str, &Ident),
        ty: &Type,
    ) -> TokenStream {
        let (root, elem, shape) = (
            axes.emitter.root,
            axes.emitter.elem(&ty.elem),
            axes.shape(text, ty),
        );
        let rank = Literal::usize_unsuffixed(ty.rank());
        let (erased, ty) = match way {
            Way::Handle => (quote!(&**#name), quote!(&#root::Tensor<#elem, #shape>)),
            Way::Feed => (
                quote!(#root::__private::feed(#name)),
                quote!(impl #root::Feed<#elem, #rank, Shape = #shape>),
            ),
            Way::Destination => (
                quote!(#root::__private::destination(#name)),
                quote!(impl #root::Destination<#elem, #rank, Shape = #shape>),
            ),
        };
        self.leaf(erased);
        ty
    }

    fn record(
        &mut self,
        axes: &mut Axes<'_>,
        way: Way,
        (text, name): (&str, &Ident),
        ty: &TreeType,
    ) -> TokenStream {
        let (emitter, root) = (axes.emitter, axes.emitter.root);
        let leaves = emitter.tree(ty, &mut |ty| {
            let (elem, rank) = (emitter.elem(&ty.elem), Literal::usize_unsuffixed(ty.rank()));
            let shape = match way {
                Way::Handle => axes.shape(text, ty),
                Way::Feed => emitter.shape(ty, &|_| None),
                Way::Destination => return quote!(#root::__private::Slot<#elem, #rank>),
            };
            quote!(#root::Tensor<#elem, #shape>)
        });
        let (added, ty) = match way {
            Way::Handle => (quote!(handles(#name)), quote!(&#leaves)),
            Way::Feed => (
                quote!(arrays::<#leaves, _>(#name)),
                quote!(&(impl #root::__private::Holds<#leaves> + ?::core::marker::Sized)),
            ),
            Way::Destination => (
                quote!(places::<#leaves, _>(#name)),
                quote!(&mut (impl #root::__private::Receives<#leaves> + ?::core::marker::Sized)),
            ),
        };
        self.added.push(added);
        self.has_records = true;
        ty
    }
}

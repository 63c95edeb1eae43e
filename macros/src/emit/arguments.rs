//! The arguments of the Rust functions that a `fn` item becomes.
//!
//! Each axis of each argument gets a type parameter. The first axis that is a bare dimension
//! defines it, and every other must `Fits` what the signature says, if types can say it.

use std::collections::{BTreeMap, BTreeSet};

use eingraph_ir::table::Form;
use eingraph_ir::{Symbol, Type};
use proc_macro2::{Ident, Literal, TokenStream};
use quote::quote;

use super::Emitter;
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
    /// Those that stand for all the axes of an argument of any rank, each with its bound.
    ranks: TokenStream,
    /// The first of these, and the number of axes that its type writes.
    first_rank: Option<(Ident, usize)>,
}

impl<'a> Axes<'a> {
    pub fn new(emitter: &'a Emitter<'a>) -> Self {
        let (table, mut taken) = (&emitter.unit.table, emitter.names_in_scope());
        taken.retain(|name| name.starts_with(char::is_uppercase));
        taken.extend(table.elems.iter().map(|param| param.name.to_string()));
        taken.extend(table.records.iter().map(|x| x.symbol.name.to_string()));
        Self {
            emitter,
            taken,
            dimensions: BTreeMap::new(),
            generics: Vec::new(),
            ranks: TokenStream::new(),
            first_rank: None,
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
        let ranks = &self.ranks;
        quote!(#(#generics,)* #ranks)
    }

    /// A type parameter with this `bound` for an argument of any rank.
    fn of_any_rank(&mut self, name: &str, ty: &Type, bound: &TokenStream) -> Ident {
        let generic = self.fresh(&format!("{}Axes", name.to_ascii_uppercase()));
        self.ranks.extend(quote!(#generic: #bound,));
        self.first_rank.get_or_insert((generic.clone(), ty.rank()));
        generic
    }

    /// The rank of a result with a `...`, as a shape for a handle or as a `Rank` for an array.
    pub fn rank_of(&self, ty: &Type, way: Way) -> TokenStream {
        let root = self.emitter.root;
        let Some((generic, given)) = &self.first_rank else {
            return TokenStream::new();
        };
        let step = match ty.rank() < *given {
            true => quote!(Fewer),
            false => quote!(More),
        };
        let steps = 0..ty.rank().abs_diff(*given);
        match way {
            Way::Handle => steps.fold(
                quote!(#generic::Same),
                |x, _| quote!(<#x as #root::Shape>::#step),
            ),
            _ => steps.fold(
                quote!(#generic::Rank),
                |x, _| quote!(#root::__private::#step<#x>),
            ),
        }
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
    /// Whether the function must be given a `Leaves`.
    pub has_records: bool,
    /// For each record parameter, the first argument that is one.
    pub records: BTreeMap<Symbol, Ident>,
}

impl Arguments {
    pub fn new<'p>(
        axes: &mut Axes<'_>,
        way: Way,
        ports: impl IntoIterator<Item = (String, &'p Port)>,
    ) -> Self {
        let (root, mut all) = (axes.emitter.root, Self::default());
        let mut scalars = Vec::new();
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
                (
                    Port::Value(
                        ty @ TreeType {
                            form: Form::Leaves(param),
                            ..
                        },
                    ),
                    _,
                ) if ty.columns[0].rank() == 0 => {
                    scalars.push((all.added.len(), name.clone(), param));
                    all.added.push(TokenStream::new());
                    all.has_records = true;
                    scalars_type(axes.emitter, way, param, ty)
                }
                (Port::Value(ty), _) => match ty.tensor() {
                    Some(ty) if ty.has_rest() => all.of_any_rank(axes, way, (&text, &name), ty),
                    Some(ty) => all.tensor(axes, way, (&text, &name), ty),
                    None => all.record(axes, way, (&text, &name), ty),
                },
            };
            all.declarations.extend(quote!(#name: #ty,));
        }
        // The record that one scalar is repeated for may be a later argument.
        for (position, name, param) in scalars {
            let (like, empty) = (
                all.records.get(param),
                quote!(#root::__private::Leaves::default()),
            );
            let record = axes.emitter.generic(&param.name);
            all.added[position] = match way {
                Way::Handle => quote!(spread(#empty.handles(#name), #empty.handles(#like))),
                _ => quote!(spread(#name.scalars(), #empty.arrays::<#record::Untyped, _>(#like))),
            };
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

    fn of_any_rank(
        &mut self,
        axes: &mut Axes<'_>,
        way: Way,
        (text, name): (&str, &Ident),
        ty: &Type,
    ) -> TokenStream {
        let (root, elem) = (axes.emitter.root, axes.emitter.elem(&ty.elem));
        let private = quote!(#root::__private);
        let (erased, ty) = match way {
            Way::Handle => {
                let shape = axes.of_any_rank(text, ty, &quote!(#root::Shape));
                (quote!(&**#name), quote!(&#root::Tensor<#elem, #shape>))
            }
            Way::Feed => {
                let feed = axes.of_any_rank(text, ty, &quote!(#private::FeedOfAnyRank<#elem>));
                (quote!(#private::feed(#name)), quote!(#feed))
            }
            Way::Destination => (
                quote!(#private::DestinationOfAnyRank::erase(#name)),
                quote!(impl #private::DestinationOfAnyRank<#elem>),
            ),
        };
        self.leaf(erased);
        self.has_records = true;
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
        let private = quote!(#root::__private);
        let is_plain = |ty: &TreeType| ty.columns[0].has_rest();
        let leaves = emitter.tree_with(ty, &mut |part| match (&part.form, way) {
            (Form::Tensor, _) => Some(leaf(axes, way, text, &part.columns[0])),
            (Form::Leaves(_), Way::Handle) if !is_plain(part) => {
                Some(quote!(impl #private::Handles))
            }
            (Form::Leaves(param), Way::Feed) => {
                let record = emitter.generic(&param.name);
                Some(quote!(<#record as #root::Record>::Untyped))
            }
            (Form::Optional(flag, _), Way::Handle) if flag.known().is_none() => Some(
                quote!(impl #private::Optional<Present: #private::Handles> + #private::OptionalOperations),
            ),
            _ => None,
        });
        let (added, mut spelt) = match way {
            Way::Handle => (quote!(handles(#name)), quote!(&#leaves)),
            Way::Feed => (
                quote!(arrays::<#leaves, _>(#name)),
                quote!(&(impl #private::Holds<#leaves> + ?::core::marker::Sized)),
            ),
            Way::Destination => (
                quote!(places::<#leaves, _>(#name)),
                quote!(&mut (impl #private::Receives<#leaves> + ?::core::marker::Sized)),
            ),
        };
        if let Form::Leaves(param) = &ty.form
            && is_plain(ty)
            && !self.records.contains_key(param)
        {
            let record = emitter.generic(&param.name);
            self.records.insert(param.clone(), name.clone());
            spelt = quote!(&#record);
        }
        self.added.push(added);
        self.has_records = true;
        spelt
    }
}

/// What an argument may be for `R<T[]>`, where `R` is `param`.
fn scalars_type(emitter: &Emitter<'_>, way: Way, param: &Symbol, ty: &TreeType) -> TokenStream {
    let (root, record) = (emitter.root, emitter.generic(&param.name));
    let elem = emitter.elem(&ty.columns[0].elem);
    match way {
        Way::Handle => quote!(&impl #root::__private::Handles),
        _ => quote!(impl #root::__private::ForEachLeaf<#elem, #record::Untyped>),
    }
}

/// What stands for a tensor inside a record that is called `name`.
fn leaf(axes: &mut Axes<'_>, way: Way, name: &str, ty: &Type) -> TokenStream {
    let (emitter, root) = (axes.emitter, axes.emitter.root);
    let (elem, rank) = (emitter.elem(&ty.elem), Literal::usize_unsuffixed(ty.rank()));
    let shape = match way {
        Way::Handle if ty.has_rest() => quote!(impl #root::Shape),
        Way::Handle => axes.shape(name, ty),
        Way::Feed if ty.has_rest() => return quote!(#root::AnyTensor),
        Way::Feed => emitter.shape(ty, &|_| None),
        Way::Destination => return quote!(#root::__private::Slot<#elem, #rank>),
    };
    quote!(#root::Tensor<#elem, #shape>)
}

//! Element types, extents and shapes as Rust spells them.

use eingraph_ir::table::Form;
use eingraph_ir::{Atom, Elem, Extent, Param, Symbol, SymbolKind, Type};
use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{format_ident, quote};

use super::{Emitter, hidden};
use crate::check::TreeType;
use crate::check::unit::RecordPath;

/// The highest rank that `ndarray` has a type for.
pub(super) const MAX_STATIC_RANK: usize = 6;

impl Emitter<'_> {
    /// Defines the hidden types that have been mentioned.
    pub(super) fn mentioned_types(&self) -> TokenStream {
        let (root, item, table) = (self.root, self.unit.item, &self.unit.table);
        let (mentioned, common) = (self.mentioned.take(), self.common_attributes());
        let aliases = mentioned.extents.iter().map(|(extent, &number)| {
            let (alias, value) = (self.alias(number), self.const_expression(extent));
            quote!(#common type #alias = #root::Const<{ #root::__private::length(#value) }>;)
        });
        let markers = mentioned.markers.then(|| {
            let (module, visibility) = (hidden(&item.name, "dimensions"), &item.prefix.visibility);
            let dimensions = table.dimensions.iter().chain(&table.passed);
            let dimensions = dimensions.filter(|symbol| !symbol.is_rest());
            let dimensions = dimensions.map(|symbol| self.generic(&symbol.name));
            quote! {
                #common
                #[doc(hidden)]
                #visibility mod #module {
                    #(#[allow(unreachable_pub)] #[derive(::core::fmt::Debug)] pub enum #dimensions {})*
                }
            }
        });
        quote!(#(#aliases)* #markers)
    }

    fn alias(&self, number: usize) -> Ident {
        hidden(&self.unit.item.name, &format!("extent{number}"))
    }

    /// The identifier that declares a generic of the item.
    pub(super) fn generic(&self, name: &str) -> TokenStream {
        let bracketed = self.unit.item.generics.iter().flatten();
        let dims = self.dims.iter().map(|(_, dim)| &dim.name);
        let declared = bracketed.map(|generic| &generic.name).chain(dims);
        let mut declared = declared.chain(self.unit.item.sizes());
        let ident = declared
            .find(|known| known.text == name)
            .map(|known| &known.ident);
        quote!(#ident)
    }

    /// The element parameters, bare and with their bounds.
    pub(super) fn elem_generics(&self) -> (Vec<TokenStream>, Vec<TokenStream>) {
        let root = self.root;
        let both = |param: &Param| {
            let name = self.generic(&param.name);
            let bound = Ident::new(param.bound.name(), Span::call_site());
            (name.clone(), quote!(#name: #root::#bound))
        };
        self.unit.table.elems.iter().map(both).unzip()
    }

    pub(super) fn elem(&self, elem: &Elem) -> TokenStream {
        let root = self.root;
        match elem {
            Elem::Known(dtype) => {
                let name = Ident::new(dtype.name(), Span::call_site());
                match dtype.is_complex() {
                    true => quote!(#root::#name),
                    false => quote!(::core::primitive::#name),
                }
            }
            Elem::Param(param) => self.generic(&param.name),
            Elem::RealOf(param) => {
                let name = self.generic(&param.name);
                quote!(<#name as #root::Element>::Real)
            }
        }
    }

    /// A record as its struct, an array as a `Vec`, and each tensor as what `leaf` gives.
    pub(super) fn tree(
        &self,
        ty: &TreeType,
        leaf: &mut dyn FnMut(&Type) -> TokenStream,
    ) -> TokenStream {
        self.tree_with(ty, &mut |part| part.tensor().map(&mut *leaf))
    }

    /// The same, with what `own` gives for each tensor and for any other part that it knows better.
    pub(super) fn tree_with(
        &self,
        ty: &TreeType,
        own: &mut dyn FnMut(&TreeType) -> Option<TokenStream>,
    ) -> TokenStream {
        if let Some(tokens) = own(ty) {
            return tokens;
        }
        let mut parts = || Vec::from_iter(ty.parts().iter().map(|part| self.tree_with(part, own)));
        match &ty.form {
            Form::Tensor => TokenStream::new(),
            Form::Record(name, _) => self.record_type(name.id, parts()),
            Form::Array(..) => parts()
                .iter()
                .map(|x| quote!(::std::vec::Vec<#x>))
                .collect(),
            Form::Optional(flag, _) => match flag.known() {
                Some(0) => quote!(()),
                Some(_) => parts().remove(0),
                None => parts()
                    .iter()
                    .map(|x| quote!(::core::option::Option<#x>))
                    .collect(),
            },
            Form::Leaves(param) => self.generic(&param.name),
        }
    }

    /// The struct of the record with this id.
    pub(super) fn record_type(&self, id: u64, fields: Vec<TokenStream>) -> TokenStream {
        let root = self.root;
        match self.checked.records.get(&id) {
            Some(RecordPath::Direct(path)) => quote!(#path<#(#fields),*>),
            Some(RecordPath::Through(item)) => {
                quote!(<#item as #root::__private::Mentions<#id, (#(#fields,)*)>>::Record)
            }
            None => quote!(()),
        }
    }

    /// What a tensor is fetched as.
    pub(super) fn array(&self, ty: &Type) -> TokenStream {
        let (root, elem) = (self.root, self.elem(&ty.elem));
        let array = match ty.rank() {
            0 => return elem,
            rank @ ..=MAX_STATIC_RANK => format_ident!("Array{rank}"),
            _ => format_ident!("ArrayD"),
        };
        quote!(#root::ndarray::#array<#elem>)
    }

    /// `Const<N>` for an extent without dimensions.
    pub(super) fn fixed_extent(&self, extent: &Extent) -> Option<TokenStream> {
        let root = self.root;
        let value = match extent.known() {
            Some(value) => Literal::i64_unsuffixed(value),
            None if extent.mentions(SymbolKind::Dimension) => return None,
            None => {
                let aliased = &mut self.mentioned.borrow_mut().extents;
                let next = aliased.len();
                let alias = self.alias(*aliased.entry(extent.clone()).or_insert(next));
                return Some(quote!(#alias));
            }
        };
        Some(quote!(#root::Const<#value>))
    }

    /// A shape as a tuple. `dimension` gives the type of an extent that is a bare dimension.
    pub(super) fn shape(
        &self,
        ty: &Type,
        dimension: &dyn Fn(&Symbol) -> Option<TokenStream>,
    ) -> TokenStream {
        let root = self.root;
        let extents = ty.shape.iter().map(|extent| {
            let known = self
                .fixed_extent(extent)
                .or_else(|| dimension(extent.as_symbol()?));
            known.unwrap_or_else(|| quote!(#root::Dyn))
        });
        quote!((#(#extents,)*))
    }

    /// A shape in which each dimension is its marker type.
    pub(super) fn marked_shape(&self, ty: &Type) -> TokenStream {
        let (root, markers) = (self.root, hidden(&self.unit.item.name, "dimensions"));
        self.shape(ty, &|symbol| {
            self.mentioned.borrow_mut().markers = true;
            let name = self.generic(&symbol.name);
            Some(quote!(#root::Dim<#markers::#name>))
        })
    }

    /// An extent without dimensions, as a const expression of type `i128`.
    pub(super) fn const_expression(&self, extent: &Extent) -> TokenStream {
        let root = self.root;
        let factor = |atom: &Atom| match atom {
            Atom::Symbol(symbol) => {
                let value = self.const_value(symbol);
                quote!((#value as ::core::primitive::i128))
            }
            Atom::Quotient(over, under) => {
                let [over, under] = [over, under].map(|side| self.const_expression(side));
                quote!(#root::__private::quotient(#over, #under))
            }
            Atom::Extreme(extreme, all) => {
                let name = Ident::new(extreme.name(), Span::call_site());
                let all = all.iter().map(|candidate| self.const_expression(candidate));
                let both = |a, b| quote!(#root::__private::#name(#a, #b));
                all.reduce(both).unwrap_or_default()
            }
        };
        let terms = extent.terms().into_iter().map(|(coefficient, atoms)| {
            let (coefficient, factors) = (i128::from(coefficient), atoms.iter().map(factor));
            quote!(#coefficient #(* #factors)*)
        });
        quote!(0 #(+ #terms)*)
    }

    /// Every use of a Rust const goes through one array, so a wrong one gets one error.
    pub(super) fn const_value(&self, symbol: &Symbol) -> TokenStream {
        let holder = hidden(&self.unit.item.name, "table");
        let position = self
            .unit
            .table
            .consts
            .iter()
            .position(|known| known == symbol);
        quote!(#holder::EXTENTS[#position])
    }
}

//! The hidden part of an item: its table, and all that rustc must resolve or check for it.

use eingraph_ir::{Relation, Symbol, Type};
use proc_macro2::{Delimiter, Group, Ident, Literal, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};

use super::{Emitter, hidden};
use crate::ast::Derivative;
use crate::check::unit::{Ambiguity, Assertion, Callee, Outside, Rule, RustConst};
use crate::errors::{Error, Place};

impl Emitter<'_> {
    pub(super) fn definition(&self) -> TokenStream {
        let (root, unit, item) = (self.root, self.unit, self.unit.item);
        let (holder, common) = (hidden(&item.name, "table"), self.common_attributes());
        let (elems, bounded) = self.elem_generics();
        let table = Literal::byte_string(&unit.table.encode());
        let count = unit.table.consts.len();
        let extents = unit
            .table
            .consts
            .iter()
            .map(|symbol| const_tokens(&self.consts[symbol.id as usize]));
        let values = unit.links.values.iter().map(|value| {
            let scalars = value.meets.iter().map(|elem| {
                let (elem, value) = (self.elem(elem), const_tokens(&value.name));
                quote!(#root::__private::scalar::<#elem>(#value))
            });
            quote!([#(#scalars),*][0])
        });
        let calls = unit.links.calls.iter().map(|callee| self.callee(callee));
        let assertions = unit
            .links
            .assertions
            .iter()
            .map(|assertion| self.assertion(assertion))
            .chain(
                unit.links
                    .ambiguities
                    .iter()
                    .map(|mistake| self.ambiguity(mistake)),
            );
        let assertions: Vec<_> = assertions.collect();
        let kernel = match unit.links.has_kernel && unit.interface.is_ok() {
            true => quote!(::core::option::Option::Some(Self::kernel)),
            false => quote!(::core::option::Option::None),
        };
        let gradient = self.gradient();
        let is_checked =
            !(assertions.is_empty() && unit.links.calls.is_empty() && unit.links.rule.is_none());
        let imports = is_checked.then(|| {
            quote! {
                #[allow(unused_imports)]
                use #root::__private::{here as __here, refuse_if as __refuse_if, require as __require, stated as __stated};
            }
        });
        quote! {
            #common
            enum #holder {}

            #common
            impl #holder {
                const EXTENTS: [::core::primitive::usize; #count] = [#(#extents),*];

                fn build<#(#bounded),*>(site: &#root::__private::Site) -> #root::__private::Built {
                    #imports
                    #(#assertions)*
                    site.replay(&#root::__private::Definition {
                        table: #table,
                        elems: &[#(#root::DType::of::<#elems>()),*],
                        extents: &Self::EXTENTS,
                        values: &[#(#values),*],
                        calls: &[#(#calls),*],
                        kernel: #kernel,
                        gradient: #root::__private::Gradient::#gradient,
                    })
                }
            }
        }
    }

    /// The variant of `Gradient` for the item's attributes.
    fn gradient(&self) -> TokenStream {
        let root = self.root;
        match (&self.unit.links.rule, &self.unit.item.derivative) {
            (
                Some(Rule {
                    callee,
                    parameters,
                    results,
                }),
                _,
            ) => {
                let (build, is_outside) =
                    (self.callee(callee), matches!(callee, Callee::Outside(_)));
                quote!(Rule(#root::__private::Rule {
                    build: #build,
                    parameters: &[#(#parameters),*],
                    results: &[#(#results),*],
                    is_outside: #is_outside,
                }))
            }
            (None, Some(Derivative::Recompute)) => quote!(Recompute),
            (None, _) => quote!(OfBody),
        }
    }

    /// The function that builds this item, for its own element parameters.
    pub(super) fn builder(&self) -> TokenStream {
        let (holder, (elems, _)) = (hidden(&self.unit.item.name, "table"), self.elem_generics());
        quote!(#holder::build::<#(#elems),*>)
    }

    /// A const item is never generic, so `cargo check` evaluates it.
    fn assertion(&self, Assertion { condition, place }: &Assertion) -> TokenStream {
        let sides = [&condition.left, &condition.right];
        let [left, right] = sides.map(|side| self.const_expression(side));
        let mut symbols: Vec<&Symbol> = sides.iter().flat_map(|side| side.symbols()).collect();
        symbols.sort();
        symbols.dedup();
        let consts = symbols.into_iter().map(|symbol| {
            let (name, value) = (&*symbol.name, self.const_value(symbol));
            quote!((#name, #value))
        });
        let (message, is_equality) = (&*condition.message, condition.relation == Relation::Equal);
        let arguments = quote!(#left, #right, #is_equality, #message, &[#(#consts),*]);
        let call = call_at(*place, quote_spanned!(place.first=> __require), arguments);
        quote!(const _: () = #call;)
    }

    fn ambiguity(
        &self,
        Ambiguity {
            consts,
            message,
            place,
        }: &Ambiguity,
    ) -> TokenStream {
        let (root, consts) = (self.root, consts.iter().map(const_tokens));
        let arguments = quote!(#(#root::__private::is_whole(&#consts))&&*, #message);
        let call = call_at(*place, quote_spanned!(place.first=> __refuse_if), arguments);
        quote!(const _: () = #call;)
    }

    fn callee(&self, callee: &Callee<'_>) -> TokenStream {
        match callee {
            Callee::Inside(name, elems) => {
                let holder = hidden(name, "table");
                let elems = elems.iter().map(|elem| self.elem(elem));
                quote!(#holder::build::<#(#elems),*>)
            }
            Callee::Outside(call) => self.outside(call),
        }
    }

    /// A closure that makes the call on typed handles, with the user's spans for rustc's errors.
    fn outside(&self, call: &Outside<'_>) -> TokenStream {
        let (root, path) = (self.root, &call.path.tokens);
        let types = |ty: &Type| (self.elem(&ty.elem), self.marked_shape(ty));
        let (mut bindings, mut arguments) = (Vec::new(), Vec::new());
        for (position, (ty, place)) in call.arguments.iter().enumerate() {
            let name = format_ident!("__argument{position}", span = place.last);
            let (elem, shape) = types(ty);
            bindings.push(match call.sizes.iter().position(|&size| size == position) {
                Some(size) => quote!(let #name = site.number::<#elem>(#position, #size)?;),
                None => quote!(let #name = site.argument::<#elem, #shape>(#position)?;),
            });
            arguments.push(quote_spanned!(place.first=> &#name));
        }
        let (mut names, mut results) = (Vec::new(), Vec::new());
        for (position, (ty, place)) in call.results.iter().enumerate() {
            let name = format_ident!("__result{position}", span = place.first);
            let (elem, shape) = types(ty);
            let stated = quote_spanned!(place.first=> __stated::<#elem, #shape>);
            results.push(call_at(*place, stated, name.to_token_stream()));
            names.push(name);
        }
        let pattern = match call.is_tuple {
            true => group_at(call.place.last, quote!(#(#names,)*)).into(),
            false => quote!(#(#names)*),
        };
        let made = call_at(call.place, path.clone(), quote!(#(#arguments),*));
        let made = quote_spanned!(call.place.last=> #made?);
        let here = quote_spanned!(call.path.place.first=> __here);
        let here = call_at(call.place, here, TokenStream::new());
        // If rustc can't find the function, it offers this one's name.
        let similar = call.similar.iter();
        let similar = similar.map(|name| Ident::new(name, call.path.place.first));
        quote! {
            |site| {
                #(fn #similar() {})*
                #(#bindings)*
                let #pattern = #made;
                #root::__private::returned([#(#results),*], #here)
            }
        }
    }
}

/// A const that an error already doubts is replaced by that error, which rustc prints once.
fn const_tokens(RustConst { path, doubt }: &RustConst) -> TokenStream {
    doubt.as_ref().map_or(path.tokens.clone(), Error::to_tokens)
}

/// A call that rustc will underline up to the end of `place`.
fn call_at(place: Place, function: TokenStream, arguments: TokenStream) -> TokenStream {
    let arguments = group_at(place.last, arguments);
    quote!(#function #arguments)
}

fn group_at(span: Span, contents: TokenStream) -> TokenTree {
    let mut group = Group::new(Delimiter::Parenthesis, contents);
    group.set_span(span);
    group.into()
}

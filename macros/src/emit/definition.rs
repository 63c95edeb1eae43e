//! The hidden part of an item: its table, and all that rustc must resolve or check for it.

use eingraph_ir::{DType, Elem, Param, Relation, Symbol, Type};
use proc_macro2::{Delimiter, Group, Ident, Literal, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};

use super::{Emitter, hidden, with_uses};
use crate::ast::{Derivative, Origin};
use crate::check::unit::{Ambiguity, Assertion, Callee, Inside, Outside, Rule, RustConst};
use crate::errors::Place;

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
            .map(|symbol| self.const_tokens(&self.checked.consts[symbol.id as usize]));
        let values = unit.links.values.iter().map(|value| {
            let scalars = value.meets.iter().map(|elem| {
                // Building checks it against each leaf, and any number is a value of this.
                let elem = self
                    .of_leaves(elem)
                    .map_or(elem.clone(), |_| DType::C64.into());
                let (elem, value) = (self.elem(&elem), self.const_tokens(&value.name));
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
        let (root, consts) = (self.root, consts.iter().map(|own| self.const_tokens(own)));
        let arguments = quote!(#(#root::__private::is_whole(&#consts))&&*, #message);
        let call = call_at(*place, quote_spanned!(place.first=> __refuse_if), arguments);
        quote!(const _: () = #call;)
    }

    fn callee(&self, callee: &Callee<'_>) -> TokenStream {
        match callee {
            Callee::Inside(callee) => self.inside(callee),
            Callee::Outside(call) => self.outside(call),
        }
    }

    /// The parameter of an element type that is that of the leaves of a record parameter.
    fn of_leaves<'e>(&self, elem: &'e Elem) -> Option<&'e Param> {
        match elem {
            Elem::Param(param) | Elem::RealOf(param) => {
                (param.position >= self.unit.table.elems.len()).then_some(param)
            }
            Elem::Known(_) => None,
        }
    }

    /// Where the element types are those of leaves, the call chooses among all that they may be.
    fn inside(&self, Inside { item, elems, .. }: &Inside<'_>) -> TokenStream {
        let function = match &item.import {
            Some(Origin { ty, .. }) => quote!(<#ty>::__build),
            None => {
                let holder = hidden(&item.name, "table");
                quote!(#holder::build)
            }
        };
        let mut choices = vec![elems.clone()];
        while let Some(param) = choices[0].iter().find_map(|x| self.of_leaves(x)).cloned() {
            let chosen = |choice: &Vec<Elem>, dtype: DType| -> Vec<Elem> {
                let each = choice.iter().map(|elem| match self.of_leaves(elem) {
                    Some(own) if own.position == param.position => {
                        elem.substitute(&vec![dtype.into(); own.position + 1])
                    }
                    _ => elem.clone(),
                });
                each.collect()
            };
            let members = param.bound.members();
            let longer = choices
                .iter()
                .flat_map(|x| members.iter().map(|&dtype| chosen(x, dtype)));
            choices = longer.collect();
        }
        let spelt = |choice: &Vec<Elem>| Vec::from_iter(choice.iter().map(|x| self.elem(x)));
        if let [only] = &choices[..] {
            let elems = spelt(only);
            return quote!(#function::<#(#elems),*>);
        }
        let root = self.root;
        let arms = choices.iter().map(spelt).map(|elems| {
            quote! {
                if site.is_for(&[#(#root::DType::of::<#elems>()),*]) {
                    return #function::<#(#elems),*>(site);
                }
            }
        });
        quote!(|site| { #(#arms)* ::core::unreachable!("each leaf is within its bound") })
    }

    /// A const that an error already doubts is replaced by that error, which rustc prints once.
    fn const_tokens(&self, own: &RustConst) -> TokenStream {
        match &own.doubt {
            Some(error) => error.to_tokens(),
            None if own.is_imported => own.path.tokens.clone(),
            None => with_uses(self.uses, &own.path.tokens),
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

//! A `struct` item: a Rust struct with a type parameter for each field, so that one struct holds
//! handles, arrays or views, and the traits that walk it.

use std::collections::BTreeSet;

use eingraph_ir::table::{Declaration, Form};
use proc_macro2::{Literal, TokenStream};
use quote::{format_ident, quote};

use super::{Emitter, fresh, hidden};
use crate::ast::ItemKind;
use crate::check::TreeType;

impl Emitter<'_> {
    pub(super) fn record(&self, ty: &TreeType) -> TokenStream {
        let item = self.unit.item;
        let (ItemKind::Struct(declared), Form::Record(_, members)) = (&item.kind, &ty.form) else {
            return TokenStream::new();
        };
        let mut taken: BTreeSet<_> = self
            .units
            .iter()
            .map(|unit| unit.item.name.text.clone())
            .collect();
        taken.insert("Self".to_owned());
        let (mut generics, mut fields, mut columns) = (Vec::new(), Vec::new(), ty.columns.iter());
        for (declared, member) in declared.iter().flatten().zip(members.iter()) {
            let own = TreeType {
                form: member.form.clone(),
                columns: columns
                    .by_ref()
                    .take(member.form.width())
                    .cloned()
                    .collect(),
            };
            let generic = fresh(&camel_case(&member.name), &mut taken);
            // A default could not name an element parameter.
            let default = self
                .unit
                .table
                .elems
                .is_empty()
                .then(|| self.tree(&own, &mut |ty| self.array(ty)));
            let (default, prefix) = (default.iter(), &declared.prefix);
            generics.push(quote!(#generic #(= #default)*));
            let attributes = prefix.attributes.iter().map(|attribute| &attribute.tokens);
            let visibility = if prefix.visibility.is_empty() {
                &item.prefix.visibility
            } else {
                &prefix.visibility
            };
            let (summary, name) = (
                format!("\n Of type `{own}`."),
                &declared.declared.name.ident,
            );
            fields.push(quote!(#(#attributes)* #[doc = #summary] #visibility #name: #generic));
        }
        let written = self.attributes(&["derive"]).to_string();
        let derives = [
            ("Clone", quote!(::core::clone::Clone)),
            ("Debug", quote!(::core::fmt::Debug)),
            ("PartialEq", quote!(::core::cmp::PartialEq)),
        ];
        let derives = derives
            .iter()
            .filter(|(name, _)| !written.contains(name))
            .map(|(_, path)| path);
        let (name, visibility, own) = (
            &item.name.ident,
            &item.prefix.visibility,
            self.own_attributes(),
        );
        let names = declared
            .iter()
            .flatten()
            .map(|member| &member.declared.name.ident);
        let keys = members.iter().map(|member| &*member.key);
        let walks = self.walks(ty, &names.collect::<Vec<_>>(), &keys.collect::<Vec<_>>());
        quote! {
            #own
            #[doc = ""]
            #[doc = " A record of tensors. Its fields hold arrays, views or handles."]
            #[derive(#(#derives),*)]
            #visibility struct #name<#(#generics),*> {
                #(#fields,)*
            }

            #walks
        }
    }

    fn walks(&self, ty: &TreeType, fields: &[&proc_macro2::Ident], keys: &[&str]) -> TokenStream {
        let (root, common, item) = (self.root, self.common_attributes(), self.unit.item);
        let (name, visibility, private) = (
            &item.name.ident,
            &item.prefix.visibility,
            quote!(#root::__private),
        );
        let [own, other] = ["__Own", "__Other"].map(|stem| {
            (0..fields.len())
                .map(|n| format_ident!("{stem}{n}"))
                .collect::<Vec<_>>()
        });
        let (this, that) = (quote!(#name<#(#own),*>), quote!(#name<#(#other),*>));
        let untyped = self.tree(ty, &mut |_| quote!(#root::AnyTensor));
        let declaration = Declaration {
            consts: self.unit.table.consts.clone(),
            form: ty.form.clone(),
            columns: ty.columns.clone(),
        };
        let (bytes, holder) = (
            Literal::byte_string(&declaration.encode()),
            hidden(&item.name, "table"),
        );
        quote! {
            #common
            impl<#(#own: #private::Handles),*> #this {
                /// The operations that make these tensors. Fetch them to run the nodes and copy nothing out.
                #visibility fn done(&self) -> #root::Done {
                    #private::done(self)
                }
            }

            #common
            impl<#(#own),*> #root::Record for #this {
                type Untyped = #untyped;

                fn declared() -> #private::Declared {
                    #private::Declared { bytes: #bytes, consts: &#holder::EXTENTS, vectors: 0 }
                }
            }

            #common
            impl<#(#own),*> #private::Sealed for #this {}

            #common
            impl<#(#own: #root::Operations),*> #root::Operations for #this {
                fn references<'__a>(&'__a self, __all: &mut #private::References<'__a>) {
                    #(#root::Operations::references(&self.#fields, __all);)*
                }
            }

            #common
            impl<#(#own: #root::Fetch),*> #root::Fetch for #this {
                type Output = #name<#(<#own as #root::Fetch>::Output),*>;

                fn collect(&self, __results: &mut #private::Results) -> Self::Output {
                    #name { #(#fields: #root::Fetch::collect(&self.#fields, __results),)* }
                }
            }

            #common
            impl<'__b, #(#own: #private::Handles,)* __Arrays: #private::Holds<Self>> #root::FedBy<&'__b __Arrays> for #this {
                fn feed<'__a>(&'__a self, __arrays: &'__b __Arrays, __feeds: &mut #root::Feeds<'__a>) where &'__b __Arrays: '__a {
                    #private::feed_record(self, __arrays, __feeds);
                }
            }

            #common
            impl<#(#own: #private::Handles),*> #private::Handles for #this {
                fn handles<'__a>(&'__a self, __all: &mut #private::Leaves<&'__a #root::AnyTensor>) {
                    #(#private::Handles::handles(&self.#fields, __all.enter(#keys)); __all.leave();)*
                }
            }

            #common
            impl<#(#other, #own: #private::Holds<#other>),*> #private::Holds<#that> for #this {
                fn arrays<'__a>(&'__a self, __all: &mut #private::Leaves<#private::ArrayIn<'__a>>) {
                    #(#private::Holds::<#other>::arrays(&self.#fields, __all.enter(#keys)); __all.leave();)*
                }
            }

            #common
            impl<#(#other, #own: #private::Receives<#other>),*> #private::Receives<#that> for #this {
                fn places<'__a>(&'__a mut self, __all: &mut #private::Leaves<#private::ArrayOut<'__a>>) {
                    #(#private::Receives::<#other>::places(&mut self.#fields, __all);)*
                }
            }

            #common
            impl<__Source: #private::Source, #(#own: #private::Make<__Source>),*> #private::Make<__Source> for #this {
                fn make(__source: &mut __Source) -> Self {
                    Self { #(#fields: #private::field(__source, #keys),)* }
                }
            }
        }
    }
}

fn camel_case(name: &str) -> String {
    let words = name.split('_').flat_map(|word| {
        let mut letters = word.chars();
        letters
            .next()
            .map(|first| first.to_ascii_uppercase())
            .into_iter()
            .chain(letters)
    });
    match words.collect::<String>() {
        camel if camel.starts_with(char::is_alphabetic) => camel,
        _ => format!("Field{name}"),
    }
}

//! What lets other blocks use an item: a macro of its name that holds its description, and the hidden
//! functions that their code links to.

use proc_macro2::{Literal, TokenStream};
use quote::{format_ident, quote};

use super::{Emitter, hidden};
use crate::check::unit::Interface;

impl Emitter<'_> {
    pub(super) fn export(&self) -> TokenStream {
        let (item, common) = (self.unit.item, self.common_attributes());
        let Some(export) = &self.unit.export else {
            return TokenStream::new();
        };
        let (name, visibility) = (&item.name.ident, &item.prefix.visibility);
        let unique = format_ident!("__eingraph_{:x}_{}", self.checked.id, item.name.text);
        let leaves_crate = (visibility.to_string() == "pub").then(|| quote!(#[macro_export]));
        let (description, links) = (Literal::byte_string(&export.description), self.links());
        let misused = format!(
            "`{}` is an item of a `graph!` block here\nhelp: call a macro of that name by its path, as in `std::vec!`",
            item.name
        );
        quote! {
            #common
            #[allow(non_local_definitions, unused_macros, unused_macro_rules)]
            #[doc(hidden)]
            #leaves_crate
            macro_rules! #unique {
                ([$($next:tt)*] $($rest:tt)*) => { $($next)*! { $($rest)* #description } };
                ($($other:tt)*) => { ::core::compile_error!(#misused) };
            }

            #common
            #[allow(unused_imports, unreachable_pub)]
            #[doc(hidden)]
            #visibility use #unique as #name;

            #links
        }
    }

    fn links(&self) -> TokenStream {
        let (root, item, common) = (self.root, self.unit.item, self.common_attributes());
        let (name, visibility) = (&item.name.ident, &item.prefix.visibility);
        let ty = match &self.unit.interface {
            Ok(Interface::Fn(_)) => quote!(#name),
            Ok(Interface::Struct(ty)) => {
                let fields = ty.parts().into_iter().map(|_| quote!(()));
                quote!(#name<#(#fields),*>)
            }
            Ok(Interface::Graph(_)) | Err(_) => return TokenStream::new(),
        };
        let records = self.unit.export.iter().flat_map(|export| &export.records);
        let mentions = records.map(|&(id, count)| {
            let fields = Vec::from_iter((0..count).map(|n| format_ident!("__Field{n}")));
            let record = self.record_type(id, fields.iter().map(|field| quote!(#field)).collect());
            quote! {
                #common
                #[doc(hidden)]
                impl<#(#fields),*> #root::__private::Mentions<#id, (#(#fields,)*)> for #ty {
                    type Record = #record;
                }
            }
        });
        let (holder, builder) = (hidden(&item.name, "table"), self.builder());
        let (_, bounded) = self.elem_generics();
        quote! {
            #common
            #[doc(hidden)]
            impl #ty {
                #visibility const __EXTENTS: &'static [::core::primitive::usize] = &#holder::EXTENTS;

                #[inline]
                #visibility fn __build<#(#bounded),*>(site: &#root::__private::Site) -> #root::__private::Built {
                    #builder(site)
                }
            }

            #(#mentions)*
        }
    }
}

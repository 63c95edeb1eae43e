//! A `graph` item: a struct of typed handles, and its constructors.

use proc_macro2::TokenStream;
use quote::quote;

use super::{Emitter, fresh};
use crate::ast::Name;
use crate::check::unit::{Field, FieldKind};

impl Emitter<'_> {
    pub(super) fn graph(&self, fields: &[Field<'_>]) -> TokenStream {
        let (root, item) = (self.root, self.unit.item);
        let (name, visibility) = (&item.name.ident, &item.prefix.visibility);
        let (own, common, builder) = (
            self.own_attributes(),
            self.common_attributes(),
            self.builder(),
        );
        let declarations = fields.iter().map(|field| self.field(field));
        let names = fields.iter().map(|field| &field.name.ident);
        let takes = fields.iter().map(|field| match field.ty.tensor() {
            Some(_) => quote!(take),
            None => quote!(record),
        });
        let written = self.attributes(&["derive"]).to_string();
        let clone = (!written.contains("Clone")).then(|| quote!(#[derive(::core::clone::Clone)]));
        let debug = (!written.contains("Debug")).then(|| self.debug(fields));
        let mut taken = ["graph"].map(str::to_owned).into();
        // Lower case, so that no const in scope turns a name into a pattern.
        let sizes = self
            .dims
            .iter()
            .map(|(_, dim)| dim.name.text.to_ascii_lowercase());
        let sizes: Vec<_> = sizes.map(|size| fresh(&size, &mut taken)).collect();
        let size_docs = self.dims.iter().zip(&sizes).map(|((prefix, dim), size)| {
            let (kind, dim) = (if dim.is_flag { "flag" } else { "dimension" }, &dim.name);
            let line = format!(
                "\n - `{}` is the {kind} `{dim}`.",
                size.to_string().replace("r#", "")
            );
            let docs = prefix
                .attributes
                .iter()
                .filter(|attribute| attribute.word == "doc");
            let docs = docs.map(|attribute| &attribute.tokens);
            quote!(#[doc = #line] #(#docs)*)
        });
        let size_docs: TokenStream = size_docs.collect();
        let types = self.dims.iter().map(|(_, dim)| match dim.is_flag {
            true => quote!(bool),
            false => quote!(usize),
        });
        let parameters = quote!(#(#sizes: ::core::primitive::#types),*);
        quote! {
            #own
            #[doc = ""]
            #[doc = " Handles to the inputs, variables and outputs of one instance of this graph."]
            #clone
            #visibility struct #name {
                #(#declarations,)*
            }

            #debug

            #common
            impl #name {
                /// Adds an instance, with dimensions of its own, to this thread's default graph.
                #size_docs
                ///
                /// # Errors
                ///
                /// As for [`new_in`](Self::new_in).
                #visibility fn new(#parameters) -> #root::Result<Self> {
                    Self::new_in(&#root::default_graph(), #(#sizes),*)
                }

                /// Adds an instance, with dimensions of its own, to `graph`.
                #size_docs
                ///
                /// # Errors
                ///
                /// If the graph is finalized, the shapes don't work out for a dimension that is passed
                /// in, or a call into another block does not fit. The graph is then as it was.
                #visibility fn new_in(graph: &#root::Graph, #parameters) -> #root::Result<Self> {
                    #root::__private::instance(#builder, graph, &[#(::core::convert::From::from(#sizes)),*], |_fields| {
                        Self { #(#names: _fields.#takes(),)* }
                    })
                }
            }
        }
    }

    /// `derive(Debug)` would compile a vtable for each type of field.
    fn debug(&self, fields: &[Field<'_>]) -> TokenStream {
        let (root, common) = (self.root, self.common_attributes());
        let Name { ident, text } = &self.unit.item.name;
        let values = fields.iter().map(|field| {
            let (ident, erased) = (&field.name.ident, field.ty.tensor().map(|_| quote!(*)));
            quote!(&#erased self.#ident)
        });
        let texts = fields.iter().map(|field| &field.name.text);
        quote! {
            #common
            impl ::core::fmt::Debug for #ident {
                #[inline]
                fn fmt(&self, __f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                    #root::__private::debug(__f, #text, &[#(#texts),*], &[#(#values),*])
                }
            }
        }
    }

    fn field(
        &self,
        Field {
            prefix,
            name,
            ty,
            kind,
        }: &Field<'_>,
    ) -> TokenStream {
        let handles = self.tree(ty, &mut |ty| {
            let (root, elem, shape) = (self.root, self.elem(&ty.elem), self.marked_shape(ty));
            quote!(#root::Tensor<#elem, #shape>)
        });
        let attributes = prefix.attributes.iter().map(|attribute| &attribute.tokens);
        let visibility = match prefix.visibility.is_empty() {
            true => &self.unit.item.prefix.visibility,
            false => &prefix.visibility,
        };
        let noun = match kind {
            FieldKind::Input => "An input",
            FieldKind::Variable => "A variable",
            FieldKind::Output => "An output",
        };
        let summary = format!("\n {noun} of type `{ty}`.");
        let name = &name.ident;
        quote! {
            #(#attributes)*
            #[doc = #summary]
            #visibility #name: #handles
        }
    }
}

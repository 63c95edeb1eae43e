//! A `fn` item: a Rust function over handles, a struct that runs it, and its prepared form.

use proc_macro2::TokenStream;
use quote::quote;

use super::arguments::{Arguments, Axes, Way};
use super::{Emitter, hidden};
use crate::check::TreeType;
use crate::check::unit::{Port, Signature};
use crate::print::commas;

fn parameters<'s>(signature: &'s Signature<'_>) -> impl Iterator<Item = (String, &'s Port)> {
    (signature.parameters.iter()).map(|(name, port)| (name.text.clone(), port))
}

impl Emitter<'_> {
    pub(super) fn function(&self, signature: &Signature<'_>) -> TokenStream {
        let mut tokens = self.over_handles(signature);
        tokens.extend(self.over_arrays(signature));
        tokens
    }

    fn over_handles(&self, signature: &Signature<'_>) -> TokenStream {
        let (root, item) = (self.root, self.unit.item);
        let (name, visibility) = (&item.name.ident, &item.prefix.visibility);
        let (attributes, builder, (_, elems)) =
            (self.own_attributes(), self.builder(), self.elem_generics());
        let mut axes = Axes::new(self);
        let arguments = Arguments::new(&mut axes, Way::Handle, parameters(signature));
        let result = one_or_tuple(signature, |ty| {
            self.tree(ty, &mut |ty| {
                let elem = self.elem(&ty.elem);
                let shape = self.shape(ty, &|symbol| {
                    axes.dimensions.get(symbol).map(|d| quote!(#d))
                });
                quote!(#root::Tensor<#elem, #shape>)
            })
        });
        let take = self.take(signature, &quote!(Tensors), |_| quote!(take));
        let (axes, handles, sizes) = (
            axes.declarations(),
            &arguments.declarations,
            &arguments.sizes,
        );
        let call = if arguments.has_records || !sizes.is_empty() {
            let leaves = arguments.leaves(root);
            quote!(call_with(#builder, #leaves, &[#(::core::convert::Into::into(#sizes)),*], #take))
        } else {
            let array = arguments.array();
            quote!(call(#builder, &#array, #take))
        };
        let summary = self.summary(signature);
        quote! {
            #attributes
            #[doc = #summary]
            ///
            /// Adds its nodes to the graph of its arguments. To run it on arrays, see the struct of
            /// the same name.
            ///
            /// # Errors
            ///
            /// If the arguments are from different graphs, or their extents don't fit in a way that
            /// their types could not show. The graph is then as it was.
            #[track_caller]
            #visibility fn #name<#(#elems,)* #axes>(#handles) -> #root::Result<#result> {
                #root::__private::#call
            }
        }
    }

    fn over_arrays(&self, signature: &Signature<'_>) -> TokenStream {
        let (root, item) = (self.root, self.unit.item);
        let (name, visibility) = (&item.name.ident, &item.prefix.visibility);
        let (common, docs) = (
            self.common_attributes(),
            self.attributes(&["doc", "deprecated"]),
        );
        let (builder, (elems, bounded)) = (self.builder(), self.elem_generics());
        let (prepared, summary) = (hidden(&item.name, "prepared"), self.summary(signature));
        let key = match &elems[..] {
            [only] => only.clone(),
            all => quote!((#(#all,)*)),
        };

        let mut axes = Axes::new(self);
        let inputs = Arguments::new(&mut axes, Way::Feed, parameters(signature));
        let (mut all_axes, axes) = (axes.clone(), axes.declarations());
        let ports: Vec<_> = signature.results.iter().cloned().map(Port::Value).collect();
        let named = ports
            .iter()
            .enumerate()
            .map(|(position, port)| match signature.is_tuple {
                true => (format!("out{position}"), port),
                false => ("out".to_owned(), port),
            });
        let outputs = Arguments::new(&mut all_axes, Way::Destination, named);
        let (feeds, destinations, all_axes) = (
            &inputs.declarations,
            &outputs.declarations,
            all_axes.declarations(),
        );
        let result = one_or_tuple(signature, |ty| self.tree(ty, &mut |ty| self.array(ty)));
        let take = self.take(signature, &quote!(Arrays), |ty| {
            let (elem, axes) = (
                self.elem(&ty.elem),
                ty.shape.iter().map(|_| quote!(#root::Dyn)),
            );
            quote!(take::<#elem, (#(#axes,)*)>)
        });
        let ([run, run_into, plan], [erased, erased_outputs]) =
            match inputs.has_records || outputs.has_records {
                true => (
                    [quote!(run_with), quote!(run_into_with), quote!(plan_with)],
                    [&inputs, &outputs].map(|all| all.leaves(root)),
                ),
                false => (
                    [quote!(run), quote!(run_into), quote!(plan)],
                    [&inputs, &outputs].map(Arguments::array),
                ),
            };
        let mut taken = ["config".to_owned()].into();
        let counted = &self.unit.table.passed;
        let counts: Vec<_> = counted
            .iter()
            .map(|symbol| super::fresh(&symbol.name.to_ascii_lowercase(), &mut taken))
            .collect();
        let count_docs = counted.iter().map(|symbol| {
            format!(
                "\n It takes the dimension `{}`, which counts the entries of an array.",
                symbol.name
            )
        });
        let runners = hidden(&item.name, "runners");
        let dtypes = quote!(&[#(#root::DType::of::<#elems>()),*]);
        quote! {
            #docs
            #[doc = #summary]
            ///
            /// Runs the function of the same name on arrays.
            #common
            #[derive(::core::fmt::Debug)]
            #[non_exhaustive]
            #visibility struct #name {}

            #common
            impl #name {
                /// Computes the result. The first run with given shapes plans it.
                ///
                /// # Errors
                ///
                /// Before any work starts, if an extent does not fit the signature or memory is
                /// short. During the run, if integer arithmetic has no result.
                #visibility fn run<#(#bounded,)* #axes>(#feeds) -> #root::Result<#result> {
                    #runners.#run(#builder, #dtypes, #erased, #take)
                }

                /// Computes the result into the last arguments, one for each tensor returned.
                ///
                /// # Errors
                ///
                /// As for [`run`](Self::run), and if a destination has another shape than its result.
                #visibility fn run_into<#(#bounded,)* #all_axes>(#feeds #destinations) -> #root::Result<()> {
                    #runners.#run_into(#builder, #dtypes, #erased, #erased_outputs)
                }

                /// The function with settings, plans and buffers of its own.
                #(#[doc = #count_docs])*
                ///
                /// # Errors
                ///
                /// If a call into another block refuses its arguments or returns another shape
                /// than is stated.
                #visibility fn prepare<#(#bounded),*>(config: &#root::Config #(, #counts: ::core::primitive::usize)*) -> #root::Result<#root::Prepared<Self, #key>> {
                    #root::__private::prepare(#builder, config, &[#(#counts),*])
                }
            }

            #common
            #[allow(non_upper_case_globals)]
            static #runners: #root::__private::Runners = #root::__private::Runners::new();

            #common
            #[doc(hidden)]
            #visibility struct #prepared<#(#elems),*>(#root::__private::Runner, ::core::marker::PhantomData<#key>);

            #common
            impl<#(#bounded),*> #root::__private::Function<#key> for #name {
                type Methods = #prepared<#(#elems),*>;

                fn methods(runner: #root::__private::Runner) -> Self::Methods {
                    #prepared(runner, ::core::marker::PhantomData)
                }
            }

            #common
            #[doc(hidden)]
            impl<#(#bounded),*> #prepared<#(#elems),*> {
                #visibility fn run<#axes>(&self, #feeds) -> #root::Result<#result> {
                    self.0.#run(#erased, #take)
                }

                #visibility fn run_into<#all_axes>(&self, #feeds #destinations) -> #root::Result<()> {
                    self.0.#run_into(#erased, #erased_outputs)
                }

                #visibility fn plan<#axes>(&self, #feeds) -> #root::Result<#root::Plan> {
                    self.0.#plan(#erased)
                }
            }
        }
    }

    /// A function from `source` to the result, which calls `method` for each part.
    fn take(
        &self,
        signature: &Signature<'_>,
        source: &TokenStream,
        method: impl Fn(&eingraph_ir::Type) -> TokenStream,
    ) -> TokenStream {
        let methods = signature
            .results
            .iter()
            .map(|ty| ty.tensor().map_or(quote!(record), &method));
        let root = self.root;
        match signature.is_tuple {
            true => quote!(|results| (#(results.#methods(),)*)),
            false => quote!(#(#root::__private::#source::#methods)*),
        }
    }

    /// The signature as the block writes it, for the docs.
    fn summary(&self, signature: &Signature<'_>) -> String {
        let parameters = signature.parameters.iter().map(|(name, port)| match port {
            Port::Value(ty) => format!("{name}: {ty}"),
            Port::Size(_) => format!("{name}: usize"),
        });
        let results = commas(&signature.results);
        let results = if signature.is_tuple {
            format!("({results})")
        } else {
            results
        };
        format!(
            "\n `{}({}) -> {results}`",
            self.unit.item.name,
            commas(parameters)
        )
    }
}

fn one_or_tuple(signature: &Signature<'_>, each: impl Fn(&TreeType) -> TokenStream) -> TokenStream {
    let parts = signature.results.iter().map(each);
    match signature.is_tuple {
        true => quote!((#(#parts,)*)),
        false => quote!(#(#parts)*),
    }
}

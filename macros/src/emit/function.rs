//! A `fn` item: a Rust function over handles, a struct that runs it, and its prepared form.

use eingraph_ir::table::Form;
use eingraph_ir::{Symbol, Type};
use proc_macro2::{Ident, TokenStream};
use quote::quote;

use super::arguments::{Arguments, Axes, Way};
use super::{Emitter, fresh, hidden};
use crate::ast::ItemKind;
use crate::check::TreeType;
use crate::check::unit::{Port, Signature};
use crate::print::commas;

fn parameters<'s>(signature: &'s Signature<'_>) -> impl Iterator<Item = (String, &'s Port)> {
    (signature.parameters.iter()).map(|(name, port)| (name.text.clone(), port))
}

/// The parts of `run` and its kin that follow from the arguments and the results.
struct Run<'a> {
    axes: Axes<'a>,
    inputs: Arguments,
    result: TokenStream,
    take: TokenStream,
    /// The second and third arguments of a method of `Runners`, and then the fourth if it has one.
    request: TokenStream,
}

impl Emitter<'_> {
    pub(super) fn function(&self, signature: &Signature<'_>) -> TokenStream {
        let (item, common) = (self.unit.item, self.common_attributes());
        let (name, visibility) = (&item.name.ident, &item.prefix.visibility);
        let (docs, summary) = (self.attributes(&["doc", "deprecated"]), self.summary());
        let (what, functions) = match self.has_rust_types(signature) {
            true => (
                " Runs the function of the same name on arrays.",
                [self.over_handles(signature), self.over_arrays(signature)].into(),
            ),
            false => (" Only blocks can call it.", Vec::new()),
        };
        quote! {
            #docs
            #[doc = #summary]
            ///
            #[doc = #what]
            #common
            #[derive(::core::fmt::Debug)]
            #[non_exhaustive]
            #visibility struct #name {}

            #(#functions)*
        }
    }

    /// Whether the types of the arguments can give Rust those of the results.
    fn has_rust_types(&self, signature: &Signature<'_>) -> bool {
        fn is_spelt(ty: &TreeType) -> bool {
            match ty.form {
                Form::Tensor => !ty.columns[0].has_rest(),
                Form::Leaves(_) => ty.columns[0].has_rest(),
                _ => ty.parts().iter().all(is_spelt),
            }
        }
        let given = || {
            signature
                .parameters
                .iter()
                .filter_map(|(_, port)| port.value())
        };
        let has_rank = given().any(|ty| ty.tensor().is_some_and(Type::has_rest));
        let is_given = |param: &Symbol| {
            given().any(|ty| ty.form == Form::Leaves(param.clone()) && is_spelt(ty))
        };
        (self.unit.table.records.iter()).all(|param| is_given(&param.symbol))
            && (signature.results.iter())
                .all(|ty| is_spelt(ty) || (has_rank && ty.tensor().is_some()))
    }

    /// The element parameters, and then the record parameters with this `bound`.
    fn type_parameters(&self, bound: &dyn Fn(&TokenStream) -> TokenStream) -> Vec<TokenStream> {
        let records = self.unit.table.records.iter().map(|param| {
            let name = self.generic(&param.symbol.name);
            let bound = bound(&name);
            quote!(#name: #bound)
        });
        self.elem_generics().1.into_iter().chain(records).collect()
    }

    /// What each record parameter stands for, from the first argument that is one.
    fn layouts(&self, arguments: &Arguments, of: &TokenStream) -> TokenStream {
        let root = self.root;
        let names = self
            .unit
            .table
            .records
            .iter()
            .map(|x| &arguments.records[&x.symbol]);
        quote!(::std::vec![#(#root::__private::RecordLayout::#of(#names)),*])
    }

    fn over_handles(&self, signature: &Signature<'_>) -> TokenStream {
        let (root, item) = (self.root, self.unit.item);
        let (name, visibility) = (&item.name.ident, &item.prefix.visibility);
        let (attributes, builder) = (self.own_attributes(), self.builder());
        let private = quote!(#root::__private);
        let types = self
            .type_parameters(&|_| quote!(#private::Handles + #private::Make<#private::Tensors>));
        let mut axes = Axes::new(self);
        let arguments = Arguments::new(&mut axes, Way::Handle, parameters(signature));
        let result = one_or_tuple(signature, |ty| {
            self.tree(ty, &mut |ty| {
                let elem = self.elem(&ty.elem);
                let shape = match ty.has_rest() {
                    true => axes.rank_of(ty, Way::Handle),
                    false => self.shape(ty, &|x| axes.dimensions.get(x).map(|d| quote!(#d))),
                };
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
            let (leaves, records) = (
                arguments.leaves(root),
                self.layouts(&arguments, &quote!(of_handles)),
            );
            quote!(call_with(#builder, #leaves, &[#(::core::convert::Into::into(#sizes)),*], #records, #take))
        } else {
            let array = arguments.array();
            quote!(call(#builder, &#array, #take))
        };
        let summary = self.summary();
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
            #visibility fn #name<#(#types,)* #axes>(#handles) -> #root::Result<#result> {
                #private::#call
            }
        }
    }

    fn run(&self, signature: &Signature<'_>) -> Run<'_> {
        let (root, table) = (self.root, &self.unit.table);
        let mut axes = Axes::new(self);
        let mut inputs = Arguments::new(&mut axes, Way::Feed, parameters(signature));
        inputs.has_records |= signature.results.iter().any(|ty| ty.tensor().is_none());
        let result = one_or_tuple(signature, |ty| {
            self.tree(ty, &mut |ty| match ty.has_rest() {
                true => {
                    let (elem, rank) = (self.elem(&ty.elem), axes.rank_of(ty, Way::Feed));
                    quote!(#root::__private::ArrayOf<#elem, #rank>)
                }
                false => self.array(ty),
            })
        });
        let take = self.take(signature, &quote!(Arrays), |ty| {
            let (elem, each) = (
                self.elem(&ty.elem),
                ty.shape.iter().map(|_| quote!(#root::Dyn)),
            );
            match Some(axes.rank_of(ty, Way::Feed)).filter(|_| ty.has_rest()) {
                Some(rank) => quote!(ranked::<#elem, #rank>),
                None => quote!(take::<#elem, (#(#each,)*)>),
            }
        });
        let (builder, (elems, _)) = (self.builder(), self.elem_generics());
        let mut request = quote!(#builder, &[#(#root::DType::of::<#elems>()),*]);
        if !table.records.is_empty() || table.dimensions.iter().any(Symbol::is_rest) {
            let names = table.records.iter().map(|x| self.generic(&x.symbol.name));
            let layouts = self.layouts(&inputs, &quote!(of_arrays));
            let id = quote!(::core::any::TypeId::of::<(#(#names,)*)>());
            request.extend(quote!(, ::core::option::Option::Some(#root::__private::Generic(#id, &|| #layouts))));
        } else if inputs.has_records {
            request.extend(quote!(, ::core::option::Option::None));
        }
        Run {
            axes,
            inputs,
            result,
            take,
            request,
        }
    }

    fn over_arrays(&self, signature: &Signature<'_>) -> TokenStream {
        let (root, item, common) = (self.root, self.unit.item, self.common_attributes());
        let (name, visibility) = (&item.name.ident, &item.prefix.visibility);
        let (private, runners) = (quote!(#root::__private), hidden(&item.name, "runners"));
        let types = self.type_parameters(&|name| {
            quote!(#root::Record + #private::Holds<#name::Untyped> + #private::Make<#private::Arrays> + 'static)
        });
        let run = self.run(signature);
        let Run {
            result,
            take,
            request,
            ..
        } = &run;
        let (axes, feeds) = (run.axes.declarations(), &run.inputs.declarations);
        let (method, erased) = (run.method("run"), run.erased(&run.inputs, root));
        // A record parameter has no type for its destinations, and no graph until it has an argument.
        let others = (self.unit.table.records.is_empty()).then(|| self.prepared(signature, &run));
        quote! {
            #common
            impl #name {
                /// Computes the result. The first run with given shapes plans it.
                ///
                /// # Errors
                ///
                /// Before any work starts, if an extent does not fit the signature or memory is
                /// short. During the run, if integer arithmetic has no result.
                #visibility fn run<#(#types,)* #axes>(#feeds) -> #root::Result<#result> {
                    #runners.#method(#request, #erased, #take)
                }
            }

            #common
            #[allow(non_upper_case_globals)]
            static #runners: #private::Runners = #private::Runners::new();

            #others
        }
    }

    /// `run_into` and `prepare`, and the methods of what that gives.
    fn prepared(&self, signature: &Signature<'_>, run: &Run<'_>) -> TokenStream {
        let (root, item, common) = (self.root, self.unit.item, self.common_attributes());
        let (name, visibility) = (&item.name.ident, &item.prefix.visibility);
        let (builder, (elems, bounded)) = (self.builder(), self.elem_generics());
        let [prepared, runners] = ["prepared", "runners"].map(|part| hidden(&item.name, part));
        let key = match &elems[..] {
            [only] => only.clone(),
            all => quote!((#(#all,)*)),
        };
        let ports: Vec<_> = signature.results.iter().cloned().map(Port::Value).collect();
        let named = ports
            .iter()
            .enumerate()
            .map(|(position, port)| match signature.is_tuple {
                true => (format!("out{position}"), port),
                false => ("out".to_owned(), port),
            });
        let mut all_axes = run.axes.clone();
        let outputs = Arguments::new(&mut all_axes, Way::Destination, named);
        let (axes, all_axes) = (run.axes.declarations(), all_axes.declarations());
        let (feeds, destinations) = (&run.inputs.declarations, &outputs.declarations);
        let [erased, erased_outputs] = [&run.inputs, &outputs].map(|all| run.erased(all, root));
        let [method, run_into, plan] = ["run", "run_into", "plan"].map(|name| run.method(name));
        let Run {
            result,
            take,
            request,
            ..
        } = run;
        let (counts, count_docs) = self.counts();
        quote! {
            #common
            impl #name {
                /// Computes the result into the last arguments, one for each tensor returned.
                ///
                /// # Errors
                ///
                /// As for [`run`](Self::run), and if a destination has another shape than its result.
                #visibility fn run_into<#(#bounded,)* #all_axes>(#feeds #destinations) -> #root::Result<()> {
                    #runners.#run_into(#request, #erased, #erased_outputs)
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
                    self.0.#method(#erased, #take)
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

    /// The numbers that `prepare` takes, each with a line of its docs.
    fn counts(&self) -> (Vec<Ident>, Vec<String>) {
        let (table, mut taken) = (&self.unit.table, ["config".to_owned()].into());
        let rest = table.dimensions.iter().filter(|symbol| symbol.is_rest());
        let each = table
            .passed
            .iter()
            .chain(rest)
            .map(|symbol| match symbol.is_rest() {
                true => (
                    "axes".into(),
                    "the number of axes that `...` stands for".into(),
                ),
                false => (
                    symbol.name.to_ascii_lowercase(),
                    format!(
                        "`{}`, which counts the entries of an array or of an optional field",
                        symbol.name
                    ),
                ),
            });
        let count = |(name, what): (String, String)| {
            (fresh(&name, &mut taken), format!("\n It takes {what}."))
        };
        each.map(count).unzip()
    }

    /// A function from `source` to the result, which calls `method` for each part.
    fn take(
        &self,
        signature: &Signature<'_>,
        source: &TokenStream,
        method: impl Fn(&Type) -> TokenStream,
    ) -> TokenStream {
        let methods = signature.results.iter();
        let methods = methods.map(|ty| ty.tensor().map_or(quote!(record), &method));
        let root = self.root;
        match signature.is_tuple {
            true => quote!(|results| (#(results.#methods(),)*)),
            false => quote!(#(#root::__private::#source::#methods)*),
        }
    }

    /// The signature as the block writes it, for the docs.
    fn summary(&self) -> String {
        let item = self.unit.item;
        let parameters = item.parameters().into_iter().flat_map(|parameter| {
            let default = parameter.default.iter().map(|value| format!(" = {value}"));
            let (name, default) = (&parameter.name, default.collect::<String>());
            parameter
                .ty
                .iter()
                .map(move |ty| format!("{name}: {ty}{default}"))
        });
        let results = match &item.kind {
            ItemKind::Fn {
                result: Ok(result), ..
            } if result.is_tuple => format!("({})", commas(&result.types)),
            ItemKind::Fn {
                result: Ok(result), ..
            } => commas(&result.types),
            _ => String::new(),
        };
        let (name, brackets) = (&item.name, self.brackets());
        format!("\n `{name}{brackets}({}) -> {results}`", commas(parameters))
    }
}

impl Run<'_> {
    fn method(&self, name: &str) -> Ident {
        let suffix = if self.inputs.has_records { "_with" } else { "" };
        quote::format_ident!("{name}{suffix}")
    }

    fn erased(&self, arguments: &Arguments, root: &TokenStream) -> TokenStream {
        match self.inputs.has_records {
            true => arguments.leaves(root),
            false => arguments.array(),
        }
    }
}

fn one_or_tuple(signature: &Signature<'_>, each: impl Fn(&TreeType) -> TokenStream) -> TokenStream {
    let parts = signature.results.iter().map(each);
    match signature.is_tuple {
        true => quote!((#(#parts,)*)),
        false => quote!(#(#parts)*),
    }
}

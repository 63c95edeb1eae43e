//! The kernel of an `extern fn`: a call of the user's Rust function on views of the arrays.
//!
//! There is one for each choice of element types, so the function may have bounds of its own.

use eingraph_ir::table::Form;
use eingraph_ir::{DType, Elem, Type};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};

use super::types::MAX_STATIC_RANK;
use super::{Emitter, hidden, with_uses};
use crate::ast::Path;
use crate::check::TreeType;
use crate::check::unit::{Interface, Port, Signature};
use crate::print::commas;

/// Whether a view is of a parameter or of a result.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    Write,
}

impl Emitter<'_> {
    /// For an `extern fn`, the hidden function that makes its kernel, and the public one.
    pub(super) fn kernel(&self) -> TokenStream {
        let (root, item) = (self.root, self.unit.item);
        let (Some(path), Ok(Interface::Fn(signature)), true) = (
            &item.kernel,
            &self.unit.interface,
            self.unit.links.has_kernel,
        ) else {
            return TokenStream::new();
        };
        let mut choices = vec![Vec::new()];
        for param in &self.unit.table.elems {
            let longer = |start: &Vec<DType>| {
                let start = start.clone();
                (param.bound.members().iter()).map(move |&dtype| [&start[..], &[dtype]].concat())
            };
            choices = choices.iter().flat_map(longer).collect();
        }
        let (names, bounded) = self.elem_generics();
        let arms = choices.iter().map(|choice| {
            let elems = Vec::from_iter(choice.iter().map(|&dtype| Elem::from(dtype)));
            let types = Vec::from_iter(elems.iter().map(|elem| self.elem(elem)));
            let call = self.call_on_views(path, signature, &elems);
            let name = &item.name.text;
            quote! {
                if *__elems == [#(#root::DType::of::<#types>()),*] {
                    #(type #names = #types;)*
                    return __KERNELS.get(#name, __elems, |__views| { #call });
                }
            }
        });
        let (holder, common) = (hidden(&item.name, "table"), self.common_attributes());
        let (name, visibility) = (&item.name.ident, &item.prefix.visibility);
        quote! {
            #common
            impl #holder {
                fn kernel(__elems: &[#root::DType]) -> #root::Kernel {
                    static __KERNELS: #root::__private::Kernels = #root::__private::Kernels::new();
                    #(#arms)*
                    ::core::unreachable!("each element type is within its bound")
                }
            }

            #common
            impl #name {
                /// The Rust code under the name that a stored graph knows it by, for an importer.
                #visibility fn kernel<#(#bounded),*>() -> #root::Kernel {
                    #holder::kernel(&[#(#root::DType::of::<#names>()),*])
                }
            }
        }
    }

    /// A function of another signature fails a trait of ours, so that the error can show the right one.
    fn call_on_views(&self, path: &Path, signature: &Signature<'_>, elems: &[Elem]) -> TokenStream {
        let root = self.root;
        let parameters = signature
            .parameters
            .iter()
            .map(|(_, port)| (port.value(), Access::Read));
        let results = signature.results.iter().map(|ty| (Some(ty), Access::Write));
        let (mut values, mut spelt) = (Vec::new(), Vec::new());
        for (ty, access) in parameters.chain(results) {
            let (value, text) = match ty.map(|ty| ty.substitute(&|_| None, elems)) {
                Some(TreeType { form, columns }) => self.view(&form, &mut columns.iter(), access),
                None => (quote!(__views.size()?), "usize".to_owned()),
            };
            values.push(value);
            spelt.push(text);
        }
        let types = signature
            .parameters
            .iter()
            .filter_map(|(_, port)| Port::value(port));
        let has_arrays = types
            .chain(&signature.results)
            .any(|ty| has_arrays(&ty.form));
        let lengths = has_arrays.then(|| quote!(__views.read_lengths()?;));
        let message = format!(
            "`{}` does not have the signature that `extern fn {}` needs",
            path.text.replace(['{', '}'], ""),
            self.unit.item.name
        );
        let label = format!(
            "must be `fn({}) -> Result<(), Box<dyn Error + Send + Sync>>`",
            commas(&spelt)
        );
        let generics = Vec::from_iter((0..values.len()).map(|n| format_ident!("__A{n}")));
        let names = Vec::from_iter((0..values.len()).map(|n| format_ident!("__argument{n}")));
        let (function, outcome) = (
            with_uses(self.uses, &path.tokens),
            quote!(#root::__private::Outcome),
        );
        let holes = values.iter().map(|_| quote!(_));
        // rustc underlines from the `&` to the name, which is the user's path. It comes after the
        // arguments, or those would be blamed.
        let pointer = Ident::new("__function", path.place.last);
        let borrowed = quote_spanned!(path.place.first=> &#pointer);
        quote! {
            #[diagnostic::on_unimplemented(message = #message, label = #label, note = "it takes a view of each parameter, and then a mutable view of each result")]
            trait __Kernel<__Arguments> {
                fn call(__arguments: __Arguments, __function: Self) -> #outcome;
            }
            #[diagnostic::do_not_recommend]
            impl<#(#generics),*> __Kernel<(#(#generics,)*)> for &fn(#(#generics),*) -> #outcome {
                fn call((#(#names,)*): (#(#generics,)*), __function: Self) -> #outcome {
                    __function(#(#names),*)
                }
            }
            #lengths
            let __arguments = (#(#values,)*);
            __views.finish()?;
            let #pointer: fn(#(#holes),*) -> _ = #function;
            __Kernel::call(__arguments, #borrowed)
        }
    }

    /// The expression for the views of a value whose leaves have the next `types`, and its Rust type.
    fn view<'t>(
        &self,
        form: &Form,
        types: &mut impl Iterator<Item = &'t Type>,
        access: Access,
    ) -> (TokenStream, String) {
        let root = self.root;
        match form {
            Form::Tensor => types.next().map_or_else(Default::default, |ty| {
                let (rank, dimension) = match ty.rank() {
                    rank @ ..=MAX_STATIC_RANK if !ty.has_rest() => {
                        (rank.to_string(), format_ident!("Ix{rank}"))
                    }
                    _ => ("D".to_owned(), format_ident!("IxDyn")),
                };
                let (method, view) = match access {
                    Access::Read => ("input", "ArrayView"),
                    Access::Write => ("output", "ArrayViewMut"),
                };
                let (method, elem) = (Ident::new(method, Span::call_site()), self.elem(&ty.elem));
                let value = quote!(__views.#method::<#elem, #root::ndarray::#dimension>()?);
                (value, format!("{view}{rank}<{}>", ty.elem))
            }),
            Form::Record(name, members) => {
                let fields = members
                    .iter()
                    .map(|x| Ident::new_raw(&x.name, Span::call_site()));
                let views = members
                    .iter()
                    .map(|member| self.view(&member.form, types, access));
                let (values, spelt): (Vec<_>, Vec<_>) = views.unzip();
                let generics = Vec::from_iter((0..members.len()).map(|n| format_ident!("__F{n}")));
                let record =
                    self.record_type(name.id, generics.iter().map(|x| quote!(#x)).collect());
                let holes = generics.iter().map(|_| quote!(_));
                let value = quote!({
                    type __Record<#(#generics),*> = #record;
                    __Record::<#(#holes),*> { #(#fields: #values),* }
                });
                (value, format!("{name}<{}>", commas(&spelt)))
            }
            Form::Optional(flag, entry) => {
                let (value, spelt) = self.view(entry, types, access);
                let value =
                    quote!(__views.array(|__views| ::core::result::Result::Ok(#value))?.pop());
                match flag.known() {
                    Some(0) => (
                        quote!({
                            __views.absent()?;
                        }),
                        "()".into(),
                    ),
                    Some(_) => (quote!(#value.ok_or("the call lacks a field")?), spelt),
                    None => (value, format!("Option<{spelt}>")),
                }
            }
            Form::Leaves(_) => Default::default(),
            Form::Array(_, entry) => {
                let (value, spelt) = self.view(entry, types, access);
                let value = quote!(__views.array(|__views| ::core::result::Result::Ok(#value))?);
                (value, format!("Vec<{spelt}>"))
            }
        }
    }
}

fn has_arrays(form: &Form) -> bool {
    match form {
        Form::Tensor | Form::Leaves(_) => false,
        Form::Record(_, members) => members.iter().any(|member| has_arrays(&member.form)),
        Form::Array(..) | Form::Optional(..) => true,
    }
}

//! A `struct` item: a Rust struct with a type parameter for each field, so that one struct holds
//! handles, arrays or views, and the traits that walk it.

use eingraph_ir::table::{Declaration, Form, Member, RecordParam};
use proc_macro2::{Ident, Literal, TokenStream};
use quote::{ToTokens, format_ident, quote};

use super::{Emitter, fresh, hidden};
use crate::ast::{ItemKind, Parameter};
use crate::check::TreeType;

impl Emitter<'_> {
    pub(super) fn record(&self, ty: &TreeType) -> TokenStream {
        let item = self.unit.item;
        let (ItemKind::Struct(declared), Form::Record(_, members)) = (&item.kind, &ty.form) else {
            return TokenStream::new();
        };
        let mut taken = self.names_in_scope();
        taken.insert("Self".to_owned());
        let (mut generics, mut fields, table) = (Vec::new(), Vec::new(), &self.unit.table);
        let usual = |symbol: &_| {
            Some(
                self.unit
                    .flags
                    .iter()
                    .find(|(own, _)| own == symbol)?
                    .1
                    .clone(),
            )
        };
        let parts = declared
            .iter()
            .flatten()
            .zip(members.iter())
            .zip(ty.parts());
        for ((declared, member), own) in parts {
            let generic = fresh(&camel_case(&member.name), &mut taken);
            // A default could not name an element parameter or a record parameter.
            let default = (table.elems.is_empty() && table.records.is_empty())
                .then(|| self.tree(&own.substitute(&usual, &[]), &mut |ty| self.array(ty)));
            let (default, prefix) = (default.iter(), &declared.prefix);
            generics.push(quote!(#generic #(= #default)*));
            let attributes = prefix.attributes.iter().map(|attribute| &attribute.tokens);
            let visibility = if prefix.visibility.is_empty() {
                &item.prefix.visibility
            } else {
                &prefix.visibility
            };
            let Parameter {
                name, ty, default, ..
            } = &declared.declared;
            let start = default
                .iter()
                .map(|value| format!(", and `init` gives it `{value}`"));
            let (written, start) = (
                ty.iter().map(ToString::to_string),
                start.collect::<String>(),
            );
            let frozen = if member.is_frozen {
                " It is frozen."
            } else {
                ""
            };
            let summary = format!(
                "\n Of type `{}`{start}.{frozen}",
                written.collect::<String>()
            );
            let name = &name.ident;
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
        let names = declared.iter().flatten().map(|x| &x.declared.name.ident);
        let walks = self.walks(ty, &Vec::from_iter(names), members);
        let summary = format!(
            " `{}{}` is a record of tensors. Its fields hold arrays, views or handles.",
            item.name,
            self.brackets()
        );
        quote! {
            #own
            #[doc = ""]
            #[doc = #summary]
            #[derive(#(#derives),*)]
            #visibility struct #name<#(#generics),*> {
                #(#fields,)*
            }

            #walks
        }
    }

    fn walks(&self, ty: &TreeType, fields: &[&Ident], members: &[Member]) -> TokenStream {
        let (root, common, item) = (self.root, self.common_attributes(), self.unit.item);
        let (name, visibility) = (&item.name.ident, &item.prefix.visibility);
        let private = quote!(#root::__private);
        let [own, other] = ["__Own", "__Other"]
            .map(|stem| Vec::from_iter((0..fields.len()).map(|n| format_ident!("{stem}{n}"))));
        let (this, that) = (quote!(#name<#(#own),*>), quote!(#name<#(#other),*>));
        let [mut handles, mut holds, mut receives, mut makes]: [Parts; 4] = Default::default();
        for (((field, member), own), other) in fields.iter().zip(members).zip(&own).zip(&other) {
            let walk = Walk {
                private: &private,
                field,
                member,
                own,
            };
            let other = match walk.is_optional() {
                true => {
                    let bound = quote!(#other: #private::Optional,);
                    holds.bounds.extend(bound.clone());
                    receives.bounds.extend(bound);
                    quote!(#other::Present)
                }
                false => quote!(#other),
            };
            walk.visit(&mut handles, &quote!(Handles), &quote!(handles), &quote!(&));
            walk.visit(
                &mut holds,
                &quote!(Holds<#other>),
                &quote!(arrays),
                &quote!(&),
            );
            walk.visit(
                &mut receives,
                &quote!(Receives<#other>),
                &quote!(places),
                &quote!(&mut),
            );
            walk.make(&mut makes);
        }
        let [
            (has_handles, handles),
            (can_hold, holds),
            (can_receive, receives),
            (can_make, makes),
        ] = [handles, holds, receives, makes].map(|x: Parts| (x.bounds, x.code));
        let by_field = |plain: TokenStream, optional: TokenStream| {
            let is_optional = ty
                .parts()
                .into_iter()
                .map(|x| matches!(x.form, Form::Optional(..)));
            Vec::from_iter(is_optional.map(|is| if is { optional.clone() } else { plain.clone() }))
        };
        let operations = by_field(
            quote!(#root::Operations),
            quote!(#private::OptionalOperations),
        );
        let references = by_field(quote!(references), quote!(field_references));
        let fetch = by_field(quote!(#root::Fetch), quote!(#private::OptionalFetch));
        let record = self.record_trait(ty, &own);
        let parts = (own.iter().enumerate())
            .filter(|_| !self.unit.table.records.is_empty())
            .map(|(n, part)| quote!(#common impl<#(#own),*> #private::Part<#n> for #this { type Part = #part; }));
        quote! {
            #common
            impl<#(#own),*> #this where Self: #private::Handles {
                /// The operations that make these tensors. Fetch them to run the nodes and copy nothing out.
                #visibility fn done(&self) -> #root::Done {
                    #private::done(self)
                }
            }

            #record

            #(#parts)*

            #common
            impl<#(#own),*> #private::Sealed for #this {}

            #common
            impl<#(#own),*> #private::Present for #this {}

            #common
            impl<#(#own: #operations),*> #root::Operations for #this {
                fn references<'__a>(&'__a self, __all: &mut #private::References<'__a>) {
                    #(#operations::#references(&self.#fields, __all);)*
                }
            }

            #common
            impl<#(#own: #fetch),*> #root::Fetch for #this {
                type Output = #name<#(<#own as #fetch>::Output),*>;

                fn collect(&self, __results: &mut #private::Results) -> Self::Output {
                    #name { #(#fields: #fetch::collect(&self.#fields, __results),)* }
                }
            }

            #common
            impl<'__b, #(#own: #operations,)* __Arrays: #private::Holds<Self>> #root::FedBy<&'__b __Arrays> for #this where #has_handles {
                fn feed<'__a>(&'__a self, __arrays: &'__b __Arrays, __feeds: &mut #root::Feeds<'__a>)
                where
                    &'__b __Arrays: '__a,
                {
                    #private::feed_record(self, __arrays, __feeds);
                }
            }

            #common
            impl<#(#own: #operations),*> #private::Handles for #this where #has_handles {
                fn handles<'__a>(&'__a self, __all: &mut #private::Leaves<&'__a #root::AnyTensor>) {
                    #handles
                }
            }

            #common
            impl<#(#other, #own),*> #private::Holds<#that> for #this where #can_hold {
                fn arrays<'__a>(&'__a self, __all: &mut #private::Leaves<#private::ArrayIn<'__a>>) {
                    #holds
                }
            }

            #common
            impl<#(#other, #own),*> #private::Receives<#that> for #this where #can_receive {
                fn places<'__a>(&'__a mut self, __all: &mut #private::Leaves<#private::ArrayOut<'__a>>) {
                    #receives
                }
            }

            #common
            impl<__Source: #private::Source, #(#own),*> #private::Make<__Source> for #this where #can_make {
                fn make(__source: &mut __Source) -> Self {
                    Self { #makes }
                }
            }
        }
    }

    /// A record parameter is told by a part that has it for its type. With no such part, Rust cannot
    /// tell the leaves from the arrays.
    fn record_trait(&self, ty: &TreeType, own: &[Ident]) -> TokenStream {
        let (root, item, table) = (self.root, self.unit.item, &self.unit.table);
        let (mut records, mut bounds) = (Vec::new(), TokenStream::new());
        for param in &table.records {
            let Some(route) = route_to(param, ty) else {
                return TokenStream::new();
            };
            let mut part = own[route[0].expect("a struct has fields")].to_token_stream();
            for step in &route[1..] {
                let (bound, inner) = match step {
                    Some(n) => (quote!(#root::__private::Part<#n>), quote!(Part)),
                    None => (quote!(#root::__private::Optional), quote!(Present)),
                };
                bounds.extend(quote!(#part: #bound,));
                part = quote!(<#part as #bound>::#inner);
            }
            records.push((&param.symbol, part));
        }
        let untyped = self.tree_with(ty, &mut |part| match &part.form {
            Form::Tensor => Some(quote!(#root::AnyTensor)),
            Form::Leaves(param) => {
                let (_, field) = records.iter().find(|(own, _)| *own == param)?;
                Some(quote!(<#field as #root::Record>::Untyped))
            }
            _ => None,
        });
        let declaration = Declaration {
            consts: table.consts.clone(),
            records: records
                .iter()
                .map(|(symbol, _)| (*symbol).clone())
                .collect(),
            form: ty.form.clone(),
            columns: ty.columns.clone(),
        };
        let (bytes, holder) = (
            Literal::byte_string(&declaration.encode()),
            hidden(&item.name, "table"),
        );
        let (name, common) = (&item.name.ident, self.common_attributes());
        let fields = Vec::from_iter(records.iter().map(|(_, field)| field));
        quote! {
            #common
            impl<#(#own),*> #root::Record for #name<#(#own),*> where #bounds #(#fields: #root::Record),* {
                type Untyped = #untyped;

                fn declared() -> #root::__private::Declared {
                    #root::__private::Declared {
                        bytes: #bytes,
                        consts: &#holder::EXTENTS,
                        records: ::std::vec![#(<#fields as #root::Record>::declared()),*],
                        vectors: 0,
                    }
                }
            }
        }
    }
}

/// The steps to a part of `ty` that is all of `param`: into a field or an entry by its position, or with
/// `None` into an optional field. Those come last, since an absent one has no type.
fn route_to(param: &RecordParam, ty: &TreeType) -> Option<Vec<Option<usize>>> {
    if matches!(ty.form, Form::Leaves(_)) {
        return param.is_leaf(&ty.columns[0]).then(Vec::new);
    }
    let parts = ty.parts();
    let routes = parts.iter().enumerate().filter_map(|(position, part)| {
        let step = (!matches!(ty.form, Form::Optional(..))).then_some(position);
        Some([vec![step], route_to(param, part)?].concat())
    });
    routes.min_by_key(|route| (route.contains(&None), route.len()))
}

/// What the fields add to the implementation of one trait.
#[derive(Default)]
struct Parts {
    bounds: TokenStream,
    code: TokenStream,
}

/// One field, whose type is `own`.
struct Walk<'w> {
    private: &'w TokenStream,
    field: &'w Ident,
    member: &'w Member,
    own: &'w Ident,
}

impl Walk<'_> {
    fn is_optional(&self) -> bool {
        matches!(self.member.form, Form::Optional(..))
    }

    fn require(&self, parts: &mut Parts, bound: &TokenStream) {
        let Self { private, own, .. } = self;
        parts.bounds.extend(match self.is_optional() {
            true => quote!(#own: #private::Optional<Present: #private::#bound>,),
            false => quote!(#own: #private::#bound,),
        });
    }

    /// Has the trait `bound` visit the field with its `method`.
    fn visit(
        &self,
        parts: &mut Parts,
        bound: &TokenStream,
        method: &TokenStream,
        borrow: &TokenStream,
    ) {
        self.require(parts, bound);
        let (private, field, key) = (self.private, self.field, &*self.member.key);
        let (method, value) = (
            quote!(<_ as #private::#bound>::#method),
            quote!(#borrow self.#field),
        );
        let get = match borrow.to_string().contains("mut") {
            true => quote!(get_mut),
            false => quote!(get),
        };
        let mut visit = match self.is_optional() {
            true => quote!(__all.optional(#private::Optional::#get(#value), #method);),
            false => quote!(#method(#value, __all);),
        };
        if self.member.is_frozen {
            visit = quote!(__all.freeze(true); #visit __all.freeze(false););
        }
        parts
            .code
            .extend(quote!(__all.enter(#key); #visit __all.leave();));
    }

    fn make(&self, parts: &mut Parts) {
        self.require(parts, &quote!(Make<__Source>));
        let (private, field, key) = (self.private, self.field, &*self.member.key);
        parts.code.extend(match self.is_optional() {
            true => quote!(#field: #private::optional_field(__source, #key),),
            false => quote!(#field: #private::field(__source, #key),),
        });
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

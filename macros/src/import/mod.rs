//! Fetching the descriptions of the items that a block uses of others.
//!
//! A macro cannot read another block. So each item that is not private also defines a `macro_rules!`
//! of its name, which adds its description to a list and calls the next
//! macro that it is given. A block that lacks descriptions expands to a chain of these, whose last link
//! is `resume!`.

mod mentions;

use proc_macro2::{Ident, Literal, Span, TokenStream, TokenTree};
use quote::{format_ident, quote, quote_spanned};

use self::mentions::{Mention, mentions};
use crate::ast::{Block, Path, Use};
use crate::check::Import;
use crate::parse::{Alternatives, alternatives};

/// A block, with all that has been fetched for it.
pub(crate) struct Request {
    /// The path of the `eingraph` crate.
    pub root: TokenStream,
    pub id: u64,
    pub source: TokenStream,
    /// Each as the block spells it, with its description.
    fetched: Vec<(String, Vec<u8>)>,
}

impl Request {
    pub fn new(input: TokenStream, id: u64) -> Self {
        let mut tokens = input.into_iter();
        Self {
            root: tokens.next().into_iter().collect(),
            id,
            source: tokens.collect(),
            fetched: Vec::new(),
        }
    }

    /// Reads what a [chain](Self::chain) has passed along.
    pub fn resumed(input: TokenStream) -> Option<Self> {
        use TokenTree::{Group, Literal};
        let tokens = Vec::from_iter(input);
        let [
            root,
            Literal(id),
            Group(source),
            Group(names),
            descriptions @ ..,
        ] = &tokens[..]
        else {
            return None;
        };
        let literal = |token: TokenTree| match token {
            Literal(literal) => Some(syn::Lit::new(literal)),
            _ => None,
        };
        let pair = |(name, bytes): (_, &TokenTree)| match (literal(name)?, literal(bytes.clone())?)
        {
            (syn::Lit::Str(name), syn::Lit::ByteStr(bytes)) => Some((name.value(), bytes.value())),
            _ => None,
        };
        let pairs = names.stream().into_iter().zip(descriptions);
        Some(Self {
            root: root.clone().into(),
            id: id.to_string().parse().ok()?,
            source: source.stream(),
            fetched: pairs.map(pair).collect::<Option<_>>()?,
        })
    }

    /// All that `block` uses of others, or else the code that fetches what is missing.
    pub fn imports(&self, block: &Block) -> Result<Vec<Import>, TokenStream> {
        let mut imports: Vec<Import> = Vec::new();
        // Only its description tells which arguments of a record are records too.
        loop {
            let (known, mut missing) = (imports.len(), Vec::<(String, TokenStream)>::new());
            for mention in mentions(block, &imports) {
                let name = &mention.path.text;
                let mut names = imports.iter().map(|import| &import.item.name.text);
                if names.any(|own| own == name) || missing.iter().any(|(own, _)| own == name) {
                    continue;
                }
                let Some(path) = self.resolved(&block.uses, &mention) else {
                    continue;
                };
                match self.fetched.iter().find(|(own, _)| own == name) {
                    Some((_, bytes)) => imports.push(Import::new(&mention.path, path, bytes)),
                    None => missing.push((name.clone(), path)),
                }
            }
            let may_be_absent = block.has_conditional_use || !missing.is_empty();
            if may_be_absent && let Some(choice) = self.choice(block) {
                return Err(choice);
            } else if !missing.is_empty() {
                return Err(self.chain(&block.uses, &missing));
            } else if imports.len() == known {
                return Ok(imports);
            }
        }
    }

    /// The code by which rustc settles a `#[cfg]` of the block. What an item imports may be absent with it.
    fn choice(&self, block: &Block) -> Option<TokenStream> {
        let mut attributes = block.items.iter().flat_map(|item| &item.prefix.attributes);
        if !block.has_conditional_use && attributes.all(|x| x.word != "cfg") {
            return None;
        }
        let Alternatives {
            predicate,
            with,
            without,
        } = alternatives(self.source.clone())?;
        let (root, id) = (&self.root, Literal::u64_unsuffixed(self.id));
        Some(quote! {
            #[cfg(#predicate)]
            #root::__private::resume! { #root #id { #with } [] }
            #[cfg(not(#predicate))]
            #root::__private::resume! { #root #id { #without } [] }
        })
    }

    /// The Rust path of a mention, if it is of another block's item.
    fn resolved(&self, uses: &[Use], mention: &Mention) -> Option<TokenStream> {
        let Path { text, tokens, .. } = &mention.path;
        if let Some(path) = through_uses(uses, tokens) {
            return Some(path);
        }
        if text.contains("::") {
            return mention.is_record.then(|| tokens.clone());
        }
        match &globs(uses)[..] {
            _ if mention.is_built_in => None,
            [] => None,
            [module] => Some(quote!(#module::#tokens)),
            _ => Some(self.glob_module()).map(|module| quote!(#module::all::#tokens)),
        }
    }

    fn glob_module(&self) -> Ident {
        format_ident!("__eingraph_{:x}_globs", self.id)
    }

    fn chain(&self, uses: &[Use], missing: &[(String, TokenStream)]) -> TokenStream {
        let Self { root, source, .. } = self;
        let names = self.fetched.iter().map(|(name, _)| name);
        let names = names.chain(missing.iter().map(|(name, _)| name));
        let descriptions = self.fetched.iter().map(|(_, x)| Literal::byte_string(x));
        let (first, others) = (&missing[0].1, missing[1..].iter().map(|(_, path)| path));
        let (id, globs) = (Literal::u64_unsuffixed(self.id), globs(uses));
        // Only rustc can tell which of several globs has a name.
        let module = (globs.len() > 1 && self.fetched.is_empty()).then(|| {
            let (module, globs) = (self.glob_module(), globs.iter().map(from_child));
            quote! {
                #[allow(unused_imports, clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
                mod #module {
                    use super::*;
                    pub(super) mod all { use super::*; #(pub(in super::super) use #globs::*;)* }
                }
            }
        });
        quote! {
            #module
            #first! {
                #([#others])* [#root::__private::resume]
                #root #id { #source } [#(#names)*] #(#descriptions)*
            }
        }
    }
}

/// The path with its first segment replaced, if a `use` gives that.
fn through_uses(uses: &[Use], path: &TokenStream) -> Option<TokenStream> {
    let (mut path, mut unused) = (path.clone(), Vec::from_iter(uses));
    loop {
        let mut tokens = path.clone().into_iter();
        let first = tokens.next()?.to_string().replace("r#", "");
        let gives = |own: &&Use| own.name.as_ref().is_some_and(|name| name.text == first);
        let Some(position) = unused.iter().position(gives) else {
            return (unused.len() < uses.len()).then_some(path);
        };
        path = unused.remove(position).path.clone();
        path.extend(tokens);
    }
}

fn globs(uses: &[Use]) -> Vec<TokenStream> {
    let globs = uses.iter().filter(|own| own.name.is_none());
    let whole = |glob: &Use| through_uses(uses, &glob.path).unwrap_or(glob.path.clone());
    globs.map(whole).collect()
}

/// A path of the block as the module for its globs spells it, which is two levels further in.
fn from_child(path: &TokenStream) -> TokenStream {
    let mut tokens = path.clone().into_iter();
    let first = tokens.next();
    let span = first.as_ref().map_or_else(Span::call_site, TokenTree::span);
    let up = quote_spanned!(span=> super::super);
    match first.map(|first| first.to_string()).as_deref() {
        Some("self") => up.into_iter().chain(tokens).collect(),
        Some("super") => quote!(#up::#path),
        _ => path.clone(),
    }
}

//! Tokens to syntax. This file reads items; it resolves no names, and always reaches the end.

mod conditions;
mod control;
mod cursor;
mod expr;
mod function;
mod imports;
mod mutation;
mod record;
mod statement;
mod types;

use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};

pub(crate) use self::conditions::{Alternatives, alternatives};
use self::cursor::Cursor;
use crate::ast::{Attribute, Block, Generic, Item, ItemKind, Operator, Parameter, Prefix};
use crate::errors::{Errors, Result};

pub(crate) fn parse(tokens: TokenStream, errors: &mut Errors) -> Block {
    let mut cursor = Cursor::new(tokens, Span::call_site(), errors);
    let mut block = Block::new();
    while !cursor.is_done() {
        cursor.entry(&mut block);
    }
    block
}

impl Cursor<'_> {
    /// Adds the next item or `use` to `block`, or moves past what is neither. Gives its attributes.
    fn entry(&mut self, block: &mut Block) -> Vec<Attribute> {
        let (start, mut attributes) = (self.position(), Vec::new());
        let parsed = self.prefix().and_then(|prefix| {
            attributes.clone_from(&prefix.attributes);
            match self.word(0) {
                Some("use") => self.use_item(&prefix, block),
                _ => self.item(prefix).map(|item| block.items.push(item)),
            }
        });
        if parsed.is_err() {
            self.advance((self.position() == start).into());
            while !self.is_done() && !self.sees_item() {
                self.advance(1);
            }
        }
        attributes
    }

    fn sees_item(&self) -> bool {
        self.sees("#")
            || matches!(
                self.word(0),
                Some("pub" | "fn" | "extern" | "struct" | "use")
            )
            || (self.word(0) == Some("graph") && self.word(1).is_some())
    }

    fn item(&mut self, mut prefix: Prefix) -> Result<Item> {
        let start = self.span();
        let keyword = match self.word(0) {
            Some(keyword @ ("fn" | "graph" | "struct")) => keyword.to_owned(),
            Some("extern") => {
                self.advance(1);
                if self.word(0) != Some("fn") {
                    return self.expected("`fn`");
                }
                "extern".to_owned()
            }
            Some(keyword @ ("const" | "static" | "type" | "mod" | "impl")) => {
                let message = format!(
                    "a block holds `use`, `fn`, `graph` and `struct` items\n\
                     help: move this `{keyword}` out of `graph!`; the block still sees it"
                );
                self.advance(1);
                return self.errors.fail(start, message);
            }
            _ => return self.expected("`fn`, `graph` or `struct`"),
        };
        self.advance(1);
        let name = self.name("a name")?;
        if name.text == "_" {
            return self.errors.fail(name.span(), "expected a name, found `_`");
        }
        let derivative = self.derivative(&mut prefix, &keyword);
        let mut generics = self.generics();
        let mut header = generics.as_ref().map(drop).map_err(|reported| *reported);
        let mut kind = if keyword == "fn" || keyword == "extern" {
            self.signature(&mut header)
        } else {
            ItemKind::Graph
        };
        if header.is_ok() && self.word(0) == Some("where") {
            let message = "a block has no `where` clauses\n\
                           help: put the bound in the angle brackets, as in `<T: Float>`";
            let reported = self.errors.report(self.span(), message);
            (header, generics) = (Err(reported), Err(reported));
        }
        if keyword == "extern" {
            let kernel = self.kernel(header);
            return Ok(Item {
                prefix,
                name,
                generics,
                kind,
                body: kernel.clone().map(|_| Vec::new()),
                derivative,
                kernel: kernel.ok(),
                import: None,
            });
        }
        if header.is_ok() && keyword == "fn" && self.sees("=") {
            let message = "expected `{`, found `=`\nhelp: a function that is written in Rust is an `extern fn`";
            header = self.errors.fail(self.span(), message);
        }
        if header.is_ok() && !self.sees_group(0, Delimiter::Brace) {
            header = self.expected("`{`");
        }
        self.skip_to(Delimiter::Brace);
        let body = match (self.eat_group(Delimiter::Brace), header) {
            (Some(braces), _) if generics.is_ok() && keyword == "struct" => {
                let members = self.list(&braces, |inner| {
                    Ok(inner.or_skip("`,` or `}`", |inner| inner.member()))
                });
                members.map(|members| {
                    kind = ItemKind::Struct(members);
                    Vec::new()
                })
            }
            (Some(braces), _) if generics.is_ok() => {
                self.inside(&braces, |inner| Ok(inner.statements()))
            }
            (_, header) => header.map(|()| Vec::new()),
        };
        if let (ItemKind::Graph, Err(reported)) = (&kind, &body) {
            generics = Err(*reported);
            if keyword == "struct" {
                kind = ItemKind::Struct(Vec::new());
            }
        }
        Ok(Item {
            prefix,
            name,
            generics,
            kind,
            body,
            derivative,
            kernel: None,
            import: None,
        })
    }

    /// Moves to the next group of this kind, unless the item's body or another item comes first.
    fn skip_to(&mut self, delimiter: Delimiter) {
        while !(self.is_done()
            || self.sees_item()
            || self.sees_group(0, delimiter)
            || self.sees_group(0, Delimiter::Brace))
        {
            self.advance(1);
        }
    }

    /// The parameters and the result. `header` tells whether all has parsed so far.
    fn signature(&mut self, header: &mut Result<()>) -> ItemKind {
        if header.is_ok() && !self.sees_group(0, Delimiter::Parenthesis) {
            *header = self.expected("`(` and the parameters");
        }
        self.skip_to(Delimiter::Parenthesis);
        let parameters = self.eat_group(Delimiter::Parenthesis).and_then(|group| {
            self.list(&group, |inner| Ok(inner.parameter_or_skip()))
                .ok()
        });
        let result = header.and_then(|()| {
            if self.eat("->") {
                self.annotation()
            } else {
                self.expected("`->` and the type of the result")
            }
        });
        *header = result.as_ref().map(drop).map_err(|reported| *reported);
        ItemKind::Fn {
            parameters: parameters.unwrap_or_default(),
            result,
        }
    }

    fn parameter_or_skip(&mut self) -> Result<Parameter> {
        let is_mutable = self.eat_word("mut");
        let parameter = self.or_skip("`,` or `)`", |cursor| {
            let parameter = cursor.parameter()?;
            cursor.with_default(parameter)
        })?;
        Ok(Parameter {
            is_mutable,
            ..parameter
        })
    }

    fn with_default(&mut self, parameter: Parameter) -> Result<Parameter> {
        let has_default = parameter.ty.is_ok() && self.eat("=");
        Ok(Parameter {
            default: has_default.then(|| self.expr()).transpose()?,
            ..parameter
        })
    }

    /// Parses one entry of a list, and moves to its end whatever is wrong with it.
    fn or_skip<T>(&mut self, expected: &str, entry: fn(&mut Self) -> Result<T>) -> Result<T> {
        let mistakes = self.errors.list.len();
        let mut parsed = entry(self);
        if self.errors.list.len() == mistakes && !self.is_done() && !self.sees(",") {
            parsed = self.expected(expected);
        }
        // The commas of `Linear<I, O>` don't end a parameter.
        let mut angles = 0_usize;
        while !self.is_done() && (angles > 0 || !self.sees(",")) {
            angles = (angles + usize::from(self.sees("<"))).saturating_sub(self.sees(">").into());
            self.advance(1);
        }
        parsed
    }

    fn generics(&mut self) -> Result<Vec<Generic>> {
        let mut generics = Vec::new();
        if !self.eat("<") {
            return Ok(generics);
        }
        while !self.eat(">") {
            if self.word(0) == Some("const") {
                let message =
                    "a dimension is a bare name\nhelp: write `<N>`, not `<const N: usize>`";
                return self.errors.fail(self.span(), message);
            }
            let name = self.name("a dimension or an element parameter")?;
            let bound = self.eat(":").then(|| self.name("a bound such as `Float`"));
            let is_bounded = bound.is_some();
            let bound = bound.transpose()?;
            let default = (self.eat("=")).then(|| self.operators_from(Operator::COMPARISON + 1));
            generics.push(Generic {
                name,
                bound,
                default: default.transpose()?,
            });
            if is_bounded && (self.sees("+") || self.sees("::")) {
                let message = "an element parameter has one bound, written as a bare name\n\
                               help: write it as in `<T: Float>`, which needs no import";
                return self.errors.fail(self.span(), message);
            }
            if !self.eat(",") && !self.sees(">") {
                return self.expected("`,` or `>`");
            }
        }
        Ok(generics)
    }

    /// Attributes, doc comments and visibility.
    fn prefix(&mut self) -> Result<Prefix> {
        let mut prefix = Prefix::default();
        let mut start = self.position();
        while self.eat("#") {
            let brackets = self.group(Delimiter::Bracket, "`[`")?;
            let word = first_word(brackets.stream());
            let tokens = self.since(start);
            prefix.attributes.push(Attribute { word, tokens });
            start = self.position();
        }
        if self.eat_word("pub") {
            self.eat_group(Delimiter::Parenthesis);
            prefix.visibility = self.since(start);
        }
        Ok(prefix)
    }
}

/// The first identifier, even inside the invisible group of a `$meta` fragment.
fn first_word(mut tokens: TokenStream) -> String {
    loop {
        match tokens.into_iter().next() {
            Some(TokenTree::Group(group)) => tokens = group.stream(),
            Some(TokenTree::Ident(word)) => return word.to_string(),
            _ => return String::new(),
        }
    }
}

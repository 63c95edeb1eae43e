//! A position in one level of tokens, with the small steps that the grammar is written in.

use eingraph_ir::limits::MAX_SYNTAX_DEPTH;
use proc_macro2::{Delimiter, Group, Spacing, Span, TokenStream, TokenTree};

use crate::ast::Name;
use crate::errors::{Errors, Place, Result};

/// Words that Rust or this language keeps for itself, for now or for later.
const KEYWORDS: &[&str] = &[
    "Self", "abstract", "as", "async", "await", "become", "box", "break", "const", "continue",
    "crate", "do", "dyn", "else", "enum", "extern", "false", "final", "fn", "for", "if", "impl",
    "in", "let", "loop", "macro", "match", "mod", "move", "mut", "override", "priv", "pub", "ref",
    "return", "self", "static", "struct", "super", "trait", "true", "try", "type", "typeof",
    "unsafe", "unsized", "use", "virtual", "where", "while", "yield",
];

pub(super) struct Cursor<'e> {
    tokens: Vec<TokenTree>,
    /// The text of each token that is an identifier; asking the compiler for it is slow.
    words: Vec<Option<String>>,
    position: usize,
    /// Where an error about a missing token goes.
    end: Span,
    depth: usize,
    /// Whether this is the head of an `if` or a loop, where a `{` after a name opens the block.
    pub is_head: bool,
    pub errors: &'e mut Errors,
}

impl<'e> Cursor<'e> {
    pub fn new(stream: TokenStream, end: Span, errors: &'e mut Errors) -> Self {
        let tokens = open_fragments(stream);
        let word = |token: &TokenTree| match token {
            TokenTree::Ident(ident) => Some(ident.to_string()),
            _ => None,
        };
        Self {
            words: tokens.iter().map(word).collect(),
            tokens,
            position: 0,
            end,
            depth: 0,
            is_head: false,
            errors,
        }
    }

    /// Runs `parse` on the contents of `group`, all of which it must take.
    pub fn inside<T>(
        &mut self,
        group: &Group,
        parse: impl FnOnce(&mut Cursor<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut inner = Cursor::new(group.stream(), group.span_close(), self.errors);
        inner.depth = self.depth;
        inner.deeper(|inner| {
            let parsed = parse(inner)?;
            if inner.is_done() {
                return Ok(parsed);
            }
            inner.expected(match group.delimiter() {
                Delimiter::Brace => "`}`",
                Delimiter::Bracket => "`,` or `]`",
                Delimiter::Parenthesis | Delimiter::None => "`,` or `)`",
            })
        })
    }

    /// Parses the comma-separated contents of `group`.
    pub fn list<T>(
        &mut self,
        group: &Group,
        mut element: impl FnMut(&mut Cursor<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.inside(group, |inner| {
            let mut elements = Vec::new();
            while !inner.is_done() {
                elements.push(element(inner)?);
                if !inner.eat(",") {
                    break;
                }
            }
            Ok(elements)
        })
    }

    /// Runs `parse` one level of nesting down.
    pub fn deeper<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let depth = self.depth;
        let parsed = self.descend().and_then(|()| parse(self));
        self.depth = depth;
        parsed
    }

    /// Counts a level of nesting until the [`deeper`](Self::deeper) around it ends.
    pub fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth <= MAX_SYNTAX_DEPTH {
            return Ok(());
        }
        let message = format!(
            "this expression nests more than {MAX_SYNTAX_DEPTH} levels deep\n\
             help: give a part of it a name with `let`"
        );
        self.errors.fail(self.span(), message)
    }

    pub fn is_done(&self) -> bool {
        self.position >= self.tokens.len()
    }

    pub fn peek(&self, ahead: usize) -> Option<&TokenTree> {
        self.tokens.get(self.position + ahead)
    }

    pub fn word(&self, ahead: usize) -> Option<&str> {
        self.words.get(self.position + ahead)?.as_deref()
    }

    pub fn advance(&mut self, count: usize) {
        self.position = self.tokens.len().min(self.position + count);
    }

    pub fn position(&self) -> usize {
        self.position
    }

    /// The tokens taken since `start`.
    pub fn since(&self, start: usize) -> TokenStream {
        self.tokens[start..self.position].iter().cloned().collect()
    }

    pub fn span(&self) -> Span {
        self.peek(0).map_or(self.end, TokenTree::span)
    }

    /// From `first` to the last token taken.
    pub fn place_from(&self, first: Span) -> Place {
        Place::from(first).to(self.previous())
    }

    pub fn previous(&self) -> Span {
        let last = self.tokens[..self.position].last();
        last.map_or(self.end, TokenTree::span)
    }

    /// Whether the punctuation `symbol` starts `ahead` tokens on.
    pub fn sees_at(&self, ahead: usize, symbol: &str) -> bool {
        for (offset, &letter) in symbol.as_bytes().iter().enumerate() {
            let Some(TokenTree::Punct(punct)) = self.peek(ahead + offset) else {
                return false;
            };
            let is_last = offset + 1 == symbol.len();
            if punct.as_char() != letter as char || !(is_last || punct.spacing() == Spacing::Joint)
            {
                return false;
            }
        }
        true
    }

    pub fn sees(&self, symbol: &str) -> bool {
        self.sees_at(0, symbol)
    }

    pub fn eat(&mut self, symbol: &str) -> bool {
        let seen = self.sees(symbol);
        self.advance(if seen { symbol.len() } else { 0 });
        seen
    }

    pub fn eat_word(&mut self, word: &str) -> bool {
        let seen = self.word(0) == Some(word);
        self.advance(seen.into());
        seen
    }

    pub fn sees_group(&self, ahead: usize, delimiter: Delimiter) -> bool {
        matches!(self.peek(ahead), Some(TokenTree::Group(group)) if group.delimiter() == delimiter)
    }

    pub fn eat_group(&mut self, delimiter: Delimiter) -> Option<Group> {
        match self.peek(0) {
            Some(TokenTree::Group(group)) if group.delimiter() == delimiter => {
                let group = group.clone();
                self.advance(1);
                Some(group)
            }
            _ => None,
        }
    }

    pub fn group(&mut self, delimiter: Delimiter, what: &str) -> Result<Group> {
        match self.eat_group(delimiter) {
            Some(group) => Ok(group),
            None => self.expected(what),
        }
    }

    /// Takes the next token if it is an identifier and no keyword.
    pub fn eat_name(&mut self) -> Option<Name> {
        let word = self.word(0).filter(|word| !KEYWORDS.contains(word))?;
        let TokenTree::Ident(ident) = self.peek(0)? else {
            return None;
        };
        let name = Name {
            text: word.strip_prefix("r#").unwrap_or(word).to_owned(),
            ident: ident.clone(),
        };
        self.advance(1);
        Some(name)
    }

    pub fn name(&mut self, what: &str) -> Result<Name> {
        match self.eat_name() {
            Some(name) => Ok(name),
            None => self.expected(what),
        }
    }

    pub fn expected<T>(&mut self, what: &str) -> Result<T> {
        let found = match self.peek(0) {
            None => return self.errors.fail(self.end, format!("expected {what}")),
            Some(TokenTree::Group(group)) => match group.delimiter() {
                Delimiter::Brace => "{".to_owned(),
                Delimiter::Bracket => "[".to_owned(),
                Delimiter::Parenthesis | Delimiter::None => "(".to_owned(),
            },
            Some(token) => token.to_string(),
        };
        let message = format!("expected {what}, found `{found}`");
        self.errors.fail(self.span(), message)
    }
}

/// Removes the invisible groups that `macro_rules!` puts around a fragment such as `$x:expr`. One
/// that holds an operator becomes parentheses, so that it keeps its precedence.
fn open_fragments(stream: TokenStream) -> Vec<TokenTree> {
    let mut tokens = Vec::new();
    let mut pending = vec![stream.into_iter()];
    while let Some(level) = pending.last_mut() {
        match level.next() {
            None => drop(pending.pop()),
            Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::None => {
                if needs_parentheses(&group) {
                    let mut parentheses = Group::new(Delimiter::Parenthesis, group.stream());
                    parentheses.set_span(group.span());
                    tokens.push(parentheses.into());
                } else {
                    pending.push(group.stream().into_iter());
                }
            }
            Some(token) => tokens.push(token),
        }
    }
    tokens
}

fn needs_parentheses(fragment: &Group) -> bool {
    let mut has_operator = false;
    for token in fragment.stream() {
        match token {
            TokenTree::Ident(word) if word == "let" || word == "fn" => return false,
            TokenTree::Ident(word) => has_operator |= word == "as",
            TokenTree::Punct(punct) => has_operator |= punct.as_char() != ':',
            TokenTree::Group(_) | TokenTree::Literal(_) => {}
        }
    }
    has_operator
}

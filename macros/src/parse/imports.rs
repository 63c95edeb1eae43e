//! `use` items, as one path for each name that they bring in.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use super::cursor::Cursor;
use crate::ast::{Block, Name, Prefix, Use};
use crate::errors::Result;

impl Cursor<'_> {
    pub(super) fn use_item(&mut self, prefix: &Prefix, block: &mut Block) -> Result<()> {
        let (start, keyword) = (self.position(), self.span());
        if !prefix.visibility.is_empty() {
            let message = "a `use` in a block holds for that block alone\n\
                           help: to export the item again, put the `pub use` outside `graph!`";
            self.errors.report(keyword, message);
        }
        block.has_conditional_use |= prefix.attributes.iter().any(|x| x.word == "cfg");
        self.advance(1);
        let mut uses = Vec::new();
        self.use_tree(Vec::new(), &mut uses)?;
        if !self.eat(";") {
            return self.expected("`;`");
        }
        block.uses.extend(uses);
        block.use_items.extend(self.since(start));
        Ok(())
    }

    /// `outer` is the path so far, with the `::` that ends it.
    fn use_tree(&mut self, mut outer: Vec<TokenTree>, uses: &mut Vec<Use>) -> Result<()> {
        let parent = |outer: &[TokenTree]| -> TokenStream {
            let end = outer.len().saturating_sub(2);
            outer[..end].iter().cloned().collect()
        };
        let start = self.position();
        self.eat("::");
        while self.word(0).is_some() && self.sees_at(1, "::") {
            self.advance(3);
        }
        outer.extend(self.since(start));
        if let Some(braces) = self.eat_group(Delimiter::Brace) {
            let trees = self.list(&braces, |inner| inner.use_tree(outer.clone(), uses));
            return trees.map(drop);
        }
        let (path, name) = match outer.len().checked_sub(3).map(|last| &outer[last]) {
            Some(_) if self.eat("*") => {
                let path = parent(&outer);
                uses.push(Use { name: None, path });
                return Ok(());
            }
            Some(TokenTree::Ident(last)) if self.eat_word("self") => {
                let text = last.to_string().replace("r#", "");
                let ident = last.clone();
                (parent(&outer), Name { text, ident })
            }
            _ => {
                let name = self.name("a name, `*` or `{`")?;
                outer.push(name.ident.clone().into());
                (outer.into_iter().collect(), name)
            }
        };
        let name = Some(match self.eat_word("as") {
            true => self.name("a name")?,
            false => name,
        });
        uses.push(Use { name, path });
        Ok(())
    }
}

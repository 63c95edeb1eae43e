//! What the examples that continue a text share: their options, their loop and their output.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use indicatif::{ProgressBar, ProgressStyle};
use lexopt::{Arg, Parser, ValueExt};
use tokenizers::Tokenizer;

use crate::hub;
use crate::program::Result;

pub struct Request {
    pub prompt: String,
    pub model: PathBuf,
    tokens: usize,
    json: bool,
}

impl Request {
    /// Reads the command line, or prints the `usage` and gives `None`. `other` is offered each long option
    /// that is not known here, and says whether it has taken it.
    pub fn parse(
        usage: &str,
        model: &str,
        mut other: impl FnMut(&str, &mut Parser) -> Result<bool>,
    ) -> Result<Option<Self>> {
        let (mut prompt, mut model, mut tokens, mut json) = (None, model.into(), 50, false);
        let mut parser = Parser::from_env();
        while let Some(argument) = parser.next()? {
            match argument {
                Arg::Value(text) if prompt.is_none() => prompt = Some(text.string()?),
                Arg::Value(_) => {
                    return Err("there are several prompts: put the text in quotes".into());
                }
                Arg::Long("tokens") => {
                    tokens = value(&mut parser, "tokens", "a whole number", |_| true)?
                }
                Arg::Long("json") => json = true,
                Arg::Long("model") => model = parser.value()?.into(),
                Arg::Long("help") | Arg::Short('h') => {
                    writeln!(io::stdout(), "{usage}")?;
                    return Ok(None);
                }
                Arg::Long(option) => {
                    let option = option.to_owned();
                    if !other(&option, &mut parser)? {
                        return Err(format!("invalid option '--{option}'; see --help").into());
                    }
                }
                Arg::Short(_) => {
                    return Err(format!("{}; see --help", argument.unexpected()).into());
                }
            }
        }
        let prompt = prompt.ok_or(format!("no prompt is given\n\n{usage}"))?;
        Ok(Some(Self {
            prompt,
            model,
            tokens,
            json,
        }))
    }

    /// How many of the tokens asked for can follow `prompt`, if the model reads at most `context`.
    pub fn count(&self, prompt: &[u32], context: usize) -> Result<usize> {
        match prompt.len() {
            0 => Err("the prompt has no tokens".into()),
            given if given > context => Err(format!(
                "the prompt has {given} tokens, but the model reads only {context}"
            )
            .into()),
            // The last new token is never read, so it needs no place in the context.
            given => Ok(self.tokens.min(context + 1 - given)),
        }
    }

    /// Prints up to `count` tokens after `tokens`, and stops after one of `ends`. `next` is given how many
    /// tokens the model has read, and those that follow.
    pub fn answer(
        &self,
        tokenizer: &Tokenizer,
        mut tokens: Vec<u32>,
        count: usize,
        ends: &[u32],
        mut next: impl FnMut(usize, &[u32]) -> Result<u32>,
    ) -> Result<()> {
        // Text that streams is its own sign of progress.
        let style = ProgressStyle::with_template("generating {wide_bar} {pos}/{len}")?;
        let bar = match self.json {
            true => ProgressBar::new(count as u64).with_style(style),
            false => ProgressBar::hidden(),
        };
        let (mut out, given) = (io::stdout(), tokens.len());
        let (mut read, mut printed, mut has_ended) = (0, 0..given, false);
        while tokens.len() < given + count && !has_ended {
            let token = next(read, &tokens[read..])?;
            (read, has_ended) = (tokens.len(), ends.contains(&token));
            tokens.push(token);
            bar.inc(1);
            if !self.json {
                // A token may end inside a character, and then waits for the rest.
                let text = text_after(tokenizer, &tokens[printed.start..], printed.len())?;
                if !text.is_empty() && !text.ends_with(char::REPLACEMENT_CHARACTER) {
                    write!(out, "{text}").and_then(|()| out.flush())?;
                    printed = printed.end..tokens.len();
                }
            }
        }
        bar.finish_and_clear();

        let rest = match self.json {
            true => format!("{:?}", &tokens[given..]),
            false => text_after(tokenizer, &tokens[printed.start..], printed.len())?,
        };
        writeln!(out, "{rest}")?;
        if count < self.tokens && !has_ended {
            let context = given + count - 1;
            writeln!(
                io::stderr(),
                "note: the context of {context} tokens is full"
            )?;
        }
        Ok(())
    }
}

/// The text that `tokens` add to their first `old`. Without those, some tokenizers would drop a leading space.
fn text_after(tokenizer: &Tokenizer, tokens: &[u32], old: usize) -> Result<String> {
    let decode = |tokens| tokenizer.decode(tokens, true);
    match decode(tokens)?.strip_prefix(&decode(&tokens[..old])?) {
        Some(text) => Ok(text.into()),
        None => decode(&tokens[old..]),
    }
}

/// The model's tokenizer.json, without any padding or cutting that it asks for.
pub fn tokenizer(model: &Path) -> Result<Tokenizer> {
    let file = hub::file(model, "tokenizer.json")?;
    let mut tokenizer = Tokenizer::from_file(&file)
        .map_err(|error| format!("cannot read `{}`: {error}", file.display()))?;
    tokenizer.with_padding(None).with_truncation(None)?;
    Ok(tokenizer)
}

/// The value of `--option`, which is `wanted` in words.
pub fn value<T: FromStr>(
    parser: &mut Parser,
    option: &str,
    wanted: &str,
    is_valid: impl Fn(&T) -> bool,
) -> Result<T> {
    let text = parser.value()?.string()?;
    let value = text.parse().ok().filter(is_valid);
    Ok(value.ok_or(format!("--{option} takes {wanted}, not `{text}`"))?)
}

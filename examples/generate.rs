//! Greedy text from openai-community/gpt2, with a KV cache. `--help` says how to run it.

// model: start
/// GPT-2, which keeps the keys and values of earlier tokens in variables.
pub mod model {
    use std::path::Path;

    use eingraph::{Checkpoint, Config, Graph, Result, Session, feeds, graph};
    use ndarray::{Array1, Array2};

    /// The most tokens that the model can read.
    pub const CONTEXT: usize = 1024;
    const WIDTH: usize = 768;
    const INNER: usize = 3072;
    const HEADS: usize = 12;
    const HEAD: usize = WIDTH / HEADS;
    const LAYERS: usize = 12;
    const WORDS: usize = 50257;

    /// Attention reads the cache in steps of this many tokens, and one plan serves them all.
    const STRIDE: usize = 64;

    graph! {
        // The path of each tensor in these records is its key in model.safetensors.
        pub struct Linear<I, O> { weight: f32[I, O], bias: f32[O] }
        pub struct Norm { weight: f32[WIDTH], bias: f32[WIDTH] }

        pub struct Block {
            #[name = "ln_1"] first_norm: Norm,
            #[name = "attn.c_attn"] qkv: Linear<WIDTH, 3 * WIDTH>,
            #[name = "attn.c_proj"] mix: Linear<WIDTH, WIDTH>,
            #[name = "ln_2"] second_norm: Norm,
            #[name = "mlp.c_fc"] expand: Linear<WIDTH, INNER>,
            #[name = "mlp.c_proj"] shrink: Linear<INNER, WIDTH>,
        }

        pub struct Weights {
            #[name = "wte.weight"] words: f32[WORDS, WIDTH],
            #[name = "wpe.weight"] positions: f32[CONTEXT, WIDTH],
            #[name = "h"] blocks: [Block; LAYERS],
            #[name = "ln_f"] last_norm: Norm,
        }

        pub struct Cache { keys: f32[HEADS, CONTEXT, HEAD], values: f32[HEADS, CONTEXT, HEAD] }

        fn linear<T, I, O>(x: f32[T, I], p: Linear<I, O>) -> f32[T, O] {
            x @ p.weight + p.bias
        }

        fn norm<T>(x: f32[T, WIDTH], p: Norm) -> f32[T, WIDTH] {
            let centred[t, c] = x[t, c] - mean[k](x[t, k]);
            let variance[t] = mean[c](pow(centred[t, c], 2));
            let y[t, c] = centred[t, c] / sqrt(variance[t] + 1e-5);
            y * p.weight + p.bias
        }

        fn feed_forward<T>(x: f32[T, WIDTH], p: Block) -> f32[T, WIDTH] {
            let h = linear(x, p.expand);
            let gelu = 0.5 * h * (1 + tanh(0.7978845608 * (h + 0.044715 * h * h * h)));
            linear(gelu, p.shrink)
        }

        /// Reads `T` more tokens, and attends to the first `S` places of the cache.
        pub graph Gpt2<T, S> {
            input tokens: i64[T];
            /// The position of the first of them.
            input start: i64[];
            /// Whether each may see each place.
            input mask: bool[T, S];
            var weights: Weights;
            var cache: [Cache; LAYERS] = zeros();

            let mut x[t, c] = weights.words[tokens[t], c] + weights.positions[start[] + t, c];
            let mut seen = cache;
            for l in 0..LAYERS {
                let p = weights.blocks[l];
                let h = linear(norm(x, p.first_norm), p.qkv);
                let qkv[part: 3, a: HEADS, t, d] = h[t, (part, a, d)];
                seen[l].keys[a, start[] + t, d] = qkv[1, a, t, d];
                seen[l].values[a, start[] + t, d] = qkv[2, a, t, d];
                let score[a, t, s: S] = qkv[0, a, t, d] * seen[l].keys[a, s, d] / sqrt(HEAD);
                let weight[a, t, s] = softmax[s](if mask[t, s] { score[a, t, s] } else { -inf });
                let heads[t, (a, d)] = sum[s: S](weight[a, t, s] * seen[l].values[a, s, d]);
                x = x + linear(heads, p.mix);
                x = x + feed_forward(norm(x, p.second_norm), p);
            }
            let last[t: 1, c] = x[T - 1, c];
            pub let logits[w] = norm(last, weights.last_norm)[0, c] * weights.words[w, c];
            after(assign(cache, seen)) {
                pub let next = argmax[w](logits[w]);
            }
        }
    }

    /// The graph, and a session that holds its weights and its cache.
    #[derive(Debug)]
    pub struct Model {
        pub net: Gpt2,
        pub session: Session,
    }

    impl Model {
        pub fn load(weights: &Path, config: &Config) -> Result<Self> {
            let graph = Graph::new();
            let net = Gpt2::new_in(&graph)?;
            let session = Session::with_config(&graph, config);
            // Each block stores its causal mask, which here is an input.
            let file = Checkpoint::open(weights)?.ignore(["h.*.attn.bias"]);
            session.load_record(&file, &net.weights)?;
            Ok(Self { net, session })
        }

        /// The likeliest token after `tokens`, which follow the first `start` that the model has read.
        pub fn next(&self, start: usize, tokens: &[u32]) -> Result<u32> {
            let places = (start + tokens.len()).next_multiple_of(STRIDE);
            let mask = Array2::from_shape_fn((tokens.len(), places), |(t, s)| s <= start + t);
            let tokens = Array1::from_iter(tokens.iter().map(|&id| i64::from(id)));
            let Self { net, session } = self;
            let feeds = feeds![net.tokens => &tokens, net.start => start as i64, net.mask => &mask];
            Ok(session.run(&net.next, feeds)? as u32)
        }
    }
}
// model: end

#[path = "common/hub.rs"]
mod hub;
#[path = "common/program.rs"]
mod program;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use eingraph::Config;
use indicatif::{ProgressBar, ProgressStyle};
use lexopt::{Arg, Parser, ValueExt};
use tokenizers::Tokenizer;

use model::{CONTEXT, Model};
use program::Result;

const USAGE: &str = "\
Continues a text with GPT-2, always taking the likeliest token.

Usage: generate [--json] [--tokens N] [--model FOLDER] [--] PROMPT

  --json          Print the ids of the new tokens as a JSON array, instead of their text.
  --tokens N      The most tokens to add. The default is 50.
  --model FOLDER  Read model.safetensors and tokenizer.json from here. By default they come from
                  huggingface.co (550 MB), and stay in its usual cache.
  -h, --help      Print this text.

It stops early after the end-of-text token, or when the model has read 1024 tokens.
An empty prompt starts a new text.";

const MODEL: &str = "openai-community/gpt2";

/// It also stands before the start of a text.
const END_OF_TEXT: u32 = 50256;

fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let folder = options.folder.as_deref().unwrap_or(MODEL.as_ref());
    let file = hub::file(folder, "tokenizer.json")?;
    let tokenizer = Tokenizer::from_file(&file)
        .map_err(|error| format!("cannot read `{}`: {error}", file.display()))?;
    let mut tokens = match options.prompt.as_str() {
        "" => vec![END_OF_TEXT],
        prompt => tokenizer.encode(prompt, false)?.get_ids().to_vec(),
    };
    let given = tokens.len();
    if given > CONTEXT {
        return Err(
            format!("the prompt has {given} tokens, but GPT-2 reads only {CONTEXT}").into(),
        );
    }
    // The last new token is never read, so it needs no place in the context.
    let count = options.tokens.min(CONTEXT + 1 - given);
    let model = Model::load(&hub::file(folder, "model.safetensors")?, &Config::default())?;

    // Text that streams is its own sign of progress.
    let style = ProgressStyle::with_template("generating {wide_bar} {pos}/{len}")?;
    let bar = match options.json {
        true => ProgressBar::new(count as u64).with_style(style),
        false => ProgressBar::hidden(),
    };
    let (mut read, mut printed, mut has_ended) = (0, given, false);
    while tokens.len() < given + count && !has_ended {
        let next = model.next(read, &tokens[read..])?;
        (read, has_ended) = (tokens.len(), next == END_OF_TEXT);
        tokens.push(next);
        bar.inc(1);
        if !options.json {
            // A token may end inside a character, and then waits for the rest.
            let text = tokenizer.decode(&tokens[printed..], true)?;
            if !text.ends_with(char::REPLACEMENT_CHARACTER) {
                write!(out, "{text}").and_then(|()| out.flush())?;
                printed = tokens.len();
            }
        }
    }
    bar.finish_and_clear();

    match options.json {
        true => writeln!(out, "{:?}", &tokens[given..])?,
        false => writeln!(out, "{}", tokenizer.decode(&tokens[printed..], true)?)?,
    }
    if count < options.tokens && !has_ended {
        writeln!(
            io::stderr(),
            "note: the context of {CONTEXT} tokens is full"
        )?;
    }
    Ok(())
}

struct Options {
    prompt: String,
    tokens: usize,
    json: bool,
    folder: Option<PathBuf>,
}

/// `None` asks for help.
fn parse(mut parser: Parser) -> Result<Option<Options>> {
    let (mut prompt, mut tokens, mut json, mut folder) = (None, 50, false, None);
    while let Some(argument) = parser.next()? {
        match argument {
            Arg::Value(text) if prompt.is_none() => prompt = Some(text.string()?),
            Arg::Value(_) => return Err("there are several prompts: put the text in quotes".into()),
            Arg::Long("tokens") => {
                let text = parser.value()?.string()?;
                let fault = |_| format!("--tokens takes a whole number, not `{text}`");
                tokens = text.parse().map_err(fault)?;
            }
            Arg::Long("json") => json = true,
            Arg::Long("model") => folder = Some(parser.value()?.into()),
            Arg::Long("help") | Arg::Short('h') => return Ok(None),
            _ => return Err(format!("{}; see --help", argument.unexpected()).into()),
        }
    }
    let prompt = prompt.ok_or(format!("no prompt is given\n\n{USAGE}"))?;
    Ok(Some(Options {
        prompt,
        tokens,
        json,
        folder,
    }))
}

fn main() -> ExitCode {
    program::exit(parse(Parser::from_env()).and_then(|options| match options {
        Some(options) => run(&options, &mut io::stdout()),
        None => Ok(writeln!(io::stdout(), "{USAGE}")?),
    }))
}

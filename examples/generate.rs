//! Greedy text from openai-community/gpt2, with a KV cache. `--help` says how to run it.

// model: start
/// GPT-2, which keeps the keys and values of earlier tokens in variables.
pub mod model {
    use std::path::Path;

    use eingraph::{Checkpoint, Config, Graph, Result, Session, feeds, graph};
    use ndarray::Array2;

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
        use eingraph::nn::{self, Embedding, KvCache, LayerNorm};

        // The path of each tensor in these records is its key in model.safetensors.

        /// GPT-2 stores the transpose of a `Linear`'s weight.
        pub struct Projection<I, O> { weight: f32[I, O], bias: f32[O] }

        pub struct Block {
            #[name = "ln_1"] first_norm: LayerNorm<f32, WIDTH>,
            #[name = "attn.c_attn"] qkv: Projection<WIDTH, 3 * WIDTH>,
            #[name = "attn.c_proj"] mix: Projection<WIDTH, WIDTH>,
            #[name = "ln_2"] second_norm: LayerNorm<f32, WIDTH>,
            #[name = "mlp.c_fc"] expand: Projection<WIDTH, INNER>,
            #[name = "mlp.c_proj"] shrink: Projection<INNER, WIDTH>,
        }

        pub struct Weights {
            #[name = "wte"] words: Embedding<f32, WORDS, WIDTH>,
            #[name = "wpe"] positions: Embedding<f32, CONTEXT, WIDTH>,
            #[name = "h"] blocks: [Block; LAYERS],
            #[name = "ln_f"] last_norm: LayerNorm<f32, WIDTH>,
        }

        fn project<I, O>(x: f32[..., I], p: Projection<I, O>) -> f32[..., O] {
            x @ p.weight + p.bias
        }

        /// Reads `T` more tokens, and attends to the first `S` places of the cache.
        pub graph Gpt2<T, S> {
            input tokens: i64[1, T];
            /// The position of the first of them.
            input start: i64[];
            /// False for a place that no token may see.
            input mask: bool[1, S];
            var weights: Weights;
            var cache: [KvCache<f32, 1, HEADS, CONTEXT, HEAD>; LAYERS] = zeros();

            let mut x = nn::embedding(tokens, weights.words) + nn::embedding(start + arange(T), weights.positions);
            let mut seen = cache;
            for l in 0..LAYERS {
                let p = weights.blocks[l];
                let h = project(nn::layer_norm(x, p.first_norm), p.qkv);
                let qkv[part: 3, b, a: HEADS, t, d] = h[b, t, (part, a, d)];
                let q[...] = qkv[0, ...];
                let k[...] = qkv[1, ...];
                let v[...] = qkv[2, ...];
                let (heads, longer) = nn::cached_attention(q, k, v, KvCache { length: start, ..seen[l] }, S, mask);
                seen[l] = longer;
                x += project(nn::merge_heads(heads), p.mix);
                x += project(nn::gelu_tanh(project(nn::layer_norm(x, p.second_norm), p.expand)), p.shrink);
            }
            let last[c] = x[0, T - 1, c];
            pub let logits = weights.words.weight @ nn::layer_norm(last, weights.last_norm);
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
            // Each block stores its causal mask, which is no weight.
            let file = Checkpoint::open(weights)?.ignore(["h.*.attn.bias"]);
            session.load_record(&file, &net.weights)?;
            Ok(Self { net, session })
        }

        /// The likeliest token after `tokens`, which follow the first `start` that the model has read.
        pub fn next(&self, start: usize, tokens: &[u32]) -> Result<u32> {
            let places = (start + tokens.len()).next_multiple_of(STRIDE);
            let mask = Array2::from_elem((1, places), true);
            let tokens = Array2::from_shape_fn((1, tokens.len()), |(_, t)| i64::from(tokens[t]));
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
#[path = "common/text.rs"]
mod text;

use std::process::ExitCode;

use eingraph::Config;

use model::{CONTEXT, Model};
use program::Result;
use text::Request;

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

fn run(request: Request) -> Result<()> {
    let tokenizer = text::tokenizer(&request.model)?;
    let prompt = match request.prompt.as_str() {
        "" => vec![END_OF_TEXT],
        prompt => tokenizer.encode(prompt, false)?.get_ids().to_vec(),
    };
    let count = request.count(&prompt, CONTEXT)?;
    let weights = hub::file(&request.model, "model.safetensors")?;
    let model = Model::load(&weights, &Config::default())?;
    let next = |start, tokens: &[u32]| Ok(model.next(start, tokens)?);
    request.answer(&tokenizer, prompt, count, &[END_OF_TEXT], next)
}

fn main() -> ExitCode {
    let request = Request::parse(USAGE, MODEL, |_, _| Ok(false));
    program::exit(request.and_then(|request| request.map_or(Ok(()), run)))
}

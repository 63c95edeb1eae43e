//! Sentence vectors from sentence-transformers/all-MiniLM-L6-v2. `--help` says how to run it.

// model: start
/// A BERT encoder, with mean pooling.
pub mod model {
    use std::path::Path;

    use eingraph::{Checkpoint, Config, Graph, Result, Session, feeds, graph};
    use ndarray::Array2;

    pub const WIDTH: usize = 384;
    const INNER: usize = 1536;
    const HEADS: usize = 12;
    const LAYERS: usize = 6;
    const WORDS: usize = 30522;
    const POSITIONS: usize = 512;

    /// What each norm adds to the variance.
    const EPS: f64 = 1e-12;

    graph! {
        use eingraph::nn::{self, Embedding, LayerNorm, Linear};

        // The path of each tensor in these records is its key in model.safetensors.
        pub struct Embeddings {
            #[name = "word_embeddings"] words: Embedding<f32, WORDS, WIDTH>,
            #[name = "position_embeddings"] positions: Embedding<f32, POSITIONS, WIDTH>,
            #[name = "token_type_embeddings"] segments: Embedding<f32, 2, WIDTH>,
            #[name = "LayerNorm"] norm: LayerNorm<f32, WIDTH>,
        }

        pub struct Layer {
            #[name = "attention.self.query"] query: Linear<f32, WIDTH, WIDTH>,
            #[name = "attention.self.key"] key: Linear<f32, WIDTH, WIDTH>,
            #[name = "attention.self.value"] value: Linear<f32, WIDTH, WIDTH>,
            #[name = "attention.output.dense"] mix: Linear<f32, WIDTH, WIDTH>,
            #[name = "attention.output.LayerNorm"] first_norm: LayerNorm<f32, WIDTH>,
            #[name = "intermediate.dense"] expand: Linear<f32, WIDTH, INNER>,
            #[name = "output.dense"] shrink: Linear<f32, INNER, WIDTH>,
            #[name = "output.LayerNorm"] second_norm: LayerNorm<f32, WIDTH>,
        }

        pub struct Weights { embeddings: Embeddings, #[name = "encoder.layer"] layers: [Layer; LAYERS] }

        fn embed<B, T>(tokens: i64[B, T], p: Embeddings) -> f32[B, T, WIDTH] {
            let position[t: T, c] = p.positions.weight[t, c];
            let x[b, t, c] = nn::embedding(tokens, p.words)[b, t, c] + p.segments.weight[0, c] + position[t, c];
            nn::layer_norm(x, p.norm, EPS)
        }

        fn layer<B, T>(x: f32[B, T, WIDTH], mask: bool[B, T], p: Layer) -> f32[B, T, WIDTH] {
            let q = nn::split_heads(nn::linear(x, p.query), HEADS);
            let k = nn::split_heads(nn::linear(x, p.key), HEADS);
            let v = nn::split_heads(nn::linear(x, p.value), HEADS);
            let seen[b, i: T, j] = mask[b, j];
            let heads = nn::merge_heads(nn::attention(q, k, v, seen));
            let x = nn::layer_norm(x + nn::linear(heads, p.mix), p.first_norm, EPS);
            nn::layer_norm(x + nn::linear(nn::gelu(nn::linear(x, p.expand)), p.shrink), p.second_norm, EPS)
        }

        pub graph MiniLm<B, T> {
            input tokens: i64[B, T];
            /// False where a token only pads its sentence.
            input mask: bool[B, T];
            var weights: Weights;

            let mut x = embed(tokens, weights.embeddings);
            for l in 0..LAYERS {
                x = layer(x, mask, weights.layers[l]);
            }
            // The mean of a sentence's tokens has the same direction as their sum.
            let total[b, c] = x[b, t, c] * (mask[b, t] as f32);
            pub let vectors[b, c] = total[b, c] / sqrt(sum[k](pow(total[b, k], 2)));
        }
    }

    /// The graph, and a session that holds its weights.
    #[derive(Debug)]
    pub struct Model {
        pub net: MiniLm,
        pub session: Session,
    }

    impl Model {
        pub fn load(weights: &Path, config: &Config) -> Result<Self> {
            let graph = Graph::new();
            let net = MiniLm::new_in(&graph)?;
            let session = Session::with_config(&graph, config);
            // Sentence vectors do not use the pooler, and the positions are 0, 1, 2 and so on.
            let file = Checkpoint::open(weights)?.ignore(["pooler", "embeddings.position_ids"]);
            session.load_record(&file, &net.weights)?;
            Ok(Self { net, session })
        }

        /// A vector of length 1 for each sentence of token ids. They run as one padded batch.
        pub fn embed(&self, sentences: &[&[u32]]) -> Result<Array2<f32>> {
            let longest = sentences.iter().map(|ids| ids.len()).max().unwrap_or(0);
            let ids =
                Array2::from_shape_fn((sentences.len(), longest), |(b, t)| sentences[b].get(t));
            let tokens = ids.mapv(|id| id.map_or(0, |&id| i64::from(id)));
            let mask = ids.mapv(|id| id.is_some());
            let Self { net, session } = self;
            session.run(
                &net.vectors,
                feeds![net.tokens => &tokens, net.mask => &mask],
            )
        }
    }
}
// model: end

#[path = "common/device.rs"]
mod device;
#[path = "common/hub.rs"]
mod hub;
#[path = "common/program.rs"]
mod program;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use eingraph::{Config, feeds};
use indicatif::{ProgressBar, ProgressStyle};
use lexopt::{Arg, Parser, ValueExt};
use ndarray::Array2;
use tokenizers::{Tokenizer, TruncationParams};

use model::{Model, WIDTH};
use program::Result;

const USAGE: &str = "\
Turns sentences into vectors with all-MiniLM-L6-v2, and prints their cosine similarities.

Usage: embed [--json] [--model FOLDER] [--device cpu|gpu|cluster] [--plan] [--] SENTENCE...

  --json          Print the vectors instead, as a JSON array of arrays. Each has length 1.
  --model FOLDER  Read model.safetensors and tokenizer.json from here. By default they come from
                  huggingface.co (91 MB), and stay in its usual cache.
  --device D      `gpu` needs the feature of that name, and `cluster` needs `mpi`. The default is `cpu`.
  --plan          Print the plan for the first sentence, and stop.
  -h, --help      Print this text.

Only the first 256 tokens of a sentence count.";

const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";

/// As in the model's sentence_bert_config.json.
const MAX_TOKENS: usize = 256;
const BATCH: usize = 32;

fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let (sentences, folder) = (
        &options.sentences,
        options.folder.as_deref().unwrap_or(MODEL.as_ref()),
    );
    let tokens = tokenize(sentences, &hub::file(folder, "tokenizer.json")?)?;
    let model = Model::load(&hub::file(folder, "model.safetensors")?, &options.config)?;
    if options.plan {
        let (net, shape) = (&model.net, (1, tokens[0].len()));
        let (tokens, mask) = (Array2::<i64>::zeros(shape), Array2::from_elem(shape, true));
        let feeds = feeds![net.tokens => &tokens, net.mask => &mask];
        return Ok(writeln!(
            out,
            "{}",
            model.session.plan(&net.vectors, feeds)?
        )?);
    }

    // Sentences of like length share a batch, so that little of it is padding.
    let mut order: Vec<usize> = (0..sentences.len()).collect();
    order.sort_by_key(|&i| tokens[i].len());
    let style = ProgressStyle::with_template("embedding {wide_bar} {pos}/{len}")?;
    let bar = ProgressBar::new(sentences.len() as u64).with_style(style);
    let mut vectors = Array2::zeros((sentences.len(), WIDTH));
    for places in order.chunks(BATCH) {
        let batch: Vec<&[u32]> = places.iter().map(|&i| &tokens[i][..]).collect();
        for (&i, vector) in places.iter().zip(model.embed(&batch)?.rows()) {
            vectors.row_mut(i).assign(&vector);
        }
        bar.inc(places.len() as u64);
    }
    bar.finish_and_clear();

    if options.json {
        let rows: Vec<Vec<f32>> = vectors.outer_iter().map(|row| row.to_vec()).collect();
        return Ok(writeln!(out, "{}", serde_json::to_string(&rows)?)?);
    }
    let heads: String = (1..=sentences.len()).map(|i| format!("{i:6}")).collect();
    writeln!(out, "    {heads}")?;
    let similarities = vectors.dot(&vectors.t());
    for ((i, sentence), row) in (1..).zip(sentences).zip(similarities.rows()) {
        let cells: String = row.iter().map(|cosine| format!("{cosine:6.2}")).collect();
        let label = sentence.replace(char::is_control, " ");
        writeln!(out, "{i:4}{cells}  {label:.72}")?;
    }
    Ok(())
}

fn tokenize(sentences: &[String], file: &Path) -> Result<Vec<Vec<u32>>> {
    let mut tokenizer = Tokenizer::from_file(file)
        .map_err(|error| format!("cannot read `{}`: {error}", file.display()))?;
    // The file asks to pad and cut every sentence to 128 tokens, which the model's users override.
    tokenizer.with_padding(None);
    tokenizer.with_truncation(Some(TruncationParams {
        max_length: MAX_TOKENS,
        ..TruncationParams::default()
    }))?;
    let ids = |text: &String| Ok(tokenizer.encode(text.as_str(), true)?.get_ids().to_vec());
    sentences.iter().map(ids).collect()
}

#[derive(Default)]
struct Options {
    sentences: Vec<String>,
    json: bool,
    config: Config,
    plan: bool,
    folder: Option<PathBuf>,
}

/// `None` asks for help.
fn parse(mut parser: Parser) -> Result<Option<Options>> {
    let mut options = Options::default();
    while let Some(argument) = parser.next()? {
        match argument {
            Arg::Value(sentence) => options.sentences.push(sentence.string()?),
            Arg::Long("device") => options.config = device::config(&parser.value()?.string()?)?,
            Arg::Long("plan") => options.plan = true,
            Arg::Long("json") => options.json = true,
            Arg::Long("model") => options.folder = Some(parser.value()?.into()),
            Arg::Long("help") | Arg::Short('h') => return Ok(None),
            _ => return Err(format!("{}; see --help", argument.unexpected()).into()),
        }
    }
    if options.sentences.is_empty() {
        return Err(format!("no sentence is given\n\n{USAGE}").into());
    }
    Ok(Some(options))
}

fn main() -> ExitCode {
    program::exit(parse(Parser::from_env()).and_then(|options| match options {
        Some(options) => run(&options, &mut io::stdout()),
        None => Ok(writeln!(io::stdout(), "{USAGE}")?),
    }))
}

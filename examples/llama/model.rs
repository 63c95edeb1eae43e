//! Llama, at any size, which keeps the keys and values of earlier tokens in variables.

use eingraph::{Checkpoint, Config, Graph, Result, Session, feeds, graph};
use ndarray::{Array1, Array2};

use super::architecture::Architecture;

graph! {
    use eingraph::nn::{self, Embedding, KvCache, Linear, RmsNorm};

    // The path of each tensor in these records is its key in the checkpoint.

    /// `H` heads of queries share `G` heads of keys and values. Each head has `K` features.
    pub struct Attention<D, H, G, K, Bias: bool> {
        q_proj: Linear<f32, D, H * K, Bias>,
        k_proj: Linear<f32, D, G * K, Bias>,
        v_proj: Linear<f32, D, G * K, Bias>,
        o_proj: Linear<f32, H * K, D, Bias>,
    }

    pub struct Mlp<D, Inner, Bias: bool> {
        gate_proj: Linear<f32, D, Inner, Bias>,
        up_proj: Linear<f32, D, Inner, Bias>,
        down_proj: Linear<f32, Inner, D, Bias>,
    }

    pub struct Layer<D, A: Record, M: Record> {
        input_layernorm: RmsNorm<f32, D>,
        self_attn: A,
        post_attention_layernorm: RmsNorm<f32, D>,
        mlp: M,
    }

    pub struct Weights<Words, D, L: Record, Layers, Untied: bool> {
        #[name = "model.embed_tokens"] embed_tokens: Embedding<f32, Words, D>,
        #[name = "model.layers"] layers: [L; Layers],
        #[name = "model.norm"] norm: RmsNorm<f32, D>,
        lm_head: Linear<f32, D, Words, Bias = false> if Untied,
    }

    fn mlp<D, Inner, Bias: bool>(x: f32[..., D], p: Mlp<D, Inner, Bias>) -> f32[..., D] {
        nn::linear(nn::silu(nn::linear(x, p.gate_proj)) * nn::linear(x, p.up_proj), p.down_proj)
    }

    /// Reads `T` more tokens, and attends to the first `S` places of the cache.
    pub graph Llama<T, S> {
        dim Words, D, Inner, H, G, K, Layers, Capacity;
        dim AttentionBias: bool, MlpBias: bool, Untied: bool;
        input tokens: i64[1, T];
        /// The position of the first of them.
        input start: i64[];
        /// False for a place that no token may see.
        input mask: bool[1, S];
        var eps: f32[];
        var frequencies: f32[K / 2];
        /// What a scaling of the frequencies asks attention to multiply its scores by.
        var gain: f32[];
        var weights: Weights<
            Words, D, Layer<D, Attention<D, H, G, K, AttentionBias>, Mlp<D, Inner, MlpBias>>, Layers, Untied,
        >;
        var cache: [KvCache<f32, 1, G, Capacity, K>; Layers] = zeros();

        let angles[t: T, k] = (start + t) as f32 * frequencies[k];
        let scale = gain / sqrt(K);
        let mut x = nn::embedding(tokens, weights.embed_tokens);
        let mut seen = cache;
        for l in 0..Layers {
            let (layer, p) = (weights.layers[l], weights.layers[l].self_attn);
            let h = nn::rms_norm(x, layer.input_layernorm, eps);
            let q = nn::rotate(nn::split_heads(nn::linear(h, p.q_proj), H), angles);
            let k = nn::rotate(nn::split_heads(nn::linear(h, p.k_proj), G), angles);
            let v = nn::split_heads(nn::linear(h, p.v_proj), G);
            let earlier = KvCache { length: start, ..seen[l] };
            let (heads, longer) = nn::cached_attention(q, k, v, earlier, S, mask, scale);
            seen[l] = longer;
            x += nn::linear(nn::merge_heads(heads), p.o_proj);
            x += mlp(nn::rms_norm(x, layer.post_attention_layernorm, eps), layer.mlp);
        }
        let last[d] = x[0, T - 1, d];
        let head = if Untied { weights.lm_head.weight } else { weights.embed_tokens.weight };
        after(assign(cache, seen)) {
            pub let logits = head @ nn::rms_norm(last, weights.norm, eps);
        }
    }
}

/// Attention reads the cache in steps of this many tokens, and one plan serves them all.
const STRIDE: usize = 64;

/// A long prompt is read in parts of this many tokens, so that no part has scores for later ones.
const PART: usize = 512;

/// The graph, and a session that holds its weights and its cache.
#[derive(Debug)]
pub struct Model {
    pub net: Llama,
    pub session: Session,
}

impl Model {
    /// A model with room to read `capacity` tokens.
    pub fn load(
        a: &Architecture,
        weights: Checkpoint,
        capacity: usize,
        config: &Config,
    ) -> Result<Self> {
        // As in transformers, a head that the file has is used even if it is said to be tied.
        let is_untied = !a.is_tied || weights.keys().any(|key| key == "lm_head.weight");
        let graph = Graph::new();
        let net = Llama::new_in(
            &graph,
            a.words,
            a.width,
            a.inner,
            a.heads,
            a.key_heads,
            a.head_width,
            a.layers,
            capacity.next_multiple_of(STRIDE),
            a.has_attention_bias,
            a.has_mlp_bias,
            is_untied,
        )?;
        let session = Session::with_config(&graph, config);
        // Older files store the frequencies in each layer.
        let weights = weights.ignore(["model.layers.*.self_attn.rotary_emb"]);
        session.load_record(&weights, &net.weights)?;
        session.set(&net.eps, a.eps)?;
        session.set(&net.frequencies, &a.rope.frequencies(a.head_width))?;
        session.set(&net.gain, a.rope.gain)?;
        Ok(Self { net, session })
    }

    /// The logits of the token after `tokens`, which follow the first `start` that the model has read.
    pub fn next(&self, mut start: usize, tokens: &[u32]) -> Result<Array1<f32>> {
        let Self { net, session } = self;
        let mut logits = Array1::default(0);
        for part in tokens.chunks(PART) {
            let ids = Array2::from_shape_fn((1, part.len()), |(_, t)| i64::from(part[t]));
            let mask = Array2::from_elem((1, (start + part.len()).next_multiple_of(STRIDE)), true);
            let feeds = feeds![net.tokens => &ids, net.start => start as i64, net.mask => &mask];
            logits = session.run(&net.logits, feeds)?;
            start += part.len();
        }
        Ok(logits)
    }
}

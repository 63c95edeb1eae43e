//! Attention, with what goes around it: heads, rotary positions and a KV cache.

crate::graph! {
    use super::dense::{Linear, linear};

    /// Scaled dot-product attention of `Q` queries over `S` keys, in each of `H` heads.
    ///
    /// Keys and values may have fewer heads, `G`, each of which serves a run of the queries' heads. A query
    /// sees the keys where `mask` is true, and if it is `causal` none later than itself. One that sees none
    /// gives zeros. A score is `scale` times the product of a query and a key, plus `bias`.
    pub fn attention<T: Float, H, G, Q, S, D, V>(
        q: T[..., H, Q, D],
        k: T[..., G, S, D],
        v: T[..., G, S, V],
        mask: bool[..., Q, S] = true,
        causal: bool[] = false,
        bias: T[..., H, Q, S] = 0,
        scale: T[] = 1 / sqrt(D),
    ) -> T[..., H, Q, V] {
        let y[..., (g, r), t, d] = grouped_weights(q, k, mask, causal, bias, scale)[..., g, r, t, s] * v[..., g, s, d];
        y
    }

    /// The first half of [`attention()`]: the weight that each query gives each key. With dropout, attention is
    /// `attend(dropout(attention_weights(q, k), seed, p), v)`.
    pub fn attention_weights<T: Float, H, G, Q, S, D>(
        q: T[..., H, Q, D],
        k: T[..., G, S, D],
        mask: bool[..., Q, S] = true,
        causal: bool[] = false,
        bias: T[..., H, Q, S] = 0,
        scale: T[] = 1 / sqrt(D),
    ) -> T[..., H, Q, S] {
        let weights[..., (g, r), t, s] = grouped_weights(q, k, mask, causal, bias, scale)[..., g, r, t, s];
        weights
    }

    /// The second half of [`attention()`]: the sum of the values under each query's `weights`.
    pub fn attend<T: Float, H, G, Q, S, V>(weights: T[..., H, Q, S], v: T[..., G, S, V]) -> T[..., H, Q, V] {
        let y[..., (g, r), t, d] = weights[..., (g, r), t, s] * v[..., g, s, d];
        y
    }

    fn grouped_weights<T: Float, H, G, Q, S, D>(
        q: T[..., H, Q, D],
        k: T[..., G, S, D],
        mask: bool[..., Q, S],
        causal: bool[],
        bias: T[..., H, Q, S],
        scale: T[],
    ) -> T[..., G, H / G, Q, S] {
        let q = ensure(q, H % G == 0, "the number of the keys' heads must divide that of the queries'");
        let score[..., g, r, t, s] = q[..., (g, r), t, d] * k[..., g, s, d] * scale[];
        let seen[..., t, s] = mask[..., t, s] & (!causal | s <= t);
        let weights[..., g, r, t, s] =
            softmax[s](if seen[..., t, s] { score[..., g, r, t, s] + bias[..., (g, r), t, s] } else { -inf });
        weights
    }

    /// Splits the features among `heads`, which go before the positions.
    pub fn split_heads<T: Float, S, E>(x: T[..., S, E], heads: usize) -> T[..., heads, S, E / heads] {
        let x = ensure(x, E % heads == 0, "`heads` must divide the number of features");
        let y[..., h: heads, s, d] = x[..., s, (h, d)];
        y
    }

    /// The inverse of [`split_heads()`].
    pub fn merge_heads<T: Float, H, S, D>(x: T[..., H, S, D]) -> T[..., S, H * D] {
        let y[..., s, (h, d)] = x[..., h, s, d];
        y
    }

    /// The projections around attention over `E` features.
    pub struct MultiheadAttention<T: Float, E, Bias: bool = true> {
        /// Those of the queries, the keys and the values, one under the other.
        in_proj_weight: T[3 * E, E] = (2 * uniform(seed) - 1) * sqrt(1.5 / E),
        /// What each of their features starts from.
        in_proj_bias: T[3 * E] if Bias = zeros(),
        /// That of the result.
        out_proj: Linear<T, E, E, Bias> = unbiased(init(seed)),
    }

    fn unbiased<T: Float, E, Bias: bool>(mut p: Linear<T, E, E, Bias>) -> Linear<T, E, E, Bias> {
        if Bias { p.bias = zeros(); }
        p
    }

    /// Projects its arguments, [attends](attention()) in each of `heads`, and projects the result.
    pub fn multi_head_attention<T: Float, Q, S, E, Bias: bool>(
        query: T[..., Q, E],
        key: T[..., S, E],
        value: T[..., S, E],
        p: MultiheadAttention<T, E, Bias>,
        heads: usize,
        mask: bool[..., Q, S] = true,
        causal: bool[] = false,
    ) -> T[..., Q, E] {
        let q = split_heads(projected(query, p, 0), heads);
        let k = split_heads(projected(key, p, 1), heads);
        let v = split_heads(projected(value, p, 2), heads);
        linear(merge_heads(attention(q, k, v, mask, causal)), p.out_proj)
    }

    fn projected<T: Float, E, Bias: bool>(x: T[..., E], p: MultiheadAttention<T, E, Bias>, part: usize) -> T[..., E] {
        let mut y[..., o: E] = x[..., i] * p.in_proj_weight[part * E + o, i];
        if Bias { y[..., o] += p.in_proj_bias[part * E + o]; }
        y
    }

    /// Rotary positions for a sequence that begins at `start`. Feature `d` of the first half turns with
    /// feature `d` of the second, as in Hugging Face's Llama.
    pub fn rotary<T: Float, S, D>(x: T[..., S, D], start: i64[] = 0, base: f64[] = 10000) -> T[..., S, D] {
        let angles[s: S, d: D / 2] = (start + s) as f64 * pow(base, -2.0 * d / D);
        rotate(x, angles)
    }

    /// [`rotary()`] by any angles, such as those of a model that scales its frequencies.
    pub fn rotate<T: Float, A: Float, S, D>(x: T[..., S, D], angles: A[S, D / 2]) -> T[..., S, D] {
        let x = ensure(x, D % 2 == 0, "features turn in pairs, so their number must be even");
        let (c, s) = (cos(angles) as T, sin(angles) as T);
        let halves[..., t, h: 2, d] = x[..., t, (h, d)];
        let y[..., t, (h, d)] = halves[..., t, h, d] * c[t, d] + (2 * h - 1) * s[t, d] * halves[..., t, 1 - h, d];
        y
    }

    /// The keys and the values of up to `Capacity` positions, for `B` sequences with `G` heads of `D` features.
    pub struct KvCache<T: Float, B, G, Capacity, D> {
        /// The key of each position.
        keys: T[B, G, Capacity, D] = zeros(),
        /// Its value.
        values: T[B, G, Capacity, D] = zeros(),
        /// How many positions are filled. To start again, set it to 0.
        length: i64[] = 0,
    }

    /// Appends `Q` positions to the cache, and has each [attend](attention()) to itself and all before it.
    ///
    /// Only the first `span` positions are read, so a shorter one saves time. The run fails if the new length
    /// is more than that. `mask` may hide some of them, such as the padding before a short sequence.
    pub fn cached_attention<T: Float, B, H, G, Q, D, Capacity>(
        q: T[B, H, Q, D],
        k: T[B, G, Q, D],
        v: T[B, G, Q, D],
        mut cache: KvCache<T, B, G, Capacity, D>,
        span: usize = Capacity,
        mask: bool[B, span] = true,
        scale: T[] = 1 / sqrt(D),
    ) -> (T[B, H, Q, D], KvCache<T, B, G, Capacity, D>) {
        let start = ensure(cache.length, cache.length + Q <= span, "the KV cache has no room for these positions");
        cache.keys[b, g, start[] + t, d] = k[b, g, t, d];
        cache.values[b, g, start[] + t, d] = v[b, g, t, d];
        cache.length = start + Q;
        let keys[b, g, s: span, d] = cache.keys[b, g, s, d];
        let values[b, g, s: span, d] = cache.values[b, g, s, d];
        let seen[b, t: Q, s] = mask[b, s] & s <= start[] + t;
        (attention(q, keys, values, seen, scale = scale), cache)
    }
}

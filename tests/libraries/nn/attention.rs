//! Attention, rotary positions and the KV cache.

use eingraph::{Graph, Session, feeds, graph};
use ndarray::{Array4, s};

use crate::{assert_fails, sample};

macro_rules! attention {
    ($T:ident) => {
        eingraph::graph! {
            use eingraph::nn::{self, attention};

            graph Cases {
                input q: $T[2, 4, 3, 6];
                input k: $T[2, 2, 5, 6];
                input v: $T[2, 2, 5, 3];
                input bias: $T[2, 4, 3, 5];
                input x: $T[2, 3, 6];
                input memory: $T[2, 5, 6];
                // One query sees no key.
                input mask: bool[2, 3, 5];
                input biased: nn::MultiheadAttention<$T, 6>;
                input bare: nn::MultiheadAttention<$T, 6, Bias = false>;
                let (plain, unbatched, grouped) = (attention(k, k, v), attention(x, memory, memory), attention(q, k, v));
                let (causal, masked) = (attention(q, k, v, causal = true), attention(q, k, v, mask));
                let everything = attention(q, k, v, mask, true, bias, scale = 0.75);
                let weights = nn::attention_weights(q, k, causal = true);
                let halves = nn::attend(nn::attention_weights(q, k, mask), v);
                let own = nn::multi_head_attention(x, x, x, biased, 2, causal = true);
                let seen[b, t, s] = mask[b, t, s] | s == 4;
                let cross = nn::multi_head_attention(x, memory, 2 * memory, bare, 3, seen);
                let (split, merged) = (nn::split_heads(x, 3), nn::merge_heads(q));
                let (rotary, later) = (nn::rotary(q), nn::rotary(x, 100000, 500));
            }
        }
    };
}

like_pytorch!(attention);

graph! {
    use eingraph::nn::{self, KvCache};

    graph Decoder<Q> {
        input q: f32[2, 4, Q, 6];
        input k: f32[2, 2, Q, 6];
        input v: f32[2, 2, Q, 6];
        var cache: KvCache<f32, 2, 2, 8, 6> = init(0);
        // The second sequence starts with padding.
        let real[b: 2, s: 7] = s >= b;

        let seen[b, t: Q, s: Q] = real[b, s];
        pub let whole = nn::attention(nn::rotary(q), nn::rotary(k), v, seen, causal = true);
        let (y, next) = nn::cached_attention(nn::rotary(q, cache.length), nn::rotary(k, cache.length), v, cache, 7, real);
        after(assign(cache, next)) { pub let piece = y; }
    }
}

#[test]
fn a_cache_gives_in_pieces_what_attention_gives_at_once() {
    let graph = Graph::new();
    let (model, session) = (Decoder::new_in(&graph).unwrap(), Session::new(&graph));
    let all: [Array4<f32>; 3] =
        [(4, 1), (2, 2), (2, 3)].map(|(heads, seed)| sample((2, heads, 7, 6), seed) / 8.0);
    let run = |fetch, from: usize, to: usize| {
        let [q, k, v] = all.each_ref().map(|x| x.slice(s![.., .., from..to, ..]));
        session.run(fetch, feeds![model.q => q, model.k => k, model.v => v])
    };
    let whole = run(&model.whole, 0, 7).unwrap();
    for (from, to) in [(0, 3), (3, 4), (4, 4), (4, 7)] {
        let errors = run(&model.piece, from, to).unwrap() - whole.slice(s![.., .., from..to, ..]);
        assert!(errors.iter().all(|error| error.abs() < 1e-5), "{errors}");
    }

    // One more position is past the span, and two are past the capacity too.
    let full = session.get(&model.cache).unwrap();
    assert_fails(run(&model.piece, 0, 1), "the KV cache has no room");
    assert_fails(run(&model.piece, 0, 2), "the KV cache has no room");
    assert_eq!(
        (session.get(&model.cache).unwrap(), 7),
        (full.clone(), full.length)
    );
}

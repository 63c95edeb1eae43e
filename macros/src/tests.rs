//! No input makes the macro panic, overflow its stack or lose a mistake.
//!
//! What each mistake is told is tested in the workspace's `tests/ui`.

use fastrand::Rng;
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

use crate::errors::Errors;
use crate::import::Request;

/// Valid blocks that together use all of the language.
const VALID: &[&str] = &[
    r#"
    fn front<T: Float, N>(x: T[N], K: usize, by: T[] = 1 / sqrt(N) + nextafter(1 as T, 2)) -> T[N] {
        let x = ensure(x, K > 0 & N % K == max(K - N, 0), "no");
        x * ensure(by, by > 0 | K == 1, "no")
    }
    fn fronts<M>(x: f32[2 * M]) -> f32[2 * M] { front(x, M) }"#,
    r#"
    /// Docs.
    pub fn dense<B, I, O>(x: f32[B, I], w: f32[I, O], b: f32[O]) -> f32[B, O] { relu(x @ w + b) }
    fn encode<B>(x: f32[B, 784], w: f32[784, WIDE], b: f32[WIDE]) -> (f32[B, WIDE], f32[]) {
        let h = dense(x, w, b);
        let energy[] = -h[n, j] * conj(h[n, j]) / 2;
        let (a, _): (f32[B, 3], i32[]) = other::layer(h, 1.5);
        (h, energy + a[0, {N}] * EPS)
    }"#,
    r#"
    fn attention<T: Float, B, S, D>(q: T[B, S, 2 * D], v: T[B, S, D]) -> T[B, S, 2 * D] {
        let s[b, h: 2, i, j] = sum[d](q[b, i, (h, d)] * q[b, j, (h, d)]) / sqrt(D);
        let p[..., i, j] = softmax[j](if j <= i && true { s[..., i, j] } else { -inf });
        let o = einsum("bhij,bjd->bhid", p, v);
        let z[b, t, (h, d)]: T[B, S, D * 2] = o[b, h, t, d] + argmax[k](v[b, k, d]) as T;
        z
    }"#,
    r#"
    #[cfg(test)]
    fn whole<N, M>(x: c64[N, 3], y: c64[M, 3], k: i32[(N - M) / 2 + 1]) -> c64[N + M, 3] {
        let t = tensordot(x, y, axes = [[1], [-1]]);
        let r = reshape(transpose(t, [1, 0]), [-1]);
        let e: f32[2, 2] = eye(2) * [[1.0, 2], [3, nan]] - ones() + clamp(arange(2), 0, 1);
        let c[i] = cumsum[i](k[i] % 2) + min[j: 1](k[j]);
        concat([x, y * complex(0, 1)], 0)
    }"#,
    r#"
    pub graph Classifier<B> {
        input x: f32[B, 784];
        input labels: f32[B, 10];
        dim H, C;
        var w: f32[784, H] = zeros();
        var top: f32[H, 10];
        var steps[c: C] = c;
        pub let logits = x @ w @ top;
        after(assign(w, w * 0.5), logits) {
            pub let step = assign(steps, steps + 1);
            after(None) { var copy = w; let old = copy; }
        }
        pub(crate) let loss[] = -sum[n, c](labels[n, c] * log_softmax[c](logits[n, c])) / B;
    }"#,
    r#"
    #[grad = back]
    pub extern fn own<T: Float, N>(x: T[N], p: [Linear<T, N, 2>; 2], K: usize) -> (T[K], i64[]) = my::own::<T>;
    #[recompute]
    fn back<T: Float, N>(x: T[N], p: [Linear<T, N, 2>; 2], K: usize, y: T[K], n: i64[], dy: T[K]) -> (T[N], [Linear<T, N, 2>; 2]) { (x, p) }
    #[grad = other::through]
    fn snap(x: f32[]) -> f32[] { round(x) }
    struct Linear<T: Float, I, O> { weight: T[O, I], #[name = "b"] pub bias: T[O] }
    struct Net<L> { layers: [Linear<f32, 3, WIDE>; L], gains: [[f32[]; 2]; L + 1] }
    fn layer<L>(mut x: f32[3], net: Net<L>, H: usize) -> (f32[3], Linear<f32, H, 2>) {
        for l in 0..L { x[i] = net.layers[L - 1 - l].weight[0, i] * x[i] * net.gains[l][1]; }
        let first = Linear { weight: zeros([2, H]) as f32, bias: [1, 2] };
        let bias: f32[2] = other::f(x, H / 2 + K);
        (x, Linear { bias, ..first })
    }
    graph Train {
        dim D;
        input x: f32[3];
        var net: Net<D> = normal(7) * 0.02;
        let (y, _) = layer(x, net, 4);
        let g = grad(y[0], net);
        pub let mut m = if sum(g * g) > 1 { g } else { stop_gradient(net) };
        m.layers[0].bias += 1;
        m.gains[0] = [1, 2];
        m.gains = [[0.5; 2]; D + 1];
        pub let step = assign(net, net - m);
    }"#,
    r#"
    fn windows<N, K>(x: f32[2, N], w: f32[K], ids: i32[K], pos: i64[]) -> f32[2, N] {
        let v[c, i] = w[k] * pad(x, [[0, 0], (1, K)], 0)[c, 2 * i + k];
        let u[i] = x[0, (i + 1) % N] + x[ids[0], N - 1 - i] + max[k: 2](x[k, i / 2]);
        let (mut y, mut total) = (x, 0.0);
        for s in 1..=N {
            for _ in 0..2 { (y, total) = (y * s, total + grad(y[0, s - 1], y)[1, 0]); }
            y[c, pos[] + t] += w[t] * uniform(s, [2])[c];
            y[..., i: 3] *= total
        }
        y
    }"#,
    r#"
    struct Stage { weight: f32[3, 3], gain: f32[] }
    fn stage(mut on: f32[3], stage: Stage) -> f32[3] {
        on(everywhere) { on = on @ stage.weight; }
        on * {GAIN}
    }
    graph Pipeline<B> {
        dim Workers;
        on(split = 1, device = cpu) { var stages: [Stage; 4] = ones(); input x: f32[B, 3]; }
        pub let mut y[i] = sum[n](x[n, i]);
        for l in 0..4 {
            on(worker = (l + FIRST) / 2 % Workers) { let z = stage(y, stages[l]); }
            on(anywhere) { for _ in 0..B { y += z; } }
        }
        after(y) { on(device = cpu) { var copy = stages[0]; } }
    }"#,
    r#"
    struct State<N> { x: f64[N], tries: [i64[]; 2] }
    fn solve<N>(a: f64[N, N], mut s: State<N>, end: i64[]) -> (State<N>, i64[]) {
        let mut steps = 0;
        while sum[i](s.x[i] * s.x[i]) > 1e-9 & steps < 1000 {
            steps += 1;
            for k in 0..2 { for j in k + 1..=end { if a[k, j] == 0 { continue; } s.tries[k] += j; } }
            if steps > N { break } else if steps % 2 == 0 { s.x = a @ s.x; } else { s.x[0] = 1; }
            let (y, n) = if s.x[0] > 0 { let z = -s.x; steps += 1; (z, 0) } else { (0.5, end) };
            loop { s = if n > 0 { s * 2 } else { 0 }; if grad(y @ y, y)[0] > 0 { break; } }
        }
        (s, steps)
    }
    graph Norm {
        input training: bool[];
        var mean: f32[300] = zeros();
        pub let mut y[i] = if training { exp(mean[i]) } else if i > 1 { 1 } else { 0 };
        if training { assign(mean, y); after(y) { y -= mean; } }
    }"#,
    r#"
    pub struct Dense<T: Float, I, O, Bias: bool = true, G = 1> {
        weight: T[O, I / G] = normal(fold_in(seed, 1)) / sqrt(I),
        #[frozen] bias: T[O] if Bias = 0,
    }
    pub struct State<R: Record> { mean: R, counts: R<i64[]> }
    struct Net { layers: [Dense<f32, 2, 2, Bias = false>; 2], head: Dense<f32, 2, 1> if TIED }
    pub fn dense<T: Float, I, O, Bias: bool>(x: T[..., I], p: Dense<T, I, O, Bias>, gap: usize = I, s: T[] = 1) -> T[..., O] {
        let y[..., o] = pad(x, [..., [gap, 0]])[..., i + gap] * p.weight[o, i] * s;
        if Bias { y + p.bias } else { reshape(reshape(y, [-1, O]), [..., O]) }
    }
    fn leaf<T: Field>(p: T[...], g: T[...], rate: f64[]) -> T[...] { p - rate as T * g }
    fn step<R: Record>(p: R, s: State<R>, rate: R<f64[]> = 0.1) -> (R, State<R>) {
        (if frozen(p) | named(p, "*.bias") { p } else { map(leaf, p, s.mean, rate) }, State { mean: p, ..s })
    }
    graph Train {
        input x: f32[3, 2];
        var net: Net = init(7);
        var state: State<Net> = zeros();
        pub let y = dense(x, Dense { weight: net.layers[0].weight, bias: () }, s = 2);
        pub let next = assign((net, state), step(net, state, if rank(net) > 1 { 0.1 } else { 0 }));
    }"#,
];

/// Tokens that no valid block above has.
const STRANGE: &str = r#"
    0 9223372036854775807 9223372036854775808 1e999 1u8 2i 0x7f 'a' b"x" c"x" "" "..." "i->ii" "é,é"
    _ r#fn Self self crate struct for mut where return usize bool Net .. . += in mean logsumexp Real 'a
    () [] {} # $ ? ; ^ ! | :: .. => ñ
"#;

fn expand(block: TokenStream) -> Errors {
    let root: TokenStream = "eingraph".parse().unwrap();
    let (code, errors) = crate::expand(
        Request::new(root.into_iter().chain(block).collect(), 1),
        |_| (0, 0),
    );
    let reports = code.to_string().matches("compile_error").count();
    assert!(reports >= errors.list.len(), "a mistake was lost");
    errors
}

fn messages(source: &str) -> Vec<String> {
    let errors = expand(source.parse().unwrap());
    errors.list.into_iter().map(|error| error.message).collect()
}

/// Every token and group in `stream`, at any depth.
fn flatten(stream: TokenStream, tokens: &mut Vec<TokenTree>) {
    for token in stream {
        if let TokenTree::Group(group) = &token {
            flatten(group.stream(), tokens);
        }
        tokens.push(token);
    }
}

/// Makes one change at a random depth.
fn mutate(stream: TokenStream, pool: &[TokenTree], random: &mut Rng) -> TokenStream {
    let mut tokens: Vec<_> = stream.into_iter().collect();
    let weight = |token: &TokenTree| {
        let mut inside = Vec::new();
        flatten(token.clone().into(), &mut inside);
        inside.len()
    };
    let positions = tokens.iter().enumerate();
    let positions: Vec<_> = positions.flat_map(|(n, t)| vec![n; weight(t)]).collect();
    let Some(&at) = random.choice(&positions) else {
        return pool[random.usize(..pool.len())].clone().into();
    };
    let other = loop {
        // Mostly a token of the same kind, since that gets past the parser.
        let other = &pool[random.usize(..pool.len())];
        let is_alike = std::mem::discriminant(other) == std::mem::discriminant(&tokens[at]);
        if is_alike || random.u8(..8) == 0 {
            break other.clone();
        }
    };
    match (&tokens[at], random.u8(..12)) {
        (TokenTree::Group(group), _) if random.usize(..weight(&tokens[at])) > 0 => {
            let inside = mutate(group.stream(), pool, random);
            tokens[at] = Group::new(group.delimiter(), inside).into();
        }
        (_, 0) => drop(tokens.remove(at)),
        (_, 1) => tokens.insert(at, other),
        (_, 2) => tokens.truncate(at),
        (_, 3) => {
            let delimiter = [Delimiter::Parenthesis, Delimiter::Bracket, Delimiter::None];
            let inside = tokens.drain(at..random.usize(at..=tokens.len())).collect();
            tokens.insert(at, Group::new(delimiter[random.usize(..3)], inside).into());
        }
        _ => tokens[at] = other,
    }
    tokens.into_iter().collect()
}

/// How many mutations of a valid block are accepted, and how many refused.
fn try_mutations(source: &str, seed: u64) -> [usize; 2] {
    assert_eq!(messages(source), [""; 0]);
    let (mut random, mut counts) = (Rng::with_seed(seed), [0; 2]);
    let valid: TokenStream = source.parse().unwrap();
    let mut pool = Vec::new();
    flatten(valid.clone(), &mut pool);
    flatten(STRANGE.parse().unwrap(), &mut pool);
    for _ in 0..1000 {
        let mut block = valid.clone();
        for _ in 0..random.u8(1..=3) {
            block = mutate(block, &pool, &mut random);
        }
        let outcome = std::panic::AssertUnwindSafe(|| expand(block.clone()));
        match std::panic::catch_unwind(outcome) {
            Ok(errors) => counts[usize::from(!errors.list.is_empty())] += 1,
            Err(_) => panic!("the macro panics on:\n{block}"),
        }
    }
    counts
}

#[test]
fn mutated_blocks_never_panic() {
    let [accepted, refused] = std::thread::scope(|scope| {
        let start = |(source, seed)| scope.spawn(move || try_mutations(source, seed));
        let threads = Vec::from_iter(VALID.iter().copied().zip(1..).map(start));
        let counts = threads.into_iter().map(|thread| thread.join().unwrap());
        counts.fold([0; 2], |[a, b], [c, d]| [a + c, b + d])
    });
    assert!(accepted > 100 && refused > 100, "{accepted} and {refused}");
}

fn function(body: &str) -> String {
    format!("fn id(x: f32[]) -> f32[] {{ x }} fn f(x: f32[], v: f32[2]) -> f32[] {{ {body} }}")
}

/// rustc would report these in code that the user did not write.
#[test]
fn a_word_that_rust_refuses_is_no_name() {
    let paths = ["a::@(x)", "@::a(x)", "x * a::@", "sum[i: a::@](x)"].map(function);
    let items = [
        "fn @() -> f32[] { 0 }",
        "fn f<@: Float>() -> f32[] { 0 }",
        "struct S { @: f32[] }",
        "graph G { input @: f32[]; }",
    ];
    for source in paths.iter().map(String::as_str).chain(items) {
        assert_eq!(messages(&source.replace('@', "r#final")), [""; 0]);
        for word in ["final", "box", "yield"] {
            let found = messages(&source.replace('@', word));
            let expected = format!("found `{word}`");
            assert!(
                found.len() == 1 && found[0].contains(&expected),
                "{source}: {found:?}"
            );
        }
    }
    for source in paths {
        assert_eq!(
            messages(&source.replace('@', "_")),
            ["expected a name, found `_`"]
        );
    }
}

#[test]
fn a_signature_keeps_its_consts_when_the_body_is_missing() {
    let block = "eingraph fn f() -> i32[WIDTH] fn g() -> f32[] { 0 }";
    let (code, errors) = crate::expand(Request::new(block.parse().unwrap(), 1), |_| (0, 0));
    assert_eq!(errors.list.len(), 1);
    assert!(code.to_string().contains("EXTENTS [0usize]"), "{code}");
}

#[test]
fn an_empty_tuple_takes_no_call() {
    for target in ["()", "let ()", "let (): ()"] {
        for callee in ["id", "other", "other::f"] {
            let found = messages(&function(&format!("{target} = {callee}(x); x")));
            assert_eq!(found.len(), 1, "{target} = {callee}(x): {found:?}");
        }
    }
}

/// Tests run on 2 MiB stacks, which is a quarter of what rustc gives a macro.
#[test]
fn nesting_works_up_to_a_limit_and_is_refused_past_it() {
    let forms = [
        ("(", ")"),
        ("-", ""),
        ("", " as f32"),
        ("exp(", ")"),
        ("id(", ")"),
        ("x + 2 * (", ")"),
        ("[", "][0]"),
        ("if x > 0 { ", " } else { 1 }"),
        ("if true || 0 < 1 + 1 * ", " { x } else { 1 }"),
        ("if x > 0 { id(", ") } else { 1 }"),
        ("if x > 0 { let y = ", "; y } else { 1 }"),
        ("einsum(\"\", ", ")"),
        ("id(sum[i](v[i] * id(", ")))"),
    ];
    for (open, close) in forms {
        let nested = |n| {
            messages(&function(&format!(
                "{}x{}",
                open.repeat(n),
                close.repeat(n)
            )))
        };
        let deepest = (1..).find(|&n| !nested(n + 1).is_empty()).unwrap();
        assert!(deepest >= 15, "{open} nests only {deepest} deep");
        for depth in [deepest + 1, 300] {
            let found = nested(depth);
            assert!(
                found.len() == 1 && found[0].contains("levels deep"),
                "{found:?}"
            );
        }
    }
}

#[test]
fn length_has_no_limit() {
    const LENGTH: usize = 3000;
    let bodies = [
        format!("x{}", " + x * 2 - 1".repeat(LENGTH)),
        format!("let t[] = v[i]{}; t", " * v[i] / x".repeat(LENGTH)),
        format!("{}{{ x }}", "if x > 0 { 1 } else ".repeat(LENGTH)),
        format!("{}{{ x }}", "if x > 0 { id(x) } else ".repeat(LENGTH)),
        format!(
            "let mut y = x; {}{{ y = x; }} y",
            "if x > 0 { y += 1; } else ".repeat(LENGTH)
        ),
        format!(
            "let mut y = x; {}y",
            "if y > 0 { y = id(y); }".repeat(LENGTH)
        ),
        format!("{}x", "let x = id(x);".repeat(LENGTH)),
        format!("[{}][0]", "x,".repeat(LENGTH)),
        format!("sum[i](ones([1{}])[i]) as f32", " + 1".repeat(LENGTH)),
    ];
    for body in bodies {
        assert_eq!(messages(&function(&body)), [""; 0]);
    }
    let nested = |n| {
        format!(
            "graph G {{ var v = 1; {}{} }}",
            "after(v) { let x = v;".repeat(n),
            "}".repeat(n)
        )
    };
    assert_eq!(
        [90, 300].map(|n| messages(&nested(n)).is_empty()),
        [true, false]
    );
    let placed = |n| {
        let (open, close) = ("on(worker = 1) { let x = x;".repeat(n), "}".repeat(n));
        function(&format!("{open}{close} x"))
    };
    assert_eq!(
        [90, 300].map(|n| messages(&placed(n)).is_empty()),
        [true, false]
    );
    let looped = |n| {
        function(&format!(
            "let mut y = x; {}y += 1;{} y",
            "for _ in 0..2 {".repeat(n),
            "}".repeat(n)
        ))
    };
    assert_eq!(
        [32, 33, 300].map(|n| messages(&looped(n)).is_empty()),
        [true, false, false]
    );
    let jumping = |n| {
        let steps = "if y > 0 { break; } y = id(y);".repeat(n);
        function(&format!("let mut y = x; loop {{ {steps} }} y"))
    };
    assert_eq!(
        [32, 33, 3000].map(|n| messages(&jumping(n)).len()),
        [0, 1, 1]
    );
    let link = |n| format!("fn g{n}(x: f32[]) -> f32[] {{ g{}(x) }}", (n + 1) % 300);
    let cycle = messages(&(0..300).map(link).collect::<String>());
    assert!(cycle.len() == 1 && cycle[0].contains("calls itself"));
}

#[test]
fn records_that_explode_are_refused() {
    for (fields, expected) in [("a: _, b: _", "may declare"), ("a: _", "may nest")] {
        let record = |n: usize| {
            format!(
                "struct R{} {{ {} }}",
                n + 1,
                fields.replace('_', &format!("R{n}"))
            )
        };
        let found = messages(&format!(
            "struct R0 {{ a: f32[] }} {}",
            (0..200).map(record).collect::<String>()
        ));
        assert!(found.len() == 1 && found[0].contains(expected), "{found:?}");
    }
}

#[test]
fn extents_that_explode_are_refused() {
    let square = "let x = reshape(einsum(\"i,j\", x, x), [-1]);".repeat(40);
    let divide = "let y[i] = x[(i, j)] * z[j]; let x = concat([y, z, x], 0);".repeat(200);
    for body in [square, divide] {
        let source = format!("fn f<N, M>(x: f32[N + 2], z: f32[M]) -> f32[] {{ {body} 0 }}");
        let found = messages(&source);
        assert_eq!(found.len(), 1, "{found:?}");
    }
}

/// `g0` calls `g1`, and so on down to `g{depth}`. In `body`, `_next` stands for the callee.
fn calling(depth: usize, body: &str) -> String {
    let link = |n: usize| {
        let body = body.replace("_next", &format!("g{}", n + 1));
        format!("fn g{n}(mut x: f32[]) -> f32[] {{ {body} }}")
    };
    let links: String = (0..depth).map(link).collect();
    format!("{links} fn g{depth}(x: f32[]) -> f32[] {{ x }}")
}

#[test]
fn what_building_would_refuse_is_refused_once() {
    let unrolled = |outer: usize, inner: usize| {
        function(&format!(
            "let mut y = x; for _ in 0..{outer} {{ for _ in 0..{inner} {{ on(everywhere) {{ y = -y; }} }} }} y"
        ))
    };
    let array = |outer: usize| format!("graph G {{ input x: [[f32[]; 1024]; {outer}]; }}");
    let in_loop = "for _ in 0..2 { x = _next(x); } x";
    let in_unrolled = "for _ in 0..1 { on(everywhere) { x = _next(x); } } x";
    // The last that is allowed, the first that is not, and its error.
    let cases = [
        (
            [21, 22].map(|n| calling(n, "on(everywhere) { x = _next(_next(x)); } x")),
            "`g0` would make it 8388606",
        ),
        (
            [127, 128].map(|n| calling(n, "_next(_next(x))")),
            "128 deep: 129 at `g0`",
        ),
        (
            [63, 64].map(|n| calling(n, in_unrolled)),
            "128 deep: 129 at `g0`",
        ),
        (
            [32, 33].map(|n| calling(n, in_loop)),
            "32 deep, and these are nested 33",
        ),
        (
            [0, 1].map(|n| unrolled(1, (1 << 20) + n)),
            "1048576 steps, and not 1048577",
        ),
        (
            [1, 2].map(|n| unrolled(n, 1 << 20)),
            "may hold 4194304 nodes",
        ),
        ([1024, 1025].map(array), "1048576 entries, and have 1049600"),
    ];
    for ([allowed, refused], expected) in cases {
        assert_eq!(messages(&allowed), [""; 0]);
        let found = messages(&refused);
        assert!(found.len() == 1 && found[0].contains(expected), "{found:?}");
    }
}

// What floats and integers share. Each has a `rank` that orders it as a signed integer.

fn ordered_$T(a: $T, b: $T) -> bool { return !(is_nan_$T(a) | is_nan_$T(b)); }
fn equal_$T(a: $T, b: $T) -> bool { return ordered_$T(a, b) & (rank_$T(a) == rank_$T(b)); }
fn less_$T(a: $T, b: $T) -> bool { return ordered_$T(a, b) & (rank_$T(a) < rank_$T(b)); }
fn less_equal_$T(a: $T, b: $T) -> bool { return ordered_$T(a, b) & (rank_$T(a) <= rank_$T(b)); }
fn greater_$T(a: $T, b: $T) -> bool { return less_$T(b, a); }
fn greater_equal_$T(a: $T, b: $T) -> bool { return less_equal_$T(b, a); }
fn maximum_$T(a: $T, b: $T) -> $T { return select(b, a, is_nan_$T(a) | less_$T(b, a)); }
fn minimum_$T(a: $T, b: $T) -> $T { return select(b, a, is_nan_$T(a) | less_$T(a, b)); }
fn relu_$T(a: $T) -> $T { return maximum_$T(a, $T()); }
fn conj_$T(a: $T) -> $T { return a; }
fn re_$T(a: $T) -> $T { return a; }
fn im_$T(a: $T) -> $T { return $T(); }

// A candidate for an extreme has the words of its value in `xy`, and its position in `zw`.
fn argmax_$T(a: vec4u, b: vec4u) -> vec4u {
    return better_$T(a, b, less_$T(from_words_$T(b), from_words_$T(a)));
}

fn argmin_$T(a: vec4u, b: vec4u) -> vec4u {
    return better_$T(a, b, less_$T(from_words_$T(a), from_words_$T(b)));
}

fn better_$T(a: vec4u, b: vec4u, is_beyond: bool) -> vec4u {
    let x = from_words_$T(a);
    let y = from_words_$T(b);
    let is_tie = equal_$T(x, y) | (is_nan_$T(x) & is_nan_$T(y));
    return select(b, a, select(is_beyond | is_nan_$T(x), wide_less(a.zw, b.zw), is_tie));
}

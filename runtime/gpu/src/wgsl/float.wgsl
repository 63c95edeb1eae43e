// Floats. A driver may assume that none is NaN or infinite and rearrange sums, so tests read the
// bits, and `hide` keeps it from seeing where a value came from.

fn hide_$T(a: $T) -> $T { return bitcast<$T>(bitcast<$U>(a) ^ $U(p[1].x)); }
fn with_bits_$T(bits: $U) -> $T { return bitcast<$T>(bits ^ $U(p[1].x)); }
fn size_$T(a: $T) -> $U { return bitcast<$U>(a) & ~$SIGN; }
fn sign_bit_$T(a: $T) -> $U { return bitcast<$U>(a) & $SIGN; }

fn highest_$T() -> $T { return with_bits_$T($INFINITY); }
fn lowest_$T() -> $T { return with_bits_$T($INFINITY | $SIGN); }
fn nan_$T() -> $T { return with_bits_$T($INFINITY | ($INFINITY >> 1u)); }

fn is_nan_$T(a: $T) -> bool { return size_$T(a) > $INFINITY; }
fn is_infinite_$T(a: $T) -> bool { return size_$T(a) == $INFINITY; }
fn is_finite_$T(a: $T) -> bool { return size_$T(a) < $INFINITY; }
fn is_zero_$T(a: $T) -> bool { return size_$T(a) == $U(); }
fn is_negative_$T(a: $T) -> bool { return sign_bit_$T(a) != $U(); }
// Whether it is in the top two binades, where an inverse is subnormal.
fn is_huge_$T(a: $T) -> bool { return size_$T(a) >= $INFINITY - ($U(2) << $FRACTION); }

fn rank_$T(a: $T) -> $I {
    let size = bitcast<$I>(size_$T(a));
    return select(size, -size, is_negative_$T(a));
}

fn copysign_$T(a: $T, b: $T) -> $T { return bitcast<$T>(size_$T(a) | sign_bit_$T(b)); }
fn neg_$T(a: $T) -> $T { return bitcast<$T>(bitcast<$U>(a) ^ $SIGN); }
fn abs_$T(a: $T) -> $T { return bitcast<$T>(size_$T(a)); }
fn add_$T(a: $T, b: $T) -> $T { return hide_$T(a + b); }
fn sub_$T(a: $T, b: $T) -> $T { return hide_$T(a - hide_$T(b)); }
fn mul_$T(a: $T, b: $T) -> $T { return hide_$T(a * b); }
fn scale_$T(a: $T, b: $T) -> $T { return mul_$T(a, b); }
fn largest_$T(a: $T) -> $T { return abs_$T(a); }
fn complex_$T(a: $T, b: $T) -> vec2<$T> { return vec2(a, b); }

// A GPU may multiply by the inverse, and flush that to zero.
fn div_$T(a: $T, b: $T) -> $T {
    let scale = select($T(1), $T(0.25), is_huge_$T(b));
    return mul_$T(hide_$T(a / mul_$T(b, scale)), scale);
}

fn floor_$T(a: $T) -> $T {
    let is_whole = size_$T(a) >= size_$T($T($U(1) << $FRACTION));
    let small = select($T(), $T(1), less_$T(a, $T()));
    let whole = select(floor(a), small, size_$T(a) < size_$T($T(1)));
    return select(copysign_$T(whole, a), a, is_whole);
}

fn round_$T(a: $T) -> $T {
    let whole = $T($U(1) << $FRACTION);
    let size = sub_$T(add_$T(abs_$T(a), whole), whole);
    return select(copysign_$T(size, a), a, size_$T(a) >= size_$T(whole));
}

fn sign_$T(a: $T) -> $T {
    return select(copysign_$T($T(1), a), abs_$T(a), is_zero_$T(a) | is_nan_$T(a));
}

fn nextafter_$T(a: $T, b: $T) -> $T {
    if !ordered_$T(a, b) { return nan_$T(); }
    if equal_$T(a, b) { return b; }
    if is_zero_$T(a) { return with_bits_$T(sign_bit_$T(b) | $U(1)); }
    let grows = less_$T(a, b) != is_negative_$T(a);
    return with_bits_$T(select(bitcast<$U>(a) - $U(1), bitcast<$U>(a) + $U(1), grows));
}

fn sqrt_$T(a: $T) -> $T {
    let root = select(hide_$T(sqrt(a)), a, is_zero_$T(a) | !is_finite_$T(a));
    return select(root, nan_$T(), less_$T(a, $T()));
}

// The exact remainder, by long division of the significands.
fn rem_$T(a: $T, b: $T) -> $T {
    if !is_finite_$T(a) | is_nan_$T(b) | is_zero_$T(b) { return nan_$T(); }
    if size_$T(a) < size_$T(b) { return a; }
    let upper = max(u32(size_$T(a) >> $FRACTION), 1u) - 1u;
    let lower = max(u32(size_$T(b) >> $FRACTION), 1u) - 1u;
    let divisor = size_$T(b) - ($U(lower) << $FRACTION);
    var rest = (size_$T(a) - ($U(upper) << $FRACTION)) % divisor;
    for (var gap = upper - lower; gap > 0u; gap -= min(gap, $SPARE)) {
        rest = (rest << min(gap, $SPARE)) % divisor;
    }
    if rest != $U() {
        // The conversion is exact, and its exponent tells where the leading bit is.
        let normal = size_$T($T($U(1) << $FRACTION)) >> $FRACTION;
        let shift = min(u32(normal - (size_$T($T(rest)) >> $FRACTION)), lower);
        rest = (rest << shift) + ($U(lower - shift) << $FRACTION);
    }
    return bitcast<$T>(rest | sign_bit_$T(a));
}

fn remainder_$T(a: $T, b: $T) -> $T {
    let rest = rem_$T(a, b);
    let moved = select(rest, add_$T(rest, b), is_negative_$T(rest) != is_negative_$T(b));
    return select(moved, copysign_$T(rest, b), is_zero_$T(rest));
}

fn $T_to_i32(a: $T) -> i32 {
    let edge = select(highest_i32(), lowest_i32(), is_negative_$T(a));
    return select(select(edge, i32(a), size_$T(a) < size_$T($T(0x1p31))), i32(), is_nan_$T(a));
}

fn $T_to_i64(a: $T) -> i64 {
    let edge = select(highest_i64(), lowest_i64(), is_negative_$T(a));
    return select(select(edge, i64(a), size_$T(a) < size_$T($T(0x1p63))), i64(), is_nan_$T(a));
}

// Wrapping integers. The caller reports a divisor of zero or a negative exponent.

fn is_nan_$T(a: $T) -> bool { return false; }
fn rank_$T(a: $T) -> $T { return a; }
fn highest_$T() -> $T { return $T($SIGN - $U(1)); }
fn lowest_$T() -> $T { return ~highest_$T(); }

fn neg_$T(a: $T) -> $T { return $T() - a; }
fn abs_$T(a: $T) -> $T { return select(a, neg_$T(a), a < $T()); }
fn floor_$T(a: $T) -> $T { return a; }
fn round_$T(a: $T) -> $T { return a; }
fn sign_$T(a: $T) -> $T { return clamp(a, $T(-1), $T(1)); }
fn add_$T(a: $T, b: $T) -> $T { return a + b; }
fn sub_$T(a: $T, b: $T) -> $T { return a - b; }
fn mul_$T(a: $T, b: $T) -> $T { return a * b; }

// Drivers differ over negative operands, so it divides their sizes.
fn div_$T(a: $T, b: $T) -> $T {
    let size = bitcast<$T>(bitcast<$U>(abs_$T(a)) / bitcast<$U>(abs_$T(b)));
    return select(select(size, neg_$T(size), (a ^ b) < $T()), $T(), b == $T());
}

fn rem_$T(a: $T, b: $T) -> $T { return select(a - div_$T(a, b) * b, $T(), b == $T()); }

fn is_rounded_up_$T(a: $T, b: $T) -> bool { return (rem_$T(a, b) != $T()) & ((a ^ b) < $T()); }
fn floor_divide_$T(a: $T, b: $T) -> $T {
    return div_$T(a, b) - select($T(), $T(1), is_rounded_up_$T(a, b));
}
fn remainder_$T(a: $T, b: $T) -> $T { return rem_$T(a, b) + select($T(), b, is_rounded_up_$T(a, b)); }

fn bitwise_and_$T(a: $T, b: $T) -> $T { return a & b; }
fn bitwise_or_$T(a: $T, b: $T) -> $T { return a | b; }
fn bitwise_xor_$T(a: $T, b: $T) -> $T { return a ^ b; }

// WGSL takes a count modulo the width, which is one more than this.
fn top_bit_$T() -> $U { return $U($FRACTION + $SPARE); }
fn bitwise_left_shift_$T(a: $T, b: $T) -> $T {
    return select(bitcast<$T>(bitcast<$U>(a) << u32(b)), $T(), bitcast<$U>(b) > top_bit_$T());
}
fn bitwise_right_shift_$T(a: $T, b: $T) -> $T { return a >> u32(min(bitcast<$U>(b), top_bit_$T())); }

fn pow_$T(a: $T, b: $T) -> $T {
    var result = $T(1);
    var square = a;
    for (var rest = b; rest > $T(); rest >>= 1u) {
        result *= select($T(1), square, (rest & $T(1)) != $T());
        square *= square;
    }
    return result;
}

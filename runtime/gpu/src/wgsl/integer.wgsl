// Wrapping integers. The caller reports a divisor of zero or a negative exponent.

fn is_nan_$T(a: $T) -> bool { return false; }
fn rank_$T(a: $T) -> $T { return a; }
fn highest_$T() -> $T { return $T($SIGN - $U(1)); }
fn lowest_$T() -> $T { return ~highest_$T(); }

fn neg_$T(a: $T) -> $T { return $T() - a; }
fn abs_$T(a: $T) -> $T { return select(a, neg_$T(a), a < $T()); }
fn floor_$T(a: $T) -> $T { return a; }
fn add_$T(a: $T, b: $T) -> $T { return a + b; }
fn sub_$T(a: $T, b: $T) -> $T { return a - b; }
fn mul_$T(a: $T, b: $T) -> $T { return a * b; }

// Drivers differ over negative operands, so it divides their sizes.
fn div_$T(a: $T, b: $T) -> $T {
    let size = bitcast<$T>(bitcast<$U>(abs_$T(a)) / bitcast<$U>(abs_$T(b)));
    return select(select(size, neg_$T(size), (a ^ b) < $T()), $T(), b == $T());
}

fn rem_$T(a: $T, b: $T) -> $T { return select(a - div_$T(a, b) * b, $T(), b == $T()); }

fn pow_$T(a: $T, b: $T) -> $T {
    var result = $T(1);
    var square = a;
    for (var rest = b; rest > $T(); rest >>= 1u) {
        result *= select($T(1), square, (rest & $T(1)) != $T());
        square *= square;
    }
    return result;
}

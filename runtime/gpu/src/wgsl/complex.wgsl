// Complex numbers. Branch cuts, signed zeros and infinities are those of the CPU kernels.

fn re_$T(a: $T) -> $PART { return a.x; }
fn im_$T(a: $T) -> $PART { return a.y; }
fn neg_$T(a: $T) -> $T { return $T(neg_$PART(a.x), neg_$PART(a.y)); }
fn conj_$T(a: $T) -> $T { return $T(a.x, neg_$PART(a.y)); }
fn add_$T(a: $T, b: $T) -> $T { return $T(add_$PART(a.x, b.x), add_$PART(a.y, b.y)); }
fn sub_$T(a: $T, b: $T) -> $T { return $T(sub_$PART(a.x, b.x), sub_$PART(a.y, b.y)); }
fn scale_$T(a: $T, b: $PART) -> $T { return $T(mul_$PART(a.x, b), mul_$PART(a.y, b)); }
fn equal_$T(a: $T, b: $T) -> bool { return equal_$PART(a.x, b.x) & equal_$PART(a.y, b.y); }

fn mul_$T(a: $T, b: $T) -> $T {
    return add_$T(scale_$T(b, a.x), scale_$T($T(neg_$PART(b.y), b.x), a.y));
}

// The size of the larger part, or NaN if either is.
fn largest_$T(a: $T) -> $PART { return bitcast<$PART>(max(size_$PART(a.x), size_$PART(a.y))); }

fn abs_$T(a: $T) -> $PART {
    if is_infinite_$PART(a.x) | is_infinite_$PART(a.y) { return highest_$PART(); }
    let large = largest_$T(a);
    if is_zero_$PART(large) | is_nan_$PART(large) { return large; }
    // Scaling by a power of two is exact, and keeps the squares in range.
    let least = $U(1) << $FRACTION;
    let exponent = clamp(size_$PART(large) & $INFINITY, least, $INFINITY - least - least);
    let b = scale_$T(a, bitcast<$PART>($INFINITY - least - exponent));
    return mul_$PART(sqrt_$PART(b.x * b.x + b.y * b.y), bitcast<$PART>(exponent));
}

fn round_$T(a: $T) -> $T { return $T(round_$PART(a.x), round_$PART(a.y)); }

// The CPU forms the ratio in double precision. Where it underflows only here, this divides first.
fn scale_by_ratio_$T(a: $T, small: $PART, large: $PART) -> $T {
    let ratio = div_$PART(small, large);
    let is_double = $FRACTION > 23u;
    if is_double | !is_zero_$PART(ratio) | is_zero_$PART(small) { return scale_$T(a, ratio); }
    return scale_$T($T(div_$PART(a.x, large), div_$PART(a.y, large)), small);
}

// Smith's method.
fn div_$T(dividend: $T, divisor: $T) -> $T {
    let shrink = select($PART(1), $PART(0.25), is_huge_$PART(largest_$T(dividend)));
    let narrow = select($PART(1), $PART(0.25), is_huge_$PART(largest_$T(divisor)));
    let a = scale_$T(dividend, shrink);
    let b = scale_$T(divisor, narrow);
    let turned = $T(a.y, neg_$PART(a.x));
    var above = dividend;
    var below = with_bits_$PART($U());
    if size_$PART(b.x) < size_$PART(b.y) {
        above = add_$T(scale_by_ratio_$T(a, b.x, b.y), turned);
        below = b.y + b.x * div_$PART(b.x, b.y);
    } else if !is_zero_$PART(largest_$T(b)) {
        above = add_$T(a, scale_by_ratio_$T(turned, b.y, b.x));
        below = b.x + b.y * div_$PART(b.y, b.x);
    }
    return scale_$T($T(div_$PART(above.x, below), div_$PART(above.y, below)), narrow / shrink);
}

fn sqrt_$T(a: $T) -> $T {
    if is_infinite_$PART(a.y) { return $T(highest_$PART(), a.y); }
    if is_zero_$PART(largest_$T(a)) { return $T($PART(), a.y); }
    // Neither the sum overflows, nor its half underflows.
    let scale = select($PART(2), $PART(0.25), size_$PART(largest_$T(a)) > size_$PART($PART(1)));
    let b = scale_$T(a, scale * scale);
    let large = mul_$PART(sqrt_$PART((abs_$PART(b.x) + abs_$T(b)) * 0.5), 1.0 / scale);
    let small = div_$PART(abs_$PART(a.y), large + large);
    if less_equal_$PART($PART(), a.x) { return $T(large, copysign_$PART(small, a.y)); }
    return $T(small, copysign_$PART(large, a.y));
}

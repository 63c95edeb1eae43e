// Products whose exponent is kept apart, so that no order of the factors overflows or underflows.
// A partial product has the words of its mantissa in `xy`, and its exponent in `z`.

fn scaled_$T(a: $T, exponent: i32) -> vec4u {
    let least = $U(1) << $FRACTION;
    let power = clamp(size_$PART(largest_$T(a)) & $INFINITY, least, $INFINITY - least - least);
    let mantissa = scale_$T(a, bitcast<$PART>($INFINITY - least - power));
    let total = exponent + i32(power >> $FRACTION) - i32($INFINITY >> ($FRACTION + 1u));
    return vec4u(to_words_$T(mantissa).xy, bitcast<u32>(clamp(total, -(1i << 29u), 1i << 29u)), 0u);
}

fn product_$T(a: vec4u, b: vec4u) -> vec4u {
    return scaled_$T(mul_$T(from_words_$T(a), from_words_$T(b)), bitcast<i32>(a.z + b.z));
}

fn unscaled_$T(a: vec4u) -> $T {
    let bias = i32($INFINITY >> ($FRACTION + 1u));
    // With twice the bias added it is positive, and its halves are the fields of two powers.
    let fields = u32(clamp(bitcast<i32>(a.z), 2 - 2 * bias, 2 * bias) + 2 * bias);
    let first = scale_$T(from_words_$T(a), bitcast<$PART>($U(fields - fields / 2u) << $FRACTION));
    return scale_$T(first, bitcast<$PART>($U(fields / 2u) << $FRACTION));
}

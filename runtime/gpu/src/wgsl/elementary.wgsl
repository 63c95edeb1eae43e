// Elementary functions in single precision. WGSL's own may be wrong from the 11th bit, and are
// undefined for large arguments. The polynomials are those of the CPU kernels. Nothing here counts
// on a fused multiply-add.

// ln 2 as a sum. The first part has 12 bits, so its product with any exponent is exact.
const LN_2_HIGH = 0.693115234375f;
const LN_2_LOW = 3.1946183e-5f;

fn power_of_two(n: i32) -> f32 { return bitcast<f32>(u32(n + 127) << 23u); }

// The leading 12 bits. The product of two such numbers is exact.
fn leading(a: f32) -> f32 { return bitcast<f32>(bitcast<u32>(a) & 0xfffff000u); }

// Writes exp(high + low) as 2ⁿ (1 + small), and gives n and `small`.
fn exp_in_parts(high: f32, low: f32) -> vec2f {
    let n = floor((high + low) * 1.442695 + 0.5);
    let r = add_f32(hide_f32(high - n * LN_2_HIGH), hide_f32(low - n * LN_2_LOW));
    let series = 4.9999997e-1 + r * (1.6666543e-1 + r * (4.1667204e-2
        + r * (8.366555e-3 + r * 1.3882171e-3)));
    return vec2f(n, hide_f32(r + r * r * series));
}

// For a sum from -105 to 90.
fn exp_of_sum(high: f32, low: f32) -> f32 {
    let parts = exp_in_parts(high, low);
    let n = i32(parts.x);
    let halfway = mul_f32(add_f32(1.0, parts.y), power_of_two(n >> 1u));
    return mul_f32(halfway, power_of_two(n - (n >> 1u)));
}

fn exp_f32(a: f32) -> f32 {
    let inside = select(exp_of_sum(a, 0.0), highest_f32(), rank_f32(a) > rank_f32(89.0));
    return select(select(inside, 0.0, rank_f32(a) < rank_f32(-104.0)), a, is_nan_f32(a));
}

fn expm1_f32(a: f32) -> f32 {
    // From 20 on, the 1 or the exponential is lost.
    if size_f32(a) > size_f32(20.0) { return sub_f32(exp_f32(a), 1.0); }
    let parts = exp_in_parts(a, 0.0);
    let power = power_of_two(i32(parts.x));
    return select(add_f32(power * parts.y, sub_f32(power, 1.0)), a, size_f32(a) < size_f32(1e-10));
}

// Writes the size of `a` as m 2ⁿ with m from √½ to √2, and gives n and m.
fn log_in_parts(a: f32) -> vec2f {
    let is_subnormal = size_f32(a) < 0x800000u;
    let bits = select(size_f32(a), bitcast<u32>(f32(size_f32(a))), is_subnormal) + 0x4afb0du;
    let n = i32(bits >> 23u) - select(127, 276, is_subnormal);
    return vec2f(f32(n), bitcast<f32>((bits & 0x7fffffu) + 0x3f3504f3u));
}

fn log_f32(a: f32) -> f32 {
    let parts = log_in_parts(a);
    let f = sub_f32(parts.y, 1.0);
    let s = f / (f + 2.0);
    let z = s * s;
    let half_square = 0.5 * f * f;
    let series = half_square + z * (6.6666776e-1 + z * (3.9977518e-1 + z * 2.9872286e-1));
    let small = hide_f32(s * series + parts.x * LN_2_LOW - half_square);
    let result = select(a, add_f32(parts.x * LN_2_HIGH, add_f32(f, small)), is_finite_f32(a));
    return select(select(result, nan_f32(), is_negative_f32(a)), lowest_f32(), is_zero_f32(a));
}

fn log1p_f32(a: f32) -> f32 {
    let sum = add_f32(a, 1.0);
    let lost = div_f32(sub_f32(a, sub_f32(sum, 1.0)), sum);
    let result = add_f32(log_f32(sum), select(0.0, lost, is_finite_f32(sum) & !is_zero_f32(sum)));
    return select(result, a, size_f32(a) < size_f32(1e-10));
}

// What `logaddexp` exceeds the greater of two numbers by.
fn excess(gap: f32) -> f32 { return log1p_f32(exp_f32(neg_f32(abs_f32(gap)))); }

fn softplus_f32(a: f32) -> f32 { return add_f32(relu_f32(a), excess(a)); }

fn logaddexp_f32(a: f32, b: f32) -> f32 {
    return add_f32(maximum_f32(a, b), excess(select(sub_f32(a, b), 0.0, equal_f32(a, b))));
}

// The logarithm of the size of `a` to about 30 bits, as its leading 12 and the rest.
fn long_log(a: f32) -> vec2f {
    let parts = log_in_parts(a);
    let f = sub_f32(parts.y, 1.0);
    let d = add_f32(parts.y, 1.0);
    let d_low = sub_f32(parts.y, leading(d) - 1.0);
    let s_high = leading(f / d);
    let s_low = div_f32(sub_f32(sub_f32(f, s_high * leading(d)), s_high * d_low), d);
    let s = add_f32(s_high, s_low);
    let z = s * s;
    let series = 2.0 / 3.0 + z * (2.0 / 5.0 + z * (2.0 / 7.0 + z * (2.0 / 9.0 + z * 2.0 / 11.0)));
    let rest = hide_f32(2.0 * s_low + s * z * series + parts.x * LN_2_LOW);
    let high = leading(parts.x * LN_2_HIGH + 2.0 * s_high + rest);
    return vec2f(high, add_f32(add_f32(sub_f32(parts.x * LN_2_HIGH, high), 2.0 * s_high), rest));
}

fn pow_f32(a: f32, b: f32) -> f32 {
    let is_unit = size_f32(a) == size_f32(1.0);
    if is_zero_f32(b) | (is_unit & (!is_negative_f32(a) | is_infinite_f32(b))) { return 1.0; }
    let is_whole = equal_f32(floor_f32(b), b);
    if !ordered_f32(a, b) | (less_f32(a, 0.0) & is_finite_f32(a) & !is_whole) { return nan_f32(); }
    let grows = (size_f32(a) > size_f32(1.0)) != is_negative_f32(b);
    var size = select(0.0, highest_f32(), grows);
    if is_finite_f32(a) & is_finite_f32(b) & !is_zero_f32(a) {
        let ln = long_log(a);
        let rough = rank_f32(mul_f32(b, ln.x));
        if (rough > rank_f32(-104.5)) & (rough < rank_f32(89.5)) {
            let low = hide_f32(sub_f32(b, leading(b)) * ln.x + b * ln.y);
            size = exp_of_sum(mul_f32(leading(b), ln.x), low);
        }
    }
    let is_odd = is_whole & (size_f32(b) < size_f32(0x1p24)) & ((i32(b) & 1) == 1);
    return select(size, copysign_f32(size, a), is_odd);
}

fn tanh_f32(a: f32) -> f32 {
    // Past 20 the result rounds to 1.
    let parts = exp_in_parts(2.0 * bitcast<f32>(min(size_f32(a), size_f32(20.0))), 0.0);
    let power = power_of_two(i32(parts.x));
    let exp_m1 = add_f32(power * parts.y, sub_f32(power, 1.0));
    let size = select(exp_m1 / (exp_m1 + 2.0), 1.0, size_f32(a) > size_f32(10.0));
    return select(copysign_f32(size, a), a, is_nan_f32(a) | (size_f32(a) < size_f32(1e-4)));
}

fn sech_squared_f32(a: f32) -> f32 {
    let size = bitcast<f32>(min(size_f32(a), size_f32(60.0)));
    let small = exp_f32(mul_f32(size, -2.0));
    return select(hide_f32(4.0 * small / (1.0 + small * (small + 2.0))), a, is_nan_f32(a));
}

fn sigmoid_f32(a: f32) -> f32 {
    let small = exp_f32(neg_f32(abs_f32(a)));
    let result = hide_f32(select(1.0, small, is_negative_f32(a)) / (1.0 + small));
    return select(result, a, is_nan_f32(a));
}

fn erf_f32(a: f32) -> f32 {
    let x = bitcast<f32>(min(size_f32(a), size_f32(4.0)));
    let z = x * x;
    let near = x + x * hide_f32(1.2837917e-1 + z * (-3.7612626e-1 + z * (1.12836e-1
        + z * (-2.6854437e-2 + z * (5.1895203e-3 + z * (-8.020707e-4 + z * 7.888667e-5))))));
    let t = sub_f32(x, 1.0);
    let far = 1.0 - exp_of_sum(-1.8496056 + t * (-2.6389668 + t * (-8.4311825e-1 + t * (-4.150099e-2
        + t * (9.891442e-3 + t * (-1.8265931e-3 + t * 1.8569228e-4))))), 0.0);
    return select(copysign_f32(select(far, near, x < 1.0), a), a, is_nan_f32(a));
}

fn erfc_f32(a: f32) -> f32 {
    let x = bitcast<f32>(min(size_f32(a), size_f32(10.2)));
    let u = div_f32(x, x + 2.0);
    let t = sub_f32(u, 0.5);
    let series = hide_f32(5.539568e-1 + t * (-1.4789692 + t * (1.629685 + t * (-6.345024e-1
        + t * (-4.6552324e-1 + t * (4.155005e-1 + t * (2.744156e-1 + t * (-2.1346493e-1
        + t * -2.0730986e-1))))))));
    let high = leading(x);
    let bell = exp_of_sum(mul_f32(-high, high), mul_f32(sub_f32(high, x), high + x));
    let tail = mul_f32(bell, div_f32(1.0 + u * series, 1.0 + 2.0 * x));
    return select(select(tail, sub_f32(2.0, tail), is_negative_f32(a)), a, is_nan_f32(a));
}

// The 32 bits that start `shift` bits into `high`.
fn funnel(high: u32, low: u32, shift: u32) -> u32 {
    return (high << shift) | ((low >> 1u) >> (31u - shift));
}

// Payne and Hanek's reduction: the size of `a` as quarter turns, and a rest of at most π/4.
fn quarter_turns(a: f32) -> vec2f {
    if size_f32(a) < size_f32(0.785) { return vec2f(0.0, abs_f32(a)); }
    // The bits of 2/π before this one only add whole turns.
    let start = (size_f32(a) >> 23u) - 120u;
    var bits = vec4u(0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u);
    bits = select(bits, vec4u(bits.yzw, 0xf534ddc0u), start >= 32u);
    bits = select(bits, vec4u(bits.yzw, 0xdb629599u), start >= 64u);
    bits = select(bits, vec4u(bits.yzw, 0x3c439041u), start >= 96u);
    bits = select(bits, vec4u(bits.yzw, 0xfe5163abu), start >= 128u);
    let shift = start & 31u;
    let significand = (size_f32(a) & 0x7fffffu) | 0x800000u;
    let carry = wide_product(significand, funnel(bits.z, bits.w, shift)).y;
    let window = vec2u(funnel(bits.y, bits.z, shift), funnel(bits.x, bits.y, shift));
    let turns = wide_step(vec2u(carry, 0u), significand, window);
    let fraction = vec2u(turns.x << 2u, funnel(turns.y, turns.x, 2u));
    // The factor is π/2 over 2⁶⁴.
    let rest = mul_f32(wide_to_f32(fraction), 8.5153039e-20);
    return vec2f(f32((turns.y + 0x20000000u) >> 30u), rest);
}

// The cosine and the sine.
fn cis(a: f32) -> c32 {
    let parts = quarter_turns(a);
    let r = parts.y;
    let z = r * r;
    let sine = r + hide_f32(r * z * (-1.6666655e-1 + z * (8.332165e-3 + z * -1.9515533e-4)));
    let series = 4.1666646e-2 + z * (-1.388735e-3 + z * 2.4436387e-5);
    let cosine = 1.0 + hide_f32(z * (-0.5 + z * series));
    let quadrant = u32(parts.x);
    var point = select(c32(cosine, sine), c32(neg_f32(sine), cosine), (quadrant & 1u) != 0u);
    point = select(point, neg_c32(point), (quadrant & 2u) != 0u);
    point = select(point, conj_c32(point), is_negative_f32(a));
    return select(c32(nan_f32()), point, is_finite_f32(a));
}

fn cos_f32(a: f32) -> f32 { return cis(a).x; }
fn sin_f32(a: f32) -> f32 { return cis(a).y; }

fn exp_c32(a: c32) -> c32 {
    if is_zero_f32(a.y) { return c32(exp_f32(a.x), a.y); }
    if is_infinite_f32(a.x) & !is_finite_f32(a.y) {
        return select(c32(a.x, nan_f32()), c32(), is_negative_f32(a.x));
    }
    // The exponential may overflow where its product does not.
    let is_large = less_f32(88.0, a.x);
    let point = scale_c32(cis(a.y), select(1.0, 1.6516363e38, is_large));
    return scale_c32(point, exp_f32(select(a.x, sub_f32(a.x, 88.0), is_large)));
}

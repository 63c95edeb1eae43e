// Bits: 64-bit integers as pairs, the words of each type, booleans, and random numbers.

alias c32 = vec2<f32>;
alias c64 = vec2<f64>;

// What a workgroup reduces through.
var<workgroup> cells: array<vec4u, 256>;
// The complement of the least value at fault in this thread, or 0.
var<private> fault: u32;

// A "wide" number is 64 bits in a `vec2u`, the low half first.
fn wide_product(a: u32, b: u32) -> vec2u {
    let middle = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
    let other = (a & 0xffffu) * (b >> 16u) + (middle & 0xffffu);
    return vec2u(a * b, (a >> 16u) * (b >> 16u) + (middle >> 16u) + (other >> 16u));
}

fn wide_add(a: vec2u, b: vec2u) -> vec2u {
    let low = a.x + b.x;
    return vec2u(low, a.y + b.y + u32(low < a.x));
}

fn wide_step(at: vec2u, times: u32, stride: vec2u) -> vec2u {
    return wide_add(at, wide_product(times, stride.x) + vec2u(0u, times * stride.y));
}

// Without sign.
fn wide_less(a: vec2u, b: vec2u) -> bool { return (a.y < b.y) | ((a.y == b.y) & (a.x < b.x)); }

fn wide_to_i32(a: vec2u) -> i32 { return bitcast<i32>(a.x); }
fn wide_to_i64(a: vec2u) -> i64 { return bitcast<i64>(join(a)); }
fn wide_to_f64(a: vec2u) -> f64 { return f64(wide_to_i64(a)); }

// The bits that are shifted out stick to the lowest one, so it is rounded once.
fn wide_to_f32(a: vec2u) -> f32 {
    let negative = a.y >= 0x80000000u;
    let size = select(a, wide_add(~a, vec2u(1u, 0u)), negative);
    var result = f32(size.x);
    if size.y != 0u {
        let spare = countLeadingZeros(size.y);
        let top = (size.y << spare) | ((size.x >> 1u) >> (31u - spare));
        result = f32(top | u32((size.x << spare) != 0u)) * power_of_two(32 - i32(spare));
    }
    return select(result, -result, negative);
}

fn join(a: vec2u) -> u64 { return u64(a.x) | (u64(a.y) << 32u); }
fn halves(a: u64) -> vec2u { return vec2u(u32(a), u32(a >> 32u)); }

fn to_words_bool(a: bool) -> vec4u { return vec4u(u32(a), 0u, 0u, 0u); }
fn to_words_i32(a: i32) -> vec4u { return vec4u(bitcast<u32>(a), 0u, 0u, 0u); }
fn to_words_f32(a: f32) -> vec4u { return vec4u(bitcast<u32>(a), 0u, 0u, 0u); }
fn to_words_c32(a: c32) -> vec4u { return vec4u(bitcast<vec2u>(a), 0u, 0u); }
fn to_words_i64(a: i64) -> vec4u { return vec4u(halves(bitcast<u64>(a)), 0u, 0u); }
fn to_words_f64(a: f64) -> vec4u { return vec4u(halves(bitcast<u64>(a)), 0u, 0u); }
fn to_words_c64(a: c64) -> vec4u { return vec4u(to_words_f64(a.x).xy, to_words_f64(a.y).xy); }

fn from_words_bool(a: vec4u) -> bool { return a.x != 0u; }
fn from_words_i32(a: vec4u) -> i32 { return bitcast<i32>(a.x); }
fn from_words_f32(a: vec4u) -> f32 { return bitcast<f32>(a.x); }
fn from_words_c32(a: vec4u) -> c32 { return bitcast<vec2<f32>>(a.xy); }
fn from_words_i64(a: vec4u) -> i64 { return bitcast<i64>(join(a.xy)); }
fn from_words_f64(a: vec4u) -> f64 { return bitcast<f64>(join(a.xy)); }
fn from_words_c64(a: vec4u) -> c64 { return c64(from_words_f64(a), from_words_f64(a.zwxy)); }

fn not_bool(a: bool) -> bool { return !a; }
fn and_bool(a: bool, b: bool) -> bool { return a & b; }
fn or_bool(a: bool, b: bool) -> bool { return a | b; }
fn bitwise_and_bool(a: bool, b: bool) -> bool { return a & b; }
fn bitwise_or_bool(a: bool, b: bool) -> bool { return a | b; }
fn bitwise_xor_bool(a: bool, b: bool) -> bool { return a != b; }
fn equal_bool(a: bool, b: bool) -> bool { return a == b; }

// Philox4x32-10.
fn philox(counter: vec4u, first_key: vec2u) -> vec4u {
    var x = counter;
    var key = first_key;
    for (var n = 0; n < 10; n++) {
        let a = wide_product(0xd2511f53u, x.x);
        let b = wide_product(0xcd9e8d57u, x.z);
        x = vec4u(b.y ^ x.y ^ key.x, b.x, a.y ^ x.w ^ key.y, a.x);
        key += vec2u(0x9e3779b9u, 0xbb67ae85u);
    }
    return x;
}

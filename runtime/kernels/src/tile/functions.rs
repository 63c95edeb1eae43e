//! The arithmetic of each elementwise function and cast, for one lane.
//!
//! A row of the table names a function, its element types `T`, how far to vectorise it (a function
//! of [`map`]) and its formula. A `bool` is a `u8` that is 0 or 1.

use eingraph_ir::{DType, Function};
use num_complex::{Complex, Complex32, Complex64};

use super::call::Kernel;
use super::map::{self, Lanewise};
use super::scalar;
use crate::Level;
use crate::math::{complex, gamma, real};
use crate::simd::Isa;

/// Turns a closure of one to three operands into a kernel.
macro_rules! lanewise {
    ($level:ident $width:ident ($a:ident: $ta:ty) $($rest:tt)*) => {
        lanewise!($level $width ($a: $ta, _b: ()) $($rest)*)
    };
    ($level:ident $width:ident ($a:ident: $ta:ty, $b:ident: $tb:ty) $($rest:tt)*) => {
        lanewise!($level $width ($a: $ta, $b: $tb, _c: ()) $($rest)*)
    };
    (
        $level:ident $width:ident ($a:ident: $ta:ty, $b:ident: $tb:ty, $c:ident: $tc:ty)
        ($out:ty) $formula:block $($hook:ident -> $gives:ty $body:block)?
    ) => {{
        struct Formula;
        impl Lanewise for Formula {
            type A = $ta;
            type B = $tb;
            type C = $tc;
            type Out = $out;

            #[inline(always)]
            fn apply<I: Isa>($a: $ta, $b: $tb, $c: $tc) -> $out $formula

            hook!(($a: $ta, $b: $tb, $c: $tc) $($hook -> $gives $body)?);
        }
        map::$width::<Formula>($level)
    }};
}

/// Overrides one of the optional methods of [`Lanewise`], if a row names one.
macro_rules! hook {
    ($operands:tt) => {};
    (($($operand:ident: $ty:ty),*) $hook:ident -> $gives:ty $body:block) => {
        #[inline(always)]
        fn $hook($($operand: $ty),*) -> $gives {
            let _ = ($($operand),*);
            $body
        }
    };
}

/// Returns the kernel from the calling function if `$dtype` is in the named set of types.
macro_rules! for_types {
    ($dtype:ident floats $kernel:expr) => { for_types!($dtype [F32 f32, F64 f64] $kernel) };
    ($dtype:ident integers $kernel:expr) => { for_types!($dtype [I32 i32, I64 i64] $kernel) };
    ($dtype:ident complexes $kernel:expr) => {
        for_types!($dtype [C32 Complex32, C64 Complex64] $kernel)
    };
    ($dtype:ident bools $kernel:expr) => { for_types!($dtype [Bool u8] $kernel) };
    ($dtype:ident [$($($variant:ident)|+ $ty:ty),*] $kernel:expr) => {$(
        if matches!($dtype, $(DType::$variant)|+) {
            type T = $ty;
            return $kernel;
        }
    )*};
}
pub(super) use for_types;

macro_rules! table {
    ($key:ident $dtype:ident $level:ident; $(
        $name:ident $types:tt $width:ident $operands:tt -> $out:ty $formula:block
        $($hook:ident -> $gives:ty $body:block)?;
    )*) => {$(
        if $key == Key::$name {
            for_types!($dtype $types
                lanewise!($level $width $operands ($out) $formula $($hook -> $gives $body)?)
            );
        }
    )*};
}

/// The type of the parts of a complex `T`.
type Part<T> = <T as num_complex::ComplexFloat>::Real;

/// The kernel of `function` on operands of type `dtype`.
///
/// Functions that planning rewrites in terms of others (`Gt`, `Softplus`, `Re` of a real) have none,
/// and nor do those of floats that chains compute. `libm` is called in double precision.
pub(crate) fn function(function: Function, dtype: DType, level: Level) -> Kernel {
    use Function as Key;
    table! { function dtype level;
        Neg integers narrow (a: T) -> T { a.wrapping_neg() };
        Neg complexes scalar (a: T) -> T { -a };
        Abs integers narrow (a: T) -> T { a.wrapping_abs() };
        Abs complexes scalar (a: T) -> Part<T> { complex::abs(a) };
        Sqrt complexes called (a: T) -> T { complex::widened(complex::sqrt, a) };
        Exp complexes called (a: T) -> T { complex::widened(complex::exp, a) };
        Log complexes called (a: T) -> T { complex::widened(complex::log, a) };
        Sin floats patched (a: T) -> T { scalar::sin::<T, I>(a) } patch -> T { a.sin() };
        Sin complexes called (a: T) -> T { complex::widened(complex::sin, a) };
        Cos floats patched (a: T) -> T { scalar::cos::<T, I>(a) } patch -> T { a.cos() };
        Cos complexes called (a: T) -> T { complex::widened(complex::cos, a) };
        Tanh complexes called (a: T) -> T { complex::widened(complex::tanh, a) };
        Tan floats called (a: T) -> T { libm::tan(a as _) as _ };
        Tan complexes called (a: T) -> T { complex::widened(complex::tan, a) };
        Asin floats called (a: T) -> T { libm::asin(a as _) as _ };
        Asin complexes called (a: T) -> T { complex::widened(complex::asin, a) };
        Acos floats called (a: T) -> T { libm::acos(a as _) as _ };
        Acos complexes called (a: T) -> T { complex::widened(complex::acos, a) };
        Atan floats called (a: T) -> T { libm::atan(a as _) as _ };
        Atan complexes called (a: T) -> T { complex::widened(complex::atan, a) };
        Sinh floats called (a: T) -> T { libm::sinh(a as _) as _ };
        Sinh complexes called (a: T) -> T { complex::widened(complex::sinh, a) };
        Cosh floats called (a: T) -> T { libm::cosh(a as _) as _ };
        Cosh complexes called (a: T) -> T { complex::widened(complex::cosh, a) };
        Asinh floats called (a: T) -> T { libm::asinh(a as _) as _ };
        Asinh complexes called (a: T) -> T { complex::widened(complex::asinh, a) };
        Acosh floats called (a: T) -> T { real::acosh(a as _) as _ };
        Acosh complexes called (a: T) -> T { complex::widened(complex::acosh, a) };
        Atanh floats called (a: T) -> T { libm::atanh(a as _) as _ };
        Atanh complexes called (a: T) -> T { complex::widened(complex::atanh, a) };
        Log2 floats called (a: T) -> T { libm::log2(a as _) as _ };
        Log2 complexes called (a: T) -> T { complex::widened(complex::log2, a) };
        Log10 floats called (a: T) -> T { libm::log10(a as _) as _ };
        Log10 complexes called (a: T) -> T { complex::widened(complex::log10, a) };
        SechSquared complexes called (a: T) -> T { complex::widened(complex::sech_squared, a) };
        Expm1 complexes called (a: T) -> T { complex::widened(complex::expm1, a) };
        Log1p complexes called (a: T) -> T { complex::widened(complex::log1p, a) };
        Round complexes called (a: T) -> T { complex::widened(complex::round, a) };
        Sign complexes called (a: T) -> T { complex::widened(complex::sign, a) };
        Sign integers narrow (a: T) -> T { a.signum() };
        Lgamma floats called (a: T) -> T { libm::lgamma(a as _) as _ };
        Conj complexes scalar (a: T) -> T { a.conj() };
        Re complexes scalar (a: T) -> Part<T> { a.re };
        Im complexes scalar (a: T) -> Part<T> { a.im };
        Not bools narrow (a: T) -> T { a ^ 1 };
        Add integers narrow (a: T, b: T) -> T { a.wrapping_add(b) };
        Add complexes narrow (a: T, b: T) -> T { a + b };
        Sub integers narrow (a: T, b: T) -> T { a.wrapping_sub(b) };
        Sub complexes narrow (a: T, b: T) -> T { a - b };
        Mul integers narrow (a: T, b: T) -> T { a.wrapping_mul(b) };
        Mul complexes narrow (a: T, b: T) -> T { a * b };
        Div integers scalar (a: T, b: T) -> T { if b == 0 { 0 } else { a.wrapping_div(b) } }
            faults -> bool { b == 0 };
        Div complexes called (a: T, b: T) -> T { complex::widened_pair(complex::div, a, b) };
        Rem floats scalar (a: T, b: T) -> T { a % b };
        Rem integers scalar (a: T, b: T) -> T { if b == 0 { 0 } else { a.wrapping_rem(b) } }
            faults -> bool { b == 0 };
        FloorDivide floats called (a: T, b: T) -> T { real::floor_divide(a as _, b as _) as _ };
        FloorDivide integers scalar (a: T, b: T) -> T { scalar::floored(a as _, b as _).0 as _ }
            faults -> bool { b == 0 };
        Remainder floats called (a: T, b: T) -> T { real::remainder(a as _, b as _) as _ };
        Remainder integers scalar (a: T, b: T) -> T { scalar::floored(a as _, b as _).1 as _ }
            faults -> bool { b == 0 };
        Pow floats scalar (a: T, b: T) -> T { a.powf(b) };
        Pow integers scalar (a: T, b: T) -> T { scalar::wrapping_pow(a as _, b as _) as _ }
            faults -> bool { b < 0 };
        Pow complexes called (a: T, b: T) -> T { complex::widened_pair(complex::pow, a, b) };
        Maximum integers narrow (a: T, b: T) -> T { a.max(b) };
        Minimum integers narrow (a: T, b: T) -> T { a.min(b) };
        Atan2 floats called (a: T, b: T) -> T { libm::atan2(a as _, b as _) as _ };
        Hypot floats called (a: T, b: T) -> T { libm::hypot(a as _, b as _) as _ };
        CopySign floats narrow (a: T, b: T) -> T { a.copysign(b) };
        NextAfter floats called (a: T, b: T) -> T { libm::Libm::<T>::nextafter(a, b) };
        Polygamma floats called (a: T, b: T) -> T { gamma::polygamma(a as _, b as _) as _ };
        BitwiseAnd integers narrow (a: T, b: T) -> T { a & b };
        BitwiseOr integers narrow (a: T, b: T) -> T { a | b };
        BitwiseXor integers narrow (a: T, b: T) -> T { a ^ b };
        LeftShift integers scalar (a: T, b: T) -> T { a.unbounded_shl(scalar::shift(b as _)) };
        RightShift integers scalar (a: T, b: T) -> T { a.unbounded_shr(scalar::shift(b as _)) };
        Complex floats scalar (a: T, b: T) -> Complex<T> { Complex::new(a, b) };
        And bools narrow (a: T, b: T) -> T { a & b };
        Or bools narrow (a: T, b: T) -> T { a | b };
        Eq floats wide (a: T, b: T) -> u8 { (a == b).into() };
        Eq [I32 i32, I64 i64, Bool u8] narrow (a: T, b: T) -> u8 { (a == b).into() };
        Eq complexes scalar (a: T, b: T) -> u8 { (a == b).into() };
        Lt floats wide (a: T, b: T) -> u8 { (a < b).into() };
        Lt integers wide (a: T, b: T) -> u8 { (a < b).into() };
        Le floats wide (a: T, b: T) -> u8 { (a <= b).into() };
        Le integers wide (a: T, b: T) -> u8 { (a <= b).into() };
        Select [F32 | I32 u32, F64 | I64 u64] narrow (a: u8, b: T, c: T) -> T { pick(a, b, c) };
        Select bools narrow (a: u8, b: T, c: T) -> T { pick(a, b, c) };
        Select complexes scalar (a: u8, b: T, c: T) -> T { pick(a, b, c) };
    }
    unreachable!("no kernel for {function:?} of {dtype}")
}

/// The kernel that converts between two different real types, or from `bool` to a real type.
///
/// Planning composes the other casts from these, `Eq` and `Complex`.
pub(crate) fn cast(from: DType, to: DType, level: Level) -> Kernel {
    use DType as Key;
    table! { to from level;
        F32 [F64 f64, I32 i32, Bool u8] narrow (a: T) -> f32 { a as _ };
        F32 [I64 i64] scalar (a: T) -> f32 { a as _ };
        F64 [F32 f32, I32 i32, Bool u8] narrow (a: T) -> f64 { a as _ };
        F64 [I64 i64] scalar (a: T) -> f64 { a as _ };
        I32 floats scalar (a: T) -> i32 { a as _ };
        I32 [I64 i64, Bool u8] narrow (a: T) -> i32 { a as _ };
        I64 floats scalar (a: T) -> i64 { a as _ };
        I64 [I32 i32, Bool u8] narrow (a: T) -> i64 { a as _ };
    }
    unreachable!("no kernel for a cast from {from} to {to}")
}

#[inline(always)]
fn pick<T>(condition: u8, then: T, otherwise: T) -> T {
    std::hint::select_unpredictable(condition != 0, then, otherwise)
}

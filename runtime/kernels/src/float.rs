//! The constants and bit manipulation that differ between `f32` and `f64`.
//!
//! Each polynomial is a near-minimax fit of the stated function (Lawson's reweighted least squares
//! at Chebyshev nodes, in 70 digits), weighted by its share of the final result. The constant term
//! comes first.

use std::ops::{Add, Div, Mul, Neg, Sub};

pub(crate) trait Float:
    Copy
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + 'static
{
    const MIN_POSITIVE: Self;
    /// The bias of the exponent field.
    const BIAS: Self;
    /// Adding this rounds a small number to an integer, and leaves it in the lowest bits.
    const ROUNDER: Self;
    /// The whole numbers from 0, one for each lane of the widest vector.
    const COUNTING: &[Self; 16];
    /// The bits of the fraction field.
    const FRACTION: Self;
    const ROOT_HALF: Self;
    /// What the bits of 1 exceed those of √½ by.
    const ROOT_HALF_TO_ONE: Self;
    /// ln 2 as a sum, whose first part is short enough to multiply any exponent exactly.
    const LN_2: [Self; 2];
    /// Outside this range `exp` is 0 or infinite.
    const EXP_RANGE: [Self; 2];
    /// `(exp(r) - 1 - r) / r²` for `|r| ≤ ln 2 / 2`.
    const EXP: &[Self];
    /// `(2 atanh(s) / s - 2) / s²` in `s²`, for `|s| ≤ 3 - 2√2`.
    const LOG: &[Self];
    /// `erf(x) / x - 1` in `x²`, for `x ≤ 1`.
    const ERF_NEAR: &[Self];
    /// `ln erfc(x)` in `x - 1`, from 1 to `ERF_LIMIT`.
    const ERF_FAR: &[Self];
    /// Where `erf` rounds to 1.
    const ERF_LIMIT: Self;
    /// `((1 + 2x) exp(x²) erfc(x) - 1) / u` in `u - ½`, where `u = x / (x + ERFC_MIDDLE)`, from 0 to
    /// where `erfc` underflows. This one interpolates at Chebyshev nodes.
    const ERFC: &[Self];
    const ERFC_MIDDLE: Self;
    /// Where `exp(-x²)` is 0.
    const ERFC_LIMIT: Self;
    /// `(sin(r) / r - 1) / r²` in `r²`, for `|r| ≤ π/4`.
    const SIN: &[Self];
    /// `(cos(r) - 1 + r²/2) / r⁴` in `r²`, for `|r| ≤ π/4`.
    const COS: &[Self];

    fn of(value: f64) -> Self;
    fn widen(self) -> f64;
    fn abs(self) -> Self;
    fn copysign(self, sign: Self) -> Self;
    fn is_nan(self) -> bool;
    fn has_bit(self, position: u32) -> bool;
    fn fused(self, factor: Self, addend: Self) -> Self;
}

macro_rules! methods {
    ($float:ident) => {
        const MIN_POSITIVE: Self = $float::MIN_POSITIVE;
        const BIAS: Self = (Self::MAX_EXP - 1) as Self;
        const ROUNDER: Self = 1.5 / Self::EPSILON;
        const COUNTING: &[Self; 16] = &[
            0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.,
        ];
        const FRACTION: Self = Self::from_bits($float::MIN_POSITIVE.to_bits() - 1);
        const ROOT_HALF: Self = std::$float::consts::FRAC_1_SQRT_2;
        const ROOT_HALF_TO_ONE: Self =
            Self::from_bits($float::to_bits(1.0) - Self::ROOT_HALF.to_bits());

        #[inline(always)]
        fn of(value: f64) -> Self {
            value as _
        }

        #[inline(always)]
        fn widen(self) -> f64 {
            self as _
        }

        #[inline(always)]
        fn abs(self) -> Self {
            self.abs()
        }

        #[inline(always)]
        fn copysign(self, sign: Self) -> Self {
            self.copysign(sign)
        }

        #[inline(always)]
        fn is_nan(self) -> bool {
            self.is_nan()
        }

        #[inline(always)]
        fn has_bit(self, position: u32) -> bool {
            self.to_bits() & (1 << position) != 0
        }

        #[inline(always)]
        fn fused(self, factor: Self, addend: Self) -> Self {
            self.mul_add(factor, addend)
        }
    };
}

impl Float for f32 {
    const LN_2: [Self; 2] = [2839.0 / 4096.0, 3.1946183e-5];
    const EXP_RANGE: [Self; 2] = [-104.0, 89.0];
    const EXP: &[Self] = &[
        4.9999997e-1,
        1.6666543e-1,
        4.1667204e-2,
        8.366555e-3,
        1.3882171e-3,
    ];
    const LOG: &[Self] = &[6.6666776e-1, 3.9977518e-1, 2.9872286e-1];
    const ERF_NEAR: &[Self] = &[
        1.2837917e-1,
        -3.7612626e-1,
        1.12836e-1,
        -2.6854437e-2,
        5.1895203e-3,
        -8.020707e-4,
        7.888667e-5,
    ];
    const ERF_FAR: &[Self] = &[
        -1.8496056,
        -2.6389668,
        -8.4311825e-1,
        -4.150099e-2,
        9.891442e-3,
        -1.8265931e-3,
        1.8569228e-4,
    ];
    const ERF_LIMIT: Self = 4.0;
    const ERFC: &[Self] = &[
        5.539568e-1,
        -1.4789692,
        1.629685,
        -6.345024e-1,
        -4.6552324e-1,
        4.155005e-1,
        2.744156e-1,
        -2.1346493e-1,
        -2.0730986e-1,
    ];
    const ERFC_MIDDLE: Self = 2.0;
    const ERFC_LIMIT: Self = 10.5;
    const SIN: &[Self] = &[-1.6666655e-1, 8.332165e-3, -1.9515533e-4];
    const COS: &[Self] = &[4.1666646e-2, -1.388735e-3, 2.4436387e-5];

    methods!(f32);
}

impl Float for f64 {
    const LN_2: [Self; 2] = [6.931471805582987e-1, 1.6465949582897082e-12];
    const EXP_RANGE: [Self; 2] = [-746.0, 710.0];
    const EXP: &[Self] = &[
        5e-1,
        1.6666666666666677e-1,
        4.1666666666666505e-2,
        8.33333333332165e-3,
        1.3888888888962966e-3,
        1.98412698860765e-4,
        2.480158717150862e-5,
        2.755724425882961e-6,
        2.755740340770753e-7,
        2.5109020584652954e-8,
        2.0875127298020142e-9,
    ];
    const LOG: &[Self] = &[
        6.666666666666735e-1,
        3.999999999941334e-1,
        2.8571428742657584e-1,
        2.2222198547210048e-1,
        1.8183565619371794e-1,
        1.5314018398727205e-1,
        1.4796265440348164e-1,
    ];
    const ERF_NEAR: &[Self] = &[
        1.2837916709551256e-1,
        -3.761263890318355e-1,
        1.1283791670945244e-1,
        -2.6866170643274775e-2,
        5.223977607412195e-3,
        -8.548325989181603e-4,
        1.2055295305785855e-4,
        -1.4924744393132575e-5,
        1.6447514484078552e-6,
        -1.620915243851692e-7,
        1.3722878655681988e-8,
        -7.801013412064993e-10,
    ];
    const ERF_FAR: &[Self] = &[
        -1.8496055099332485,
        -2.638967514234721,
        -8.431072563623865e-1,
        -4.156109796297136e-2,
        1.0033824515443795e-2,
        -1.9778970272893433e-3,
        2.3729944560887603e-4,
        2.634306737800497e-5,
        -2.728933618499395e-5,
        9.796973787643168e-6,
        -2.2591049202513415e-6,
        2.9904731975976344e-7,
        7.0979481649249175e-9,
        -1.361937306995645e-8,
        3.1578088361296865e-9,
        -3.580043390231633e-10,
        1.717109181132293e-11,
    ];
    const ERF_LIMIT: Self = 6.0;
    const ERFC: &[Self] = &[
        4.65990237251105e-1,
        -1.4904649418644598,
        3.1039671005499407,
        -5.118381333024721,
        7.003512552873952,
        -8.008123665884115,
        7.525960508960115,
        -5.537037037040889,
        2.7808341880234115,
        -4.0893128320792543e-1,
        -7.34056003456779e-1,
        6.519611554017986e-1,
        -7.004420312154945e-2,
        -2.597437630241093e-1,
        1.518581270453057e-1,
        7.123055845023742e-2,
        -1.0398498195192274e-1,
        -1.2812923902819207e-2,
        6.124594832355703e-2,
        6.052029923038726e-3,
        -2.9063921970526846e-2,
        -1.164849419471909e-2,
    ];
    const ERFC_MIDDLE: Self = 4.0;
    const ERFC_LIMIT: Self = 27.5;
    const SIN: &[Self] = &[
        -1.666666666666663e-1,
        8.333333333322123e-3,
        -1.9841269829568828e-4,
        2.7557313606507754e-6,
        -2.505074435743061e-8,
        1.5895976606709409e-10,
    ];
    const COS: &[Self] = &[
        4.1666666666666595e-2,
        -1.3888888888873715e-3,
        2.4801587289219543e-5,
        -2.7557314274265e-7,
        2.087571236976454e-9,
        -1.1359068613771558e-11,
    ];

    methods!(f64);
}

//! Elementary functions of `f32`, without branches or tables, so that a loop over them vectorises.
//!
//! Each states its largest error in units in the last place (ULP); the tests below hold it to that. Coefficients that
//! are not a Taylor series are minimax fits of the relative error, highest degree first.

use std::f32::consts::{LOG2_E, SQRT_2};

use crate::Float;
use crate::simd::Isa;

/// Adding this leaves the nearest integer in the low bits of the mantissa.
const ROUNDER: f32 = 12_582_912.0;
/// ln 2 in two parts. The first is short, so that its product with an exponent is exact.
const LN_2: (f32, f32) = (355.0 / 512.0, -2.121_944_4e-4);
/// The largest argument of [`sin_reduced`] and [`cos_reduced`].
pub const TRIG_LIMIT: f64 = 1e5;

#[inline(always)]
fn polynomial<S: Isa, T: Float, const N: usize>(x: T, coefficients: [T; N]) -> T {
    let mut sum = coefficients[0];
    for &coefficient in &coefficients[1..] {
        sum = sum.fma::<S>(x, coefficient);
    }
    sum
}

/// Splits eˣ into 2ⁿ(1 + q), and returns `(n, q)`.
#[inline(always)]
fn exp_parts<S: Isa>(x: f32) -> (i32, f32) {
    let rounded = x.fma::<S>(LOG2_E, ROUNDER);
    let n = rounded - ROUNDER;
    let r = n.fma::<S>(-LN_2.1, n.fma::<S>(-LN_2.0, x));
    let tail = polynomial::<S, _, _>(r, [0.001_388_251_4, 0.008_366_558, 0.041_667_2, 0.166_665_43, 0.499_999_97]);
    (rounded.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32, tail.fma::<S>(r * r, r))
}

#[inline(always)]
fn power_of_two(n: i32) -> f32 {
    f32::from_bits((n.wrapping_add(127) as u32) << 23)
}

/// eˣ, within 2 ULP.
#[inline(always)]
pub fn exp<S: Isa>(x: f32) -> f32 {
    let (n, q) = exp_parts::<S>(x.clamp(-104.0, 89.0));
    // Two factors, since 2ⁿ itself may be out of range.
    let first = power_of_two(n >> 1);
    q.fma::<S>(first, first) * power_of_two(n.wrapping_sub(n >> 1))
}

/// eˣ for x ≤ 0, within 2 ULP, and zero below -87.
#[inline(always)]
pub fn exp_nonpositive<S: Isa>(x: f32) -> f32 {
    // 2⁻¹²⁷ has the bits of zero, so no subnormal, which some processors are slow to make, arises.
    let (n, q) = exp_parts::<S>(if x < -87.0 { -88.0 } else { x });
    let scale = power_of_two(n);
    q.fma::<S>(scale, scale)
}

/// eˣ − 1, within 3 ULP.
#[inline(always)]
pub fn expm1<S: Isa>(x: f32) -> f32 {
    let (n, q) = exp_parts::<S>(x.clamp(-20.0, 89.0));
    let half = power_of_two(n.wrapping_sub(1));
    (if n == 0 { q } else { 2.0 * q.fma::<S>(half, half - 0.5) }).copysign(x)
}

/// The natural logarithm, within 2 ULP.
#[inline(always)]
pub fn log<S: Isa>(x: f32) -> f32 {
    const HALF_ROOT_2: u32 = 0x3f35_04f3;
    let subnormal = x < f32::MIN_POSITIVE;
    let bits = (if subnormal { x * 8_388_608.0 } else { x }).to_bits().wrapping_sub(HALF_ROOT_2);
    let n = (bits as i32 >> 23) as f32 - if subnormal { 23.0 } else { 0.0 };
    // x = 2ⁿ(1 + f), and ln(1 + f) = 2 atanh(s).
    let f = f32::from_bits((bits & 0x007f_ffff) + HALF_ROOT_2) - 1.0;
    let s = f / (2.0 + f);
    let series = s * s * polynomial::<S, _, _>(s * s, [2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0]);
    let result = n.fma::<S>(LN_2.0, f + s.fma::<S>(series - f, n * LN_2.1));
    let edge = if x == 0.0 { f32::NEG_INFINITY } else { x };
    let edge = if x < 0.0 { f32::NAN } else { edge };
    if (x > 0.0) & (x < f32::INFINITY) { result } else { edge }
}

/// ln(1 + x), within 2 ULP.
#[inline(always)]
pub fn log1p<S: Isa>(x: f32) -> f32 {
    let sum = 1.0 + x;
    let lost = (x - (sum - 1.0)) / sum;
    (log::<S>(sum) + if lost.is_nan() { 0.0 } else { lost }).copysign(x)
}

/// The hyperbolic tangent, within 3 ULP.
#[inline(always)]
pub fn tanh<S: Isa>(x: f32) -> f32 {
    let (n, q) = exp_parts::<S>(2.0 * if x.abs() > 10.0 { 10.0 } else { x.abs() });
    let scale = power_of_two(n);
    let grown = q.fma::<S>(scale, scale - 1.0);
    (grown / (grown + 2.0)).copysign(x)
}

/// The distribution function of the standard normal, within 8 + x²/2 ULP: rounding x² costs the second term.
#[inline(always)]
pub fn normal_cdf<S: Isa>(x: f32) -> f32 {
    // Φ(−|x|) exp(x²/2) / t is smooth in t, so the lower tail keeps its relative accuracy.
    const RATIO: [f32; 9] = [
        -0.007_936_303_5,
        0.072_669_41,
        -0.210_088_77,
        0.221_682_68,
        -0.057_909_124,
        0.126_838_64,
        0.104_549_27,
        0.125_567_62,
        0.124_626_64,
    ];
    let t = 1.0 / x.abs().fma::<S>(0.3125, 1.0);
    let tail = t * polynomial::<S, _, _>(t, RATIO) * exp_nonpositive::<S>(-0.5 * x * x);
    if x < 0.0 { tail } else { 1.0 - tail }
}

/// The error function, within 3 ULP.
#[inline(always)]
pub fn erf<S: Isa>(x: f32) -> f32 {
    const NEAR_ZERO: [f32; 7] =
        [7.853_861e-5, -0.000_801_019_37, 0.005_188_327_7, -0.026_853_813, 0.112_835_854, -0.376_126_26, 0.128_379_17];
    let near = polynomial::<S, _, _>(x * x, NEAR_ZERO).fma::<S>(x, x);
    let far = normal_cdf::<S>(-SQRT_2 * x.abs()).fma::<S>(-2.0, 1.0).copysign(x);
    if x.abs() < 1.0 { near } else { far }
}

/// sin(x + `turns` · π), reduced and summed in `f64`.
#[inline(always)]
fn sine<S: Isa>(x: f32, turns: f64) -> f32 {
    const ROUNDER: f64 = 6_755_399_441_055_744.0;
    // π in two parts. The first has 33 bits, so that its product with a count of half turns is exact.
    const PI: (f64, f64) = (3.141_592_653_468_251_2, 1.215_420_101_301_238_4e-10);
    const TAYLOR: [f64; 7] =
        [1.0 / 6_227_020_800.0, -1.0 / 39_916_800.0, 1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0];
    let x = f64::from(x);
    let rounded = x.fma::<S>(std::f64::consts::FRAC_1_PI, turns) + ROUNDER;
    let n = rounded - ROUNDER - turns;
    let r = (x - n * PI.0) - n * PI.1;
    f64::from_bits((r * polynomial::<S, _, _>(r * r, TAYLOR)).to_bits() ^ (rounded.to_bits() << 63)) as f32
}

/// The sine for |x| ≤ [`TRIG_LIMIT`], within 1 ULP.
#[inline(always)]
pub fn sin_reduced<S: Isa>(x: f32) -> f32 {
    sine::<S>(x, 0.0)
}

/// The cosine for |x| ≤ [`TRIG_LIMIT`], within 1 ULP.
#[inline(always)]
pub fn cos_reduced<S: Isa>(x: f32) -> f32 {
    sine::<S>(x, 0.5)
}

#[cfg(test)]
mod tests {
    use std::ops::RangeInclusive;

    use super::*;
    use crate::simd::vectorized;

    fn check(ours: fn(f32) -> f32, exact: fn(f64) -> f64, domain: RangeInclusive<f32>, bound: fn(f64) -> f64) {
        let edges = [0.0, -0.0, 1.0, -1.0, f32::MAX, f32::MIN, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
        let spread = (0..=u32::MAX).step_by(1021).map(f32::from_bits);
        for x in spread.chain(edges).filter(|x| domain.contains(x) || x.is_nan()) {
            let (got, want) = (ours(x), exact(x.into()));
            let rounded = want as f32;
            if !rounded.is_finite() {
                assert!(got == rounded || (got.is_nan() && want.is_nan()), "at {x:e}: {got:e}, not {want:e}");
                continue;
            }
            let ulp = f64::from(rounded.abs().next_up() - rounded.abs());
            let error = (f64::from(got) - want).abs() / ulp;
            assert!(error <= bound(x.into()), "at {x:e}: {got:e} is {error:.1} ULP from {want:e}");
        }
    }

    macro_rules! accuracy {
        ($($name:ident on $domain:expr, within $bound:expr;)*) => {$(
            #[test]
            fn $name() {
                #[inline(always)]
                fn ours<S: Isa>(_: S, x: f32) -> f32 {
                    super::$name::<S>(x)
                }
                check(|x| vectorized!(|isa| ours(isa, x)), Float::$name::<fearless_simd::Fallback>, $domain, $bound);
            }
        )*};
    }

    const EVERYWHERE: RangeInclusive<f32> = f32::NEG_INFINITY..=f32::INFINITY;
    const REDUCED: RangeInclusive<f32> = -TRIG_LIMIT as f32..=TRIG_LIMIT as f32;

    accuracy! {
        exp on EVERYWHERE, within |_| 2.0;
        exp_nonpositive on -87.0..=0.0, within |_| 2.0;
        expm1 on EVERYWHERE, within |_| 3.0;
        log on EVERYWHERE, within |_| 2.0;
        log1p on EVERYWHERE, within |_| 2.0;
        tanh on EVERYWHERE, within |_| 3.0;
        erf on EVERYWHERE, within |_| 3.0;
        normal_cdf on -12.9..=f32::INFINITY, within |x| 8.0 + x.min(0.0).powi(2) / 2.0;
        sin_reduced on REDUCED, within |_| 1.0;
        cos_reduced on REDUCED, within |_| 1.0;
    }

    #[test]
    fn far_tails_are_exactly_zero() {
        for x in [-88.0, -1e30, f32::NEG_INFINITY] {
            assert_eq!(super::exp_nonpositive::<fearless_simd::Fallback>(x), 0.0);
            assert_eq!(super::normal_cdf::<fearless_simd::Fallback>(x), 0.0);
        }
    }
}

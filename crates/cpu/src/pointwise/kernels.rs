//! The element-wise kernels, each a scalar expression per family of dtypes.
//!
//! In an expression `T` is the element type and `S` the instruction set. Keep it free of calls and of branches that
//! cannot become a select, and the compiler vectorises the loop around it. Booleans are the `u8` values 0 and 1.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use rushlight_base::DType;

use super::{Kernel, Rows};
use crate::math::TRIG_LIMIT;
use crate::simd::{Isa, vectorized};
use crate::{Float, Number};

/// # Safety
/// As for [`super::Loop`], with `N` inputs of type `T` and an output of type `O`.
#[inline(always)]
unsafe fn each<T: Number, O: Number, const N: usize>(rows: &Rows, function: impl Fn([T; N]) -> O) {
    let Rows { rows, columns, first, steps } = *rows;
    for row in 0..rows as isize {
        let output = first[0].cast::<O>().wrapping_offset(row * steps[0]);
        let mut inputs = [std::ptr::null::<T>(); N];
        for (index, input) in inputs.iter_mut().enumerate() {
            *input = first[index + 1].cast::<T>().wrapping_offset(row * steps[index + 1]);
        }
        for column in 0..columns {
            let mut values = [T::ZERO; N];
            // SAFETY: the caller vouches for `columns` elements in each row of each array.
            unsafe {
                for (value, input) in values.iter_mut().zip(&inputs) {
                    *value = *input.add(column);
                }
                output.add(column).write(function(values));
            }
        }
    }
}

/// Declares kernels as `NAME(operands) [-> bool] [cost N] { family => expression, ... }`.
///
/// `expression; unless test => exact` is for a fast expression with a limited domain: where `test` holds, which must
/// be rare, `exact` is used.
macro_rules! kernels {
    ($(
        $(#[$doc:meta])*
        $name:ident $operands:tt $(-> $predicate:ident)? $(cost $cost:literal)? { $($rules:tt)* }
    )*) => {$(
        $(#[$doc])*
        pub static $name: Kernel = Kernel {
            arity: kernels!(@arity $operands),
            cost: 1 $(* $cost)?,
            is_predicate: kernels!(@is_predicate $($predicate)?),
            select: |dtype| {
                kernels!(@rules dtype $operands [$($predicate)?] $($rules)*);
                None
            },
        };
    )*};
    (@arity ($($operand:ident),*)) => { [$(stringify!($operand)),*].len() };
    (@is_predicate) => { false };
    (@is_predicate bool) => { true };
    (@rules $dtype:ident $operands:tt $kind:tt
        $($family:ident => $body:expr $(; unless $test:expr => $exact:expr)?),* $(,)?
    ) => {
        $(kernels!(@family $family $dtype [$operands $kind $body $(, $test, $exact)?]);)*
    };
    (@family bools $dtype:ident $rule:tt) => { kernels!(@loop $dtype [Bool u8] Number $rule) };
    (@family ints $dtype:ident $rule:tt) => { kernels!(@loop $dtype [U8 u8 I64 i64] Number $rule) };
    (@family bits $dtype:ident $rule:tt) => { kernels!(@loop $dtype [Bool u8 U8 u8 I64 i64] Number $rule) };
    (@family floats $dtype:ident $rule:tt) => { kernels!(@loop $dtype [F32 f32 F64 f64] Float $rule) };
    (@family numbers $dtype:ident $rule:tt) => { kernels!(@loop $dtype [U8 u8 I64 i64 F32 f32 F64 f64] Number $rule) };
    (@family all $dtype:ident $rule:tt) => {
        kernels!(@loop $dtype [Bool u8 U8 u8 I64 i64 F32 f32 F64 f64] Number $rule)
    };
    (@loop $dtype:ident [$($variant:ident $type:ident)*] $bound:ident
        [($($operand:ident),*) $kind:tt $body:expr $(, $test:expr, $exact:expr)?]
    ) => {{
        #[inline(always)]
        unsafe fn generic<S: Isa, T: $bound>(_: S, rows: &Rows) {
            // SAFETY: the caller keeps the contract of `Loop`, and `select` gave it this loop for the dtype of `T`.
            unsafe { each(rows, #[inline(always)] |[$($operand),*]: [T; _]| kernels!(@result $kind $body)) };
            kernels!(@repair rows ($($operand),*) $($test, $exact)?);
        }
        unsafe fn entry<T: $bound>(rows: &Rows) {
            // SAFETY: the contract is the same.
            unsafe { vectorized!(|isa| generic::<_, T>(isa, rows)) }
        }
        match $dtype {
            $(DType::$variant => return Some(entry::<$type>),)*
            _ => {}
        }
    }};
    (@result [] $body:expr) => { $body };
    (@result [bool] $body:expr) => { u8::from($body) };
    (@repair $rows:ident $operands:tt) => {};
    (@repair $rows:ident ($x:ident) $test:expr, $exact:expr) => {
        for row in 0..$rows.rows as isize {
            let start = |array: usize| $rows.first[array].cast::<T>().wrapping_offset(row * $rows.steps[array]);
            // SAFETY: these are the rows that the loop has just read and written, and they do not overlap.
            let (output, input) = unsafe {
                (std::slice::from_raw_parts_mut(start(0), $rows.columns), std::slice::from_raw_parts(start(1), $rows.columns))
            };
            if input.iter().fold(false, |any, &$x| any | $test) {
                output.iter_mut().zip(input).filter(|&(_, &$x)| $test).for_each(|(output, &$x)| *output = $exact);
            }
        }
    };
}

#[inline(always)]
fn pick<T>(condition: bool, yes: T, no: T) -> T {
    if condition { yes } else { no }
}

#[inline(always)]
fn int<T: Number>(value: T) -> i64 {
    value.cast()
}

#[inline(always)]
fn sigmoid<S: Isa, T: Float>(x: T) -> T {
    let small = (-x.abs()).exp_nonpositive::<S>();
    pick(x < T::ZERO, small, T::ONE) / (T::ONE + small)
}

const ROOT_2_OVER_PI: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
/// The cubic coefficient in the tanh form of GELU.
pub const GELU_CUBIC: f64 = 0.044715;

/// (1 + tanh u) / 2, which is the sigmoid of 2u, in the tanh form of GELU.
#[inline(always)]
fn gelu_gate<S: Isa, T: Float>(x: T) -> T {
    sigmoid::<S, T>(x * (x * x).fma::<S>(T::of(2.0 * ROOT_2_OVER_PI * GELU_CUBIC), T::of(2.0 * ROOT_2_OVER_PI)))
}

/// The remainder with the sign of the divisor. A divisor of zero, which the operator refuses, gives zero.
#[inline(always)]
fn int_remainder(a: i64, b: i64) -> i64 {
    let rest = a.checked_rem(b).unwrap_or(0);
    pick(rest != 0 && (rest < 0) != (b < 0), rest.wrapping_add(b), rest)
}

#[inline(always)]
fn int_quotient(a: i64, b: i64, floor: bool) -> i64 {
    if b == 0 { 0 } else { a.wrapping_div(b) - i64::from(floor && a.wrapping_rem(b) != 0 && (a < 0) != (b < 0)) }
}

#[inline(always)]
fn float_remainder(a: f64, b: f64) -> f64 {
    let rest = a % b;
    pick(rest != 0.0 && (rest < 0.0) != (b < 0.0), rest + b, rest)
}

/// The floor of the exact quotient, which the floor of the rounded one may exceed.
#[inline(always)]
fn float_floor_divide(a: f64, b: f64) -> f64 {
    let rest = a % b;
    let quotient = ((a - rest) / b).round() - pick(rest != 0.0 && (rest < 0.0) != (b < 0.0), 1.0, 0.0);
    pick(b == 0.0, a / b, pick(quotient == 0.0, quotient.copysign(a / b), quotient))
}

#[inline(always)]
fn int_pow(mut base: i64, exponent: i64) -> i64 {
    if exponent < 0 {
        return pick(base.unsigned_abs() == 1, pick(exponent % 2 == 0, 1, base), 0);
    }
    let mut result = 1i64;
    for bit in 0..i64::BITS - exponent.leading_zeros() {
        result = result.wrapping_mul(pick(exponent >> bit & 1 == 1, base, 1));
        base = base.wrapping_mul(base);
    }
    result
}

kernels! {
    /// a + b.
    ADD(a, b) { bools => a.greatest(b), numbers => a.plus(b) }
    /// a + b · alpha.
    ADD_SCALED(a, b, alpha) { bools => a.greatest(b.least(alpha)), numbers => a.plus(b.times(alpha)) }
    /// a − b.
    SUB(a, b) { numbers => a.minus(b) }
    /// a − b · alpha.
    SUB_SCALED(a, b, alpha) { numbers => a.minus(b.times(alpha)) }
    /// a · b.
    MUL(a, b) { all => a.times(b) }
    /// a / b.
    DIV(a, b) cost 2 { floats => a / b }
    /// a / b, rounded towards zero.
    DIV_TRUNC(a, b) cost 8 { ints => T::of_int(int_quotient(int(a), int(b), false)), floats => (a / b).trunc() }
    /// a / b, rounded down.
    DIV_FLOOR(a, b) cost 32 {
        ints => T::of_int(int_quotient(int(a), int(b), true)),
        floats => T::of(float_floor_divide(a.to_f64(), b.to_f64())),
    }
    /// a modulo b, with the sign of b.
    REMAINDER(a, b) cost 32 {
        ints => T::of_int(int_remainder(int(a), int(b))),
        floats => T::of(float_remainder(a.to_f64(), b.to_f64())),
    }
    /// a to the power b.
    POW(a, b) cost 64 { ints => T::of_int(int_pow(int(a), int(b))), floats => T::of(a.to_f64().powf(b.to_f64())) }
    /// The larger, or a NaN.
    MAXIMUM(a, b) { all => a.greatest(b) }
    /// The smaller, or a NaN.
    MINIMUM(a, b) { all => a.least(b) }
    /// x limited to a range.
    CLAMP(x, low, high) { numbers => x.greatest(low).least(high) }
    /// a where the condition is not zero, else b.
    WHERE(condition, a, b) { all => pick(condition != T::ZERO, a, b) }
    /// The point at `weight` of the way from a to b, exact at both ends.
    LERP(a, b, weight) { floats => pick(weight < T::of(0.5), a + weight * (b - a), b - (b - a) * (T::ONE - weight)) }

    /// a = b.
    EQ(a, b) -> bool { all => a == b }
    /// a ≠ b.
    NE(a, b) -> bool { all => a != b }
    /// a < b.
    LT(a, b) -> bool { all => a < b }
    /// a ≤ b.
    LE(a, b) -> bool { all => a <= b }
    /// a > b.
    GT(a, b) -> bool { all => a > b }
    /// a ≥ b.
    GE(a, b) -> bool { all => a >= b }
    /// Whether x is a NaN.
    IS_NAN(x) -> bool { all => x.is_nan() }
    /// Whether x is an infinity.
    IS_INF(x) -> bool { all => x.to_f64().is_infinite() }
    /// Whether x is neither.
    IS_FINITE(x) -> bool { all => x.to_f64().is_finite() }
    /// The bits set in both.
    AND(a, b) { bits => T::of_int(int(a) & int(b)) }
    /// The bits set in either.
    OR(a, b) { bits => T::of_int(int(a) | int(b)) }
    /// The bits set in one.
    XOR(a, b) { bits => T::of_int(int(a) ^ int(b)) }
    /// The bits not set.
    NOT(x) { bools => pick(x == T::ZERO, T::ONE, T::ZERO), ints => T::of_int(!int(x)) }

    /// −x.
    NEG(x) { ints => T::ZERO.minus(x), floats => -x }
    /// |x|.
    ABS(x) { ints => pick(x < T::ZERO, T::ZERO.minus(x), x), floats => x.abs() }
    /// −1, 0 or 1; 0 for a NaN.
    SIGN(x) { all => pick(x > T::ZERO, T::ONE, pick(x < T::ZERO, T::ZERO.minus(T::ONE), T::ZERO)) }
    /// x rounded down.
    FLOOR(x) { ints => x, floats => x.floor() }
    /// x rounded up.
    CEIL(x) { ints => x, floats => x.ceil() }
    /// x rounded towards zero.
    TRUNC(x) { ints => x, floats => x.trunc() }
    /// x rounded to the nearest integer, ties to the even one.
    ROUND(x) { ints => x, floats => x.round_ties_even() }
    /// x².
    SQUARE(x) { numbers => x.times(x) }
    /// x³.
    CUBE(x) { numbers => x.times(x).times(x) }
    /// 1 / x.
    RECIPROCAL(x) cost 2 { floats => T::ONE / x }
    /// √x.
    SQRT(x) cost 2 { floats => x.sqrt() }
    /// 1 / √x.
    RSQRT(x) cost 4 { floats => T::ONE / x.sqrt() }
    /// eˣ.
    EXP(x) cost 4 { floats => x.exp::<S>() }
    /// eˣ − 1.
    EXPM1(x) cost 4 { floats => x.expm1::<S>() }
    /// ln x.
    LOG(x) cost 6 { floats => x.log::<S>() }
    /// log₂ x, exact at the powers of 2.
    LOG2(x) cost 32 { floats => T::of(x.to_f64().log2()) }
    /// log₁₀ x, exact at the powers of 10.
    LOG10(x) cost 32 { floats => T::of(x.to_f64().log10()) }
    /// ln(1 + x).
    LOG1P(x) cost 8 { floats => x.log1p::<S>() }
    /// sin x.
    SIN(x) cost 8 { floats => x.sin_reduced::<S>(); unless x.abs() > T::of(TRIG_LIMIT) => T::of(x.to_f64().sin()) }
    /// cos x.
    COS(x) cost 8 { floats => x.cos_reduced::<S>(); unless x.abs() > T::of(TRIG_LIMIT) => T::of(x.to_f64().cos()) }
    /// The error function.
    ERF(x) cost 8 { floats => x.erf::<S>() }

    /// tanh x.
    TANH(x) cost 4 { floats => x.tanh::<S>() }
    /// The gradient through y = tanh x.
    TANH_BACKWARD(grad, y) { floats => grad * (T::ONE - y * y) }
    /// 1 / (1 + e⁻ˣ).
    SIGMOID(x) cost 4 { floats => sigmoid::<S, T>(x) }
    /// The gradient through y = sigmoid x.
    SIGMOID_BACKWARD(grad, y) { floats => grad * (T::ONE - y) * y }
    /// x, or 0 where it is negative.
    RELU(x) { numbers => pick(x < T::ZERO, T::ZERO, x) }
    /// The gradient through y = relu x.
    RELU_BACKWARD(grad, y) { floats => pick(y <= T::ZERO, T::ZERO, grad) }
    /// The value where x is positive, else the value times a slope.
    LEAK(value, x, slope) { floats => pick(x > T::ZERO, value, value * slope) }
    /// x · sigmoid x.
    SILU(x) cost 4 { floats => x * sigmoid::<S, T>(x) }
    /// The gradient through silu x.
    SILU_BACKWARD(grad, x) cost 4 {
        floats => {
            let gate = sigmoid::<S, T>(x);
            grad * gate * x.fma::<S>(T::ONE - gate, T::ONE)
        }
    }
    /// x · Φ(x).
    GELU(x) cost 8 { floats => x * x.normal_cdf::<S>() }
    /// The gradient through gelu x.
    GELU_BACKWARD(grad, x) cost 8 {
        floats => {
            let bell = (T::of(-0.5) * x * x).exp_nonpositive::<S>();
            grad * (x * T::of(0.5 * ROOT_2_OVER_PI)).fma::<S>(bell, x.normal_cdf::<S>())
        }
    }
    /// The tanh form of GELU.
    GELU_TANH(x) cost 6 { floats => x * gelu_gate::<S, T>(x) }
    /// The gradient through the tanh form of GELU.
    GELU_TANH_BACKWARD(grad, x) cost 6 {
        floats => {
            let gate = gelu_gate::<S, T>(x);
            let slope = (x * x).fma::<S>(T::of(6.0 * ROOT_2_OVER_PI * GELU_CUBIC), T::of(2.0 * ROOT_2_OVER_PI));
            let bump = gate * (T::ONE - gate);
            grad * (gate + pick(bump == T::ZERO, T::ZERO, x * bump * slope))
        }
    }
    /// ln(1 + e^(beta · x)) / beta, or x where beta · x passes the threshold.
    SOFTPLUS(x, beta, threshold) cost 12 {
        floats => {
            let scaled = x * beta;
            pick(scaled > threshold, x, (scaled.greatest(T::ZERO) + (-scaled.abs()).exp::<S>().log1p::<S>()) / beta)
        }
    }
}

//! Element-wise arithmetic on two or more operands, which broadcast and may be plain numbers.

use super::prelude::*;
use crate::Rounding;

fn check_alpha(alpha: Scalar, dtype: DType) -> Result<()> {
    let fits = dtype.is_floating_point() || !matches!(alpha, Scalar::Float(_));
    ensure!(fits, Runtime, "alpha must be an integer for {dtype} tensors, not {alpha}");
    Ok(())
}

/// `input + alpha * other`.
#[operator(function, method, in_place)]
pub(crate) fn add(
    input: Operand<'_>,
    other: Operand<'_>,
    #[keyword]
    #[default(1)]
    alpha: Scalar,
) -> Result<Pointwise> {
    if alpha == Scalar::Int(1) {
        return pointwise!("add", ADD in Common, input: |g| Ok(g.clone()), other: |g| Ok(g.clone()));
    }
    let dtype = Common.dtype(&[input, other])?;
    check_alpha(alpha, dtype)?;
    pointwise!("add", ADD_SCALED in Exactly(dtype), input: |g| Ok(g.clone()), other: |g, alpha| g.try_mul(alpha), alpha)
}

/// `input - alpha * other`.
#[operator(function, method, in_place, alias = "subtract")]
pub(crate) fn sub(
    input: Operand<'_>,
    other: Operand<'_>,
    #[keyword]
    #[default(1)]
    alpha: Scalar,
) -> Result<Pointwise> {
    let dtype = Common.dtype(&[input, other])?;
    ensure!(
        dtype != DType::Bool,
        Runtime,
        "bool tensors cannot be subtracted; use ^ or logical_xor, or ~ to invert a mask"
    );
    if alpha == Scalar::Int(1) {
        return pointwise!("sub", SUB in Exactly(dtype), input: |g| Ok(g.clone()), other: |g| g.try_neg());
    }
    check_alpha(alpha, dtype)?;
    pointwise!("sub", SUB_SCALED in Exactly(dtype),
        input: |g| Ok(g.clone()),
        other: |g, alpha| g.try_mul(&alpha.try_neg()?),
        alpha,
    )
}

/// `other - alpha * input`.
#[operator(function)]
fn rsub(
    input: Operand<'_>,
    other: Operand<'_>,
    #[keyword]
    #[default(1)]
    alpha: Scalar,
) -> Result<Pointwise> {
    sub(other, input, alpha)
}

/// The product.
#[operator(function, method, in_place, alias = "multiply")]
pub(crate) fn mul(input: Operand<'_>, other: Operand<'_>) -> Result<Pointwise> {
    pointwise!("mul", MUL in Common, input: |g, other| g.try_mul(other), other: |g, input| g.try_mul(input))
}

fn check_divisor(call: Pointwise, divisor: Operand<'_>) -> Result<Pointwise> {
    let has_zero = match divisor {
        _ if call.dtype().is_floating_point() => false,
        Operand::Tensor(tensor) => {
            tensor.device() != Device::Meta && !tensor.try_to_dtype(call.dtype())?.try_all()?.try_item::<bool>()?
        }
        Operand::Scalar(value) => value.to_i64() == 0 || (call.dtype() == DType::U8 && value.to_i64() as u8 == 0),
    };
    ensure!(!has_zero, Runtime, "ZeroDivisionError: the {} divisor has a zero", call.dtype());
    Ok(call)
}

/// The quotient: a floating-point one, unless it is rounded by `rounding_mode`.
#[operator(function, method, in_place, alias = "divide", alias = "true_divide")]
pub(crate) fn div(
    input: Operand<'_>,
    other: Operand<'_>,
    #[keyword] rounding_mode: Option<Rounding>,
) -> Result<Pointwise> {
    let rounded = match rounding_mode {
        None => {
            return pointwise!("div", DIV in Floating,
                input: |g, other| g.try_div(other),
                other: |g, input, other| g.try_mul(&input.try_div(other)?.try_div(&other.try_neg()?)?),
            );
        }
        Some(Rounding::Trunc) => {
            pointwise!("div", DIV_TRUNC in Common, input: |g| g.try_zeros_like(), other: |g| g.try_zeros_like())
        }
        Some(Rounding::Floor) => {
            pointwise!("div", DIV_FLOOR in Common, input: |g| g.try_zeros_like(), other: |g| g.try_zeros_like())
        }
    };
    check_divisor(rounded?, other)
}

/// The quotient, rounded down.
#[operator(function, method, in_place)]
fn floor_divide(input: Operand<'_>, other: Operand<'_>) -> Result<Pointwise> {
    div(input, other, Some(Rounding::Floor))
}

/// The remainder of `floor_divide`, which has the sign of `other`.
#[operator(function, method, in_place)]
pub(crate) fn remainder(input: Operand<'_>, other: Operand<'_>) -> Result<Pointwise> {
    let call = pointwise!("remainder", REMAINDER in Common,
        input: |g| Ok(g.clone()),
        other: |g, input, other| g.try_mul(&input.try_floor_divide(other)?)?.try_neg(),
    );
    check_divisor(call?, other)
}

/// `input` to the power `exponent`.
#[operator(function, method, in_place)]
pub(super) fn pow(input: Operand<'_>, exponent: Operand<'_>) -> Result<Pointwise> {
    let dtype = Common.dtype(&[input, exponent])?;
    if let Operand::Scalar(power) = exponent {
        let is_defined = dtype.is_floating_point() || power.to_i64() >= 0;
        ensure!(is_defined, Runtime, "integers to negative integer powers, such as {power}, are not allowed");
        match power.to_f64() {
            2.0 => {
                return pointwise!("pow", SQUARE in Exactly(dtype), input: |g, input| g.try_mul(&input.try_add(input)?));
            }
            3.0 => {
                return pointwise!("pow", CUBE in Exactly(dtype), input: |g, input| g.try_mul(&input.try_square()?.try_mul(3)?));
            }
            0.5 => {
                return pointwise!("pow", SQRT in Exactly(dtype), input: |g, input| g.try_mul(&input.try_rsqrt()?.try_mul(0.5)?));
            }
            -0.5 => {
                return pointwise!("pow", RSQRT in Exactly(dtype), input: |g, input| g.try_mul(&input.try_rsqrt()?.try_pow(3)?.try_mul(-0.5)?));
            }
            -1.0 => {
                return pointwise!("pow", RECIPROCAL in Exactly(dtype), input: |g, input| g.try_div(&input.try_square()?.try_neg()?));
            }
            _ => {}
        }
    }
    pointwise!("pow", POW in Exactly(dtype),
        input: |g, input, exponent| {
            // x⁰ is constant. A base of 1 there keeps 0⁻¹ out of this gradient and out of its own.
            let base = input.try_keep_where(&exponent.try_ne(0)?.try_logical_or(&input.try_ne(0)?)?, 1)?;
            g.try_mul(&exponent.try_mul(&base.try_pow(&exponent.try_sub(1)?)?)?)
        },
        exponent: |g, input, exponent| {
            // 0ʸ is constant for y ≥ 0.
            let base = input.try_keep_where(&input.try_ne(0)?.try_logical_or(&exponent.try_lt(0)?)?, 1)?;
            g.try_mul(&base.try_pow(exponent)?.try_mul(&base.try_log()?)?)
        },
    )
}

/// The gradient of an operand that is chosen unless it `loses`, and shares a tie.
fn if_chosen(grad: &Tensor, ties: &Tensor, loses: &Tensor) -> Result<Tensor> {
    ties.try_if_else(&grad.try_mul(0.5)?, grad)?.try_masked_fill(loses, 0)
}

/// The larger of each pair, or a NaN if either is one. A tie shares the gradient.
#[operator(function, method, alias = "max")]
fn maximum(input: &Tensor, other: &Tensor) -> Result<Pointwise> {
    pointwise!("maximum", MAXIMUM in Common,
        input: |g, input, other| if_chosen(g, &input.try_eq(other)?, &input.try_lt(other)?),
        other: |g, input, other| if_chosen(g, &input.try_eq(other)?, &input.try_gt(other)?),
    )
}

/// The smaller of each pair, or a NaN if either is one. A tie shares the gradient.
#[operator(function, method, alias = "min")]
fn minimum(input: &Tensor, other: &Tensor) -> Result<Pointwise> {
    pointwise!("minimum", MINIMUM in Common,
        input: |g, input, other| if_chosen(g, &input.try_eq(other)?, &input.try_gt(other)?),
        other: |g, input, other| if_chosen(g, &input.try_eq(other)?, &input.try_lt(other)?),
    )
}

/// The dtype of `input` limited by `bounds`, each of which must fit it.
fn bounded(input: &Tensor, bounds: &[Operand<'_>]) -> Result<Compute> {
    let operands: SmallVec<[_; 3]> = [input.into()].into_iter().chain(bounds.iter().copied()).collect();
    let dtype = Common.dtype(&operands)?;
    for bound in bounds {
        if let Operand::Scalar(value) = bound {
            value.checked_for(dtype)?;
        }
    }
    Ok(Exactly(dtype))
}

/// Each element, raised to `min` if it is below.
#[operator(function, method, in_place)]
fn clamp_min(input: &Tensor, min: Operand<'_>) -> Result<Pointwise> {
    pointwise!("clamp_min", MAXIMUM in bounded(input, &[min])?,
        input: |g, input, min| g.try_keep_where(&input.try_ge(min)?, 0),
        min: |g, input, min| g.try_keep_where(&input.try_lt(min)?, 0),
    )
}

/// Each element, lowered to `max` if it is above.
#[operator(function, method, in_place)]
fn clamp_max(input: &Tensor, max: Operand<'_>) -> Result<Pointwise> {
    pointwise!("clamp_max", MINIMUM in bounded(input, &[max])?,
        input: |g, input, max| g.try_keep_where(&input.try_le(max)?, 0),
        max: |g, input, max| g.try_keep_where(&input.try_gt(max)?, 0),
    )
}

/// Each element, limited to the range from `min` to `max`. One of them may be left out.
#[operator(function, method, in_place, alias = "clip")]
fn clamp(input: &Tensor, min: Option<Operand<'_>>, max: Option<Operand<'_>>) -> Result<Pointwise> {
    match (min, max) {
        (None, None) => bail!(Runtime, "at least one of min and max must be given"),
        (Some(min), None) => clamp_min(input, min),
        (None, Some(max)) => clamp_max(input, max),
        (Some(min), Some(max)) => pointwise!("clamp", CLAMP in bounded(input, &[min, max])?,
            input: |g, input, min, max| g.try_keep_where(&input.try_ge(min)?.try_bitwise_and(&input.try_le(max)?)?, 0),
            min: |g, input, min, max| g.try_keep_where(&input.try_lt(min)?.try_bitwise_and(&min.try_le(max)?)?, 0),
            max: |g, input, min, max| g.try_keep_where(&input.try_gt(max)?.try_bitwise_or(&max.try_lt(min)?)?, 0),
        ),
    }
}

/// `input + weight * (end - input)`.
#[operator(function, method, in_place)]
fn lerp(input: &Tensor, end: &Tensor, weight: Operand<'_>) -> Result<Pointwise> {
    pointwise!("lerp", LERP in Exactly(Common.dtype(&[input.into(), end.into()])?),
        input: |g, weight| g.try_mul(&weight.try_rsub(1)?),
        end: |g, weight| g.try_mul(weight),
        weight: |g, input, end| g.try_mul(&end.try_sub(input)?),
    )
}

/// `input + value * tensor1 * tensor2`.
#[operator(function, method, in_place)]
fn addcmul(
    input: &Tensor,
    tensor1: &Tensor,
    tensor2: &Tensor,
    #[keyword]
    #[default(1)]
    value: Scalar,
) -> Result<Pointwise> {
    add(input.into(), (&apart(tensor1, input)?.try_mul(&apart(tensor2, input)?)?).into(), value)
}

/// `input + value * tensor1 / tensor2`.
#[operator(function, method, in_place)]
fn addcdiv(
    input: &Tensor,
    tensor1: &Tensor,
    tensor2: &Tensor,
    #[keyword]
    #[default(1)]
    value: Scalar,
) -> Result<Pointwise> {
    add(input.into(), (&apart(tensor1, input)?.try_div(&apart(tensor2, input)?)?).into(), value)
}

/// `factor`, copied if it may be saved and then overwritten along with `target`.
fn apart(factor: &Tensor, target: &Tensor) -> Result<Tensor> {
    if is_grad_enabled() && factor.storage().is_same(&target.storage()) {
        factor.try_duplicate()
    } else {
        Ok(factor.clone())
    }
}

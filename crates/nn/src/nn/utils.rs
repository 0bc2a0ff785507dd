//! Gradient clipping.

use rushlight_tensor::autograd::no_grad;
use rushlight_tensor::{Result, Tensor, or_panic};

/// Scales the gradients of `parameters` so that their Euclidean norm, as one vector, is at most `max_norm`. Returns the
/// norm that they had.
#[track_caller]
pub fn clip_grad_norm_(parameters: &[Tensor], max_norm: f64) -> Tensor {
    let norm = or_panic(grad_norm(parameters, 2.0));
    or_panic(clip_grads_with_norm_(parameters, max_norm, &norm));
    norm
}

/// The `norm_type`-norm of the gradients of `parameters`, as one vector.
///
/// # Errors
/// If they are on different devices.
pub fn grad_norm(parameters: &[Tensor], norm_type: f64) -> Result<Tensor> {
    no_grad(|| {
        let norm = |tensor: &Tensor| tensor.try_norm_with(|o| o.p(norm_type));
        let grads = parameters.iter().filter_map(Tensor::grad).filter(|grad| grad.numel() > 0);
        let norms = grads.map(|grad| norm(&grad)).collect::<Result<Vec<_>>>()?;
        if norms.is_empty() { Tensor::try_zeros(()) } else { norm(&Tensor::try_stack(&norms, 0)?) }
    })
}

/// Scales the gradients of `parameters`, whose norm is `total_norm`, so that it is at most `max_norm`.
///
/// # Errors
/// If a gradient cannot be written.
pub fn clip_grads_with_norm_(parameters: &[Tensor], max_norm: f64, total_norm: &Tensor) -> Result<()> {
    no_grad(|| {
        let scale = total_norm.try_add(1e-6)?.try_reciprocal()?.try_mul(max_norm)?.try_clamp_max(1.0)?;
        parameters.iter().filter_map(Tensor::grad).try_for_each(|grad| grad.try_mul_(&scale).map(drop))
    })
}

/// Limits each element of the gradients of `parameters` to within `clip_value` of zero.
#[track_caller]
pub fn clip_grad_value_(parameters: &[Tensor], clip_value: f64) {
    for grad in parameters.iter().filter_map(Tensor::grad) {
        or_panic(no_grad(|| grad.try_clamp_with_(|o| o.min(-clip_value).max(clip_value))));
    }
}

//! Softmax and its logarithm.

use rushlight_cpu::softmax as kernel;

use super::prelude::*;

#[derive(Clone, Copy)]
struct Softmax {
    dim: usize,
    log: bool,
}

impl Primitive for Softmax {
    fn name(&self) -> &'static str {
        if self.log { "log_softmax" } else { "softmax" }
    }

    fn infer(&self, inputs: &[Arc<Data>]) -> Result<Specs> {
        row_major(inputs[0].shape().clone(), same_float(inputs)?)
    }

    /// With a second input it is the backward kernel, from the gradient and the output.
    fn cpu(&self, outputs: &[Strided<'_>], inputs: &[Strided<'_>]) -> Result<()> {
        match inputs.get(1) {
            None => kernel::forward(&outputs[0], &inputs[0], self.dim, self.log),
            Some(output) => kernel::backward(&outputs[0], &inputs[0], output, self.dim, self.log),
        }
    }

    fn saves(&self, _: &dyn Fn(usize) -> bool) -> Saves {
        Saves::OUTPUT
    }

    fn backward(&self, cx: &Context<'_>) -> Result<Grads> {
        let (grad, output) = (cx.grad(), cx.output(0)?);
        let total = |terms: &Tensor| terms.try_sum_with(|o| o.dim(self.dim).keepdim(true));
        cx.each(|_| match (is_grad_enabled(), self.log) {
            (false, _) => apply(*self, &[grad, &output]),
            (true, false) => output.try_mul(&grad.try_sub(&total(&grad.try_mul(&output)?)?)?),
            (true, true) => grad.try_sub(&output.try_exp()?.try_mul(&total(grad)?)?),
        })
    }
}

fn either(input: &Tensor, dim: i64, dtype: Option<DType>, log: bool) -> Result<Tensor> {
    apply(
        Softmax { dim: wrap_dim(dim, input.ndim())?, log },
        &[&input.try_to_dtype(dtype.unwrap_or_else(|| input.dtype()))?],
    )
}

/// The exponentials, scaled to add up to 1 along `dim`.
#[operator(function, method, functional)]
fn softmax(input: &Tensor, dim: i64, dtype: Option<DType>) -> Result<Tensor> {
    either(input, dim, dtype, false)
}

/// The logarithm of `softmax`, computed directly.
#[operator(function, method, functional)]
fn log_softmax(input: &Tensor, dim: i64, dtype: Option<DType>) -> Result<Tensor> {
    either(input, dim, dtype, true)
}

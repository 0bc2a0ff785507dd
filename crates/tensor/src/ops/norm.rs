//! Normalisation.

use rushlight_cpu::norm::batch;
use rushlight_cpu::norm::layer::RowNorm;

use super::prelude::*;
use crate::autograd::no_grad;

/// `input * weight + bias`, each where it is there.
fn affine(
    input: Tensor,
    [weight, bias]: [Option<&Tensor>; 2],
    shaped: impl Fn(&Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let scaled = weight.map_or_else(|| Ok(input.clone()), |weight| input.try_mul(&shaped(weight)?))?;
    bias.map_or_else(|| Ok(scaled.clone()), |bias| scaled.try_add(&shaped(bias)?))
}

/// The gradients of the weight and the bias that are there.
fn of_parameters(grads: [Tensor; 2], there: [bool; 2]) -> impl Iterator<Item = Option<Tensor>> {
    grads.into_iter().zip(there).filter(|&(_, there)| there).map(|(grad, _)| Some(grad))
}

/// Its inputs are the tensor, and the weight and the bias that are there.
#[derive(Clone)]
struct Rows {
    kernel: RowNorm,
    shape: Shape,
    has_affine: [bool; 2],
}

impl Primitive for Rows {
    fn name(&self) -> &'static str {
        if self.kernel.centered { "layer_norm" } else { "rms_norm" }
    }

    fn infer(&self, inputs: &[Arc<Data>]) -> Result<Specs> {
        let (shape, wanted, dtype) = (inputs[0].shape(), &self.shape, same_float(inputs)?);
        ensure!(
            !wanted.is_empty() && shape.ends_with(wanted),
            Runtime,
            "the shape {shape:?} does not end with normalized_shape {wanted:?}"
        );
        if let Some(parameter) = inputs[1..].iter().find(|parameter| parameter.shape() != wanted) {
            bail!(Runtime, "expected a weight and a bias of shape {wanted:?}, not {:?}", parameter.shape());
        }
        let stats = Layout::contiguous([shape.numel().checked_div(self.kernel.len).unwrap_or(0), 2]);
        // In PyTorch, only the RMS norm keeps channels last.
        let layout = image_layout(shape.clone(), if self.kernel.centered { &[] } else { &inputs[..1] });
        Ok(smallvec![(layout, dtype), (stats, dtype)])
    }

    fn cpu(&self, outputs: &[Strided<'_>], inputs: &[Strided<'_>]) -> Result<()> {
        self.kernel.forward([&outputs[0], &outputs[1]], &inputs[0], absent_too(&inputs[1..], self.has_affine))
    }

    fn saves(&self, _: &dyn Fn(usize) -> bool) -> Saves {
        Saves::ALL_BUT_OUTPUT
    }

    fn backward(&self, cx: &Context<'_>) -> Result<Grads> {
        if is_grad_enabled() {
            return cx.through(|inputs| {
                let mean = |terms: &Tensor| {
                    terms.try_mean_with(|o| o.dim((-(self.shape.len() as i64)..0).collect::<Ints>()).keepdim(true))
                };
                let x = if self.kernel.centered { inputs[0].try_sub(&mean(&inputs[0])?)? } else { inputs[0].clone() };
                let scale = mean(&x.try_square()?)?.try_add(self.kernel.eps)?.try_rsqrt()?;
                affine(x.try_mul(&scale)?, absent_too(&inputs[1..], self.has_affine), |parameter| Ok(parameter.clone()))
            });
        }
        let weight = self.has_affine[0].then(|| cx.input(1)).transpose()?;
        let (input, stats) = (cx.input(0)?, cx.output(1)?);
        let from = present([Some(cx.grad()), Some(&input), Some(&stats), weight.as_ref()]);
        let [of_input, of_weight, of_bias] = apply_on(None, RowsBackward(self.clone()), &from)?;
        Ok([Some(of_input)].into_iter().chain(of_parameters([of_weight, of_bias], self.has_affine)).collect())
    }
}

struct RowsBackward(Rows);

impl Primitive for RowsBackward {
    fn name(&self) -> &'static str {
        "layer_norm_backward"
    }

    fn infer(&self, inputs: &[Arc<Data>]) -> Result<Specs> {
        Ok([inputs[1].shape(), &self.0.shape, &self.0.shape]
            .iter()
            .map(|&shape| (Layout::contiguous(shape.clone()), inputs[1].dtype))
            .collect())
    }

    fn cpu(&self, outputs: &[Strided<'_>], inputs: &[Strided<'_>]) -> Result<()> {
        self.0.kernel.backward(
            std::array::from_fn(|at| &outputs[at]),
            std::array::from_fn(|at| &inputs[at]),
            inputs.get(3),
        )
    }
}

fn normalize_rows(
    input: &Tensor,
    shape: &[i64],
    [weight, bias]: [Option<&Tensor>; 2],
    eps: f64,
    centered: bool,
) -> Result<Tensor> {
    let shape = shape::from_sizes(shape)?;
    let primitive = Rows {
        kernel: RowNorm { len: shape.numel(), eps, centered },
        shape,
        has_affine: [weight.is_some(), bias.is_some()],
    };
    apply_on(None, primitive, &present([Some(input), weight, bias])).map(|[output, _]| output)
}

/// Gives the last dimensions, of shape `normalized_shape`, mean 0 and variance 1; then scales and shifts them.
#[operator(function, functional)]
fn layer_norm(
    input: &Tensor,
    normalized_shape: Ints,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    #[default(1e-5)] eps: f64,
) -> Result<Tensor> {
    normalize_rows(input, &normalized_shape, [weight, bias], eps, true)
}

/// Gives the last dimensions, of shape `normalized_shape`, a mean square of 1; then scales them. Without `eps`, that is
/// the dtype's precision.
#[operator(function, functional)]
fn rms_norm(input: &Tensor, normalized_shape: Ints, weight: Option<&Tensor>, eps: Option<f64>) -> Result<Tensor> {
    let precision = if input.dtype() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    normalize_rows(input, &normalized_shape, [weight, None], eps.unwrap_or(precision), false)
}

/// Each channel's mean and variance.
struct Moments;

impl Primitive for Moments {
    fn name(&self) -> &'static str {
        "batch_norm_stats"
    }

    fn infer(&self, inputs: &[Arc<Data>]) -> Result<Specs> {
        Ok(smallvec![(Layout::contiguous([inputs[0].shape()[1]]), same_float(inputs)?); 2])
    }

    fn cpu(&self, outputs: &[Strided<'_>], inputs: &[Strided<'_>]) -> Result<()> {
        batch::moments(&outputs[0], &outputs[1], &inputs[0])
    }
}

/// Its inputs are the tensor, the mean, the variance, and the weight and the bias that are there.
#[derive(Clone, Copy)]
struct Channels {
    eps: f64,
    /// Whether the mean and variance are the tensor's own.
    training: bool,
    has_affine: [bool; 2],
}

impl Primitive for Channels {
    fn name(&self) -> &'static str {
        "batch_norm"
    }

    fn infer(&self, inputs: &[Arc<Data>]) -> Result<Specs> {
        Ok(smallvec![(image_layout(inputs[0].shape().clone(), &inputs[..1]), same_float(inputs)?)])
    }

    fn cpu(&self, outputs: &[Strided<'_>], inputs: &[Strided<'_>]) -> Result<()> {
        batch::forward(
            &outputs[0],
            &inputs[0],
            [&inputs[1], &inputs[2]],
            absent_too(&inputs[3..], self.has_affine),
            self.eps,
        )
    }

    fn saves(&self, _: &dyn Fn(usize) -> bool) -> Saves {
        Saves::INPUTS
    }

    fn backward(&self, cx: &Context<'_>) -> Result<Grads> {
        if is_grad_enabled() {
            return cx.through(|inputs| self.composed(inputs));
        }
        let inputs = cx.inputs()?;
        let from: SmallVec<[_; 5]> =
            [cx.grad()].into_iter().chain(&inputs[..3 + usize::from(self.has_affine[0])]).collect();
        let [of_input, of_weight, of_bias] = apply_on(None, ChannelsBackward(*self), &from)?;
        Ok([Some(of_input), None, None]
            .into_iter()
            .chain(of_parameters([of_weight, of_bias], self.has_affine))
            .collect())
    }
}

impl Channels {
    fn composed(&self, inputs: &[Tensor]) -> Result<Tensor> {
        let ndim = inputs[0].ndim();
        let shaped = |values: &Tensor| {
            values.try_reshape((1..ndim).map(|dim| if dim == 1 { values.numel() } else { 1 }).collect::<Ints>())
        };
        let moment = |terms: &Tensor, given: &Tensor| match self.training {
            true => terms.try_mean_with(|o| o.dim((0..ndim).filter(|&dim| dim != 1).collect::<Ints>()).keepdim(true)),
            false => shaped(given),
        };
        let centered = inputs[0].try_sub(&moment(&inputs[0], &inputs[1])?)?;
        let scale = moment(&centered.try_square()?, &inputs[2])?.try_add(self.eps)?.try_rsqrt()?;
        affine(centered.try_mul(&scale)?, absent_too(&inputs[3..], self.has_affine), shaped)
    }
}

struct ChannelsBackward(Channels);

impl Primitive for ChannelsBackward {
    fn name(&self) -> &'static str {
        "batch_norm_backward"
    }

    fn infer(&self, inputs: &[Arc<Data>]) -> Result<Specs> {
        let of_parameter = (Layout::contiguous(inputs[2].shape().clone()), inputs[1].dtype);
        Ok(smallvec![self.0.infer(&inputs[1..])?.swap_remove(0), of_parameter.clone(), of_parameter])
    }

    fn cpu(&self, outputs: &[Strided<'_>], inputs: &[Strided<'_>]) -> Result<()> {
        let (grads, from) = (std::array::from_fn(|at| &outputs[at]), std::array::from_fn(|at| &inputs[at]));
        batch::backward(grads, from, inputs.get(4), self.0.eps, self.0.training)
    }
}

/// Normalises each channel, dimension 1, then scales and shifts it. If `training`, it uses the batch's mean and variance
/// and moves the running ones towards them by `momentum`; else it uses the running ones.
#[operator(functional)]
fn batch_norm(
    input: &Tensor,
    running_mean: Option<&Tensor>,
    running_var: Option<&Tensor>,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    #[default(false)] training: bool,
    #[default(0.1)] momentum: f64,
    #[default(1e-5)] eps: f64,
) -> Result<Tensor> {
    let shape = input.shape();
    let [_, channels, ..] = shape[..] else { bail!(Value, "expected at least 2 dimensions, not the shape {shape:?}") };
    for (name, given) in
        [("running_mean", running_mean), ("running_var", running_var), ("weight", weight), ("bias", bias)]
    {
        let Some(given) = given else { continue };
        ensure!(
            given.shape() == [channels],
            Runtime,
            "{name} has shape {:?}, but the input {shape:?} has {channels} channels",
            given.shape()
        );
        same_float(&[input.snapshot(), given.snapshot()])?;
        let is_differentiated = name.starts_with("running") && is_grad_enabled() && given.requires_grad();
        ensure!(!is_differentiated, Runtime, "{name} must not require grad: it has no gradient");
    }
    ensure!(
        running_mean.is_some() == running_var.is_some(),
        Value,
        "give both running_mean and running_var, or neither"
    );
    let (running, count) = (running_mean.zip(running_var), shape.numel() / channels.max(1));
    if shape.numel() == 0 && (training || running.is_some()) {
        // An empty batch has no moments. It leaves the running ones as they are, and gives gradients of zero.
        floating(input.dtype())?;
        let sizes: Ints = (1..shape.len()).map(|dim| if dim == 1 { channels } else { 1 }).collect();
        return affine(input.try_duplicate()?, [weight, bias], |parameter| parameter.try_reshape(&sizes));
    }
    let [mean, variance] = if training {
        ensure!(count != 1, Value, "expected more than 1 value per channel when training, but got the shape {shape:?}");
        let [mean, variance] = no_grad(|| apply_on(None, Moments, &[input]))?;
        if let Some((running_mean, running_var)) = running {
            let unbiased = variance.try_mul(count as f64 / (count - 1) as f64)?;
            no_grad(|| {
                running_mean.try_lerp_(&mean, momentum).and_then(|_| running_var.try_lerp_(&unbiased, momentum))
            })?;
        }
        [mean, variance]
    } else {
        let (mean, variance) =
            running.ok_or_else(|| error!(Runtime, "running_mean and running_var must be given unless training"))?;
        // Copies, since a later training step may move the running ones before this call's backward pass.
        if is_grad_enabled() {
            [mean.try_duplicate()?, variance.try_duplicate()?]
        } else {
            [mean.clone(), variance.clone()]
        }
    };
    let primitive = Channels { eps, training, has_affine: [weight.is_some(), bias.is_some()] };
    apply(primitive, &present([Some(input), Some(&mean), Some(&variance), weight, bias]))
}

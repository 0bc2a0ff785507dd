//! Convolution.

use rushlight_cpu::conv::{self, Geometry};

use super::prelude::*;
use crate::Padding;

/// The three tensors of a convolution. Given two, the third is the result or a gradient, so the primitive is closed
/// under differentiation.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Output,
    Input,
    Weight,
}

/// Its inputs are the tensors of the two other roles, in the order of `Role`, and for an output perhaps a bias.
struct Conv {
    computes: Role,
    shape: Shape,
    geometry: Geometry,
}

impl Conv {
    fn given(&self) -> [Role; 2] {
        match self.computes {
            Role::Output => [Role::Input, Role::Weight],
            Role::Input => [Role::Output, Role::Weight],
            Role::Weight => [Role::Output, Role::Input],
        }
    }
}

impl Primitive for Conv {
    fn name(&self) -> &'static str {
        "convolution"
    }

    fn infer(&self, inputs: &[Arc<Data>]) -> Result<Specs> {
        Ok(smallvec![(image_layout(self.shape.clone(), &inputs[..2]), same_float(inputs)?)])
    }

    fn cpu(&self, outputs: &[Strided<'_>], inputs: &[Strided<'_>]) -> Result<()> {
        match self.computes {
            Role::Output => conv::forward(&outputs[0], &inputs[0], &inputs[1], inputs.get(2), &self.geometry),
            Role::Input => conv::backward_input(&outputs[0], &inputs[0], &inputs[1], &self.geometry),
            Role::Weight => conv::backward_weight(&outputs[0], &inputs[0], &inputs[1], &self.geometry),
        }
    }

    fn saves(&self, needs: &dyn Fn(usize) -> bool) -> Saves {
        Saves::factors(needs)
    }

    fn backward(&self, cx: &Context<'_>) -> Result<Grads> {
        cx.each(|input| {
            let Some(&computes) = self.given().get(input) else { return cx.grad().try_sum_with(|o| o.dim([0, 2, 3])) };
            let (conv, other) =
                (Conv { computes, shape: cx.shape(input).clone(), geometry: self.geometry }, cx.input(1 - input)?);
            let inputs = conv.given().map(|role| if role == self.computes { cx.grad() } else { &other });
            apply(conv, &inputs)
        })
    }
}

/// How many times a window fits along a dimension; zero if it does not.
pub(super) fn positions(size: usize, window: usize, stride: usize, padding: usize, dilation: usize) -> usize {
    let extent = dilation.saturating_mul(window.saturating_sub(1)).saturating_add(1);
    (size + 2 * padding).checked_sub(extent).map_or(0, |room| room / stride + 1)
}

/// A convolution over `rank` dimensions, 1 or 2, with or without a batch.
fn convolve(
    rank: usize,
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    steps: [&Ints; 3],
    groups: i64,
) -> Result<Tensor> {
    let (x, w) = (input.shape(), weight.shape());
    let has_ranks = (rank + 1..=rank + 2).contains(&x.len()) && w.len() == rank + 2;
    ensure!(
        has_ranks,
        Runtime,
        "expected an input with {} or {} dimensions and a weight with {1}, not {x:?} and {w:?}",
        rank + 1,
        rank + 2
    );
    let (channels, groups) = (x[x.len() - rank - 1], usize::try_from(groups).unwrap_or(0));
    ensure!(
        groups > 0 && w[0] % groups == 0,
        Runtime,
        "groups must be positive and divide the {} output channels",
        w[0]
    );
    ensure!(!w.contains(&0), Runtime, "the weight {w:?} has no elements");
    let wanted = w[1].saturating_mul(groups);
    ensure!(
        channels == wanted,
        Runtime,
        "a weight {w:?} with groups={groups} needs {wanted} channels, but the input {x:?} has {channels}"
    );
    if let Some(bias) = bias {
        ensure!(
            bias.shape() == [w[0]],
            Runtime,
            "a weight {w:?} needs a bias of shape [{}], not {:?}",
            w[0],
            bias.shape()
        );
    }
    let pair = |values: &Ints, name: &str, least: usize| {
        ensure!(values.len() <= rank, Runtime, "{name} {:?} has more than {rank} values", &values[..]);
        values.pair(name, least as i64).map(|[first, second]| if rank == 1 { [least, second] } else { [first, second] })
    };
    let (stride, padding, dilation) =
        (pair(steps[0], "stride", 1)?, pair(steps[1], "padding", 0)?, pair(steps[2], "dilation", 1)?);

    let as_images = |tensor: &Tensor| {
        let batched = if tensor.ndim() == rank + 1 { tensor.try_unsqueeze(0)? } else { tensor.clone() };
        if rank == 1 { batched.try_contiguous()?.try_unsqueeze(2) } else { Ok(batched) }
    };
    let (images, filters) = (as_images(input)?, as_images(weight)?);
    let (from, window) = (images.shape(), filters.shape());
    let [height, width] =
        [0, 1].map(|at| positions(from[2 + at], window[2 + at], stride[at], padding[at], dilation[at]));
    ensure!(
        height > 0 && width > 0,
        Runtime,
        "the weight {w:?} with dilation {:?} is larger than the input {x:?} with padding {:?}",
        &steps[2][..],
        &steps[1][..]
    );
    ensure!(from[0] == 0 || !from.contains(&0), Runtime, "only the batch of the input {x:?} may be empty");
    let conv = Conv {
        computes: Role::Output,
        shape: [from[0], w[0], height, width].into(),
        geometry: Geometry { stride, padding, dilation, groups },
    };
    let output = apply(conv, &present([Some(&images), Some(&filters), bias]))?;
    let added: Ints = [(0, x.len() == rank + 1), (2, rank == 1)].into_iter().filter(|it| it.1).map(|it| it.0).collect();
    if added.is_empty() { Ok(output) } else { output.try_squeeze_with(|o| o.dim(added)) }
}

/// As `convolve`, with the padding that `mode` takes.
fn convolve_to(
    rank: usize,
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    [stride, dilation]: [&Ints; 2],
    mode: Padding,
    groups: i64,
) -> Result<Tensor> {
    if mode == Padding::Valid || weight.ndim() != rank + 2 {
        return convolve(rank, input, weight, bias, [stride, &0.into(), dilation], groups);
    }
    ensure!(stride.iter().all(|&step| step == 1), Runtime, "padding='same' needs a stride of 1, not {:?}", &stride[..]);
    let (windows, spacing) = (weight.shape(), dilation.pair("dilation", 1)?);
    let totals: Vec<usize> = windows[2..]
        .iter()
        .zip(spacing)
        .map(|(window, spacing)| window.saturating_sub(1).saturating_mul(spacing))
        .collect();
    // An odd amount puts the extra position last.
    let extra: Ints = totals.iter().rev().flat_map(|total| [0, total % 2]).collect();
    let input = if extra.contains(&1) { input.try_pad(extra)? } else { input.clone() };
    convolve(rank, &input, weight, bias, [stride, &totals.iter().map(|total| total / 2).collect(), dilation], groups)
}

/// The cross-correlation of `input` `[batch, channels, length]` with `weight` `[outputs, channels / groups, window]`.
#[operator(function, functional)]
fn conv1d(
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    #[default(1)] stride: Ints,
    #[default(0)] padding: Ints,
    #[default(1)] dilation: Ints,
    #[default(1)] groups: i64,
) -> Result<Tensor> {
    convolve(1, input, weight, bias, [&stride, &padding, &dilation], groups)
}

/// As `conv1d`, with the padding given by its effect.
#[operator(function, functional, name = "conv1d")]
fn conv1d_padded(
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    #[default(1)] stride: Ints,
    #[python_default(Padding::Valid)] padding: Padding,
    #[default(1)] dilation: Ints,
    #[default(1)] groups: i64,
) -> Result<Tensor> {
    convolve_to(1, input, weight, bias, [&stride, &dilation], padding, groups)
}

/// The cross-correlation of `input` `[batch, channels, height, width]` with `weight`
/// `[outputs, channels / groups, height, width]`.
#[operator(function, functional)]
fn conv2d(
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    #[default(1)] stride: Ints,
    #[default(0)] padding: Ints,
    #[default(1)] dilation: Ints,
    #[default(1)] groups: i64,
) -> Result<Tensor> {
    convolve(2, input, weight, bias, [&stride, &padding, &dilation], groups)
}

/// As `conv2d`, with the padding given by its effect.
#[operator(function, functional, name = "conv2d")]
fn conv2d_padded(
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    #[default(1)] stride: Ints,
    #[python_default(Padding::Valid)] padding: Padding,
    #[default(1)] dilation: Ints,
    #[default(1)] groups: i64,
) -> Result<Tensor> {
    convolve_to(2, input, weight, bias, [&stride, &dilation], padding, groups)
}

//! Pooling over the last two dimensions of `[batch, channels, height, width]`, or of one image without a batch.

use rushlight_cpu::pooling::{self, Average, Window};

use super::conv::positions;
use super::prelude::*;
use crate::{Error, ErrorKind};

struct MaxPool {
    window: Window,
    shape: Shape,
}

impl Primitive for MaxPool {
    fn name(&self) -> &'static str {
        "max_pool2d"
    }

    fn infer(&self, inputs: &[Arc<Data>]) -> Result<Specs> {
        ensure!(inputs[0].dtype != DType::Bool, Unsupported, "not implemented for bool");
        let layout = image_layout(self.shape.clone(), inputs);
        Ok(smallvec![(layout.clone(), inputs[0].dtype), (layout, DType::I64)])
    }

    fn cpu(&self, outputs: &[Strided<'_>], inputs: &[Strided<'_>]) -> Result<()> {
        pooling::max(&outputs[0], &outputs[1], &inputs[0], &self.window)
    }

    fn saves(&self, _: &dyn Fn(usize) -> bool) -> Saves {
        Saves { inputs: 0, outputs: 0b10 }
    }

    fn backward(&self, cx: &Context<'_>) -> Result<Grads> {
        cx.each(|_| apply(Unpool(cx.shape(0).clone()), &[cx.grad(), &cx.output(1)?]))
    }
}

/// Adds its first input to zeros of this shape, at the positions in each plane that its second gives.
struct Unpool(Shape);

impl Primitive for Unpool {
    fn name(&self) -> &'static str {
        "max_pool2d_backward"
    }

    fn infer(&self, inputs: &[Arc<Data>]) -> Result<Specs> {
        Ok(smallvec![(image_layout(self.0.clone(), &inputs[1..]), inputs[0].dtype)])
    }

    fn cpu(&self, outputs: &[Strided<'_>], inputs: &[Strided<'_>]) -> Result<()> {
        pooling::max_backward(&outputs[0], &inputs[0], &inputs[1])
    }

    fn saves(&self, _: &dyn Fn(usize) -> bool) -> Saves {
        Saves { inputs: 0b10, outputs: 0 }
    }

    fn backward(&self, cx: &Context<'_>) -> Result<Grads> {
        cx.each(|_| cx.grad().try_flatten(2, 3)?.try_gather(2, &cx.input(1)?.try_flatten(2, 3)?)?.try_view(cx.shape(0)))
    }
}

/// Averaging is linear, so it and its adjoint are each other's gradient.
struct AveragePool {
    average: Average,
    shape: Shape,
    is_adjoint: bool,
}

impl Primitive for AveragePool {
    fn name(&self) -> &'static str {
        "avg_pool2d"
    }

    fn infer(&self, inputs: &[Arc<Data>]) -> Result<Specs> {
        Ok(smallvec![(image_layout(self.shape.clone(), inputs), same_float(inputs)?)])
    }

    fn cpu(&self, outputs: &[Strided<'_>], inputs: &[Strided<'_>]) -> Result<()> {
        let kernel = if self.is_adjoint { pooling::average_backward } else { pooling::average };
        kernel(&outputs[0], &inputs[0], &self.average)
    }

    fn backward(&self, cx: &Context<'_>) -> Result<Grads> {
        cx.each(|_| apply(Self { shape: cx.shape(0).clone(), is_adjoint: !self.is_adjoint, ..*self }, &[cx.grad()]))
    }
}

/// `input` with a batch dimension.
fn batched(input: &Tensor) -> Result<Tensor> {
    let shape = input.shape();
    let is_valid = matches!(shape.len(), 3 | 4) && !shape[shape.len() - 3..].contains(&0);
    ensure!(
        is_valid,
        Runtime,
        "expected 3 or 4 dimensions, of which only the batch may be empty, not the shape {shape:?}"
    );
    if shape.len() == 3 { input.try_contiguous()?.try_unsqueeze(0) } else { Ok(input.clone()) }
}

fn unbatched(output: Tensor, input: &Tensor) -> Result<Tensor> {
    if input.ndim() == 3 { output.try_squeeze_with(|o| o.dim(0)) } else { Ok(output) }
}

/// The window, and the shape that sliding it over `images` gives.
fn slide(
    images: &Tensor,
    size: &Ints,
    stride: Option<Ints>,
    padding: &Ints,
    dilation: &Ints,
    ceil_mode: bool,
) -> Result<(Window, Shape)> {
    let stride = stride.filter(|stride| !stride.is_empty()).unwrap_or_else(|| size.clone());
    let window = Window {
        size: size.pair("kernel_size", 1)?,
        stride: stride.pair("stride", 1)?,
        padding: padding.pair("padding", 0)?,
        dilation: dilation.pair("dilation", 1)?,
    };
    let mut shape = images.shape();
    for at in 0..2 {
        let (len, size, stride, padding) = (shape[2 + at], window.size[at], window.stride[at], window.padding[at]);
        ensure!(
            padding <= size / 2,
            Runtime,
            "padding {:?} is more than half of kernel_size {:?}",
            window.padding,
            window.size
        );
        let count = positions(len + if ceil_mode { stride - 1 } else { 0 }, size, stride, padding, window.dilation[at]);
        // The last window must start within the input or the padding before it.
        shape[2 + at] = count.min((len + padding).div_ceil(stride));
        ensure!(
            count > 0,
            Runtime,
            "kernel_size {:?} is larger than the padded input {:?}",
            window.size,
            images.shape()
        );
    }
    Ok((window, shape))
}

/// The greatest element of each window, and its position `row * width + column` in the plane.
#[operator(functional)]
fn max_pool2d_with_indices(
    input: &Tensor,
    kernel_size: Ints,
    stride: Option<Ints>,
    #[default(0)] padding: Ints,
    #[default(1)] dilation: Ints,
    #[default(false)] ceil_mode: bool,
) -> Result<(Tensor, Tensor)> {
    let images = batched(input)?;
    let (window, shape) = slide(&images, &kernel_size, stride, &padding, &dilation, ceil_mode)?;
    let [values, indices] = apply_on(None, MaxPool { window, shape }, &[&images])?;
    Ok((unbatched(values, input)?, unbatched(indices, input)?))
}

/// The greatest element of each window. Without `stride`, windows lie side by side.
#[operator(function)]
fn max_pool2d(
    input: &Tensor,
    kernel_size: Ints,
    stride: Option<Ints>,
    #[default(0)] padding: Ints,
    #[default(1)] dilation: Ints,
    #[default(false)] ceil_mode: bool,
) -> Result<Tensor> {
    Ok(max_pool2d_with_indices(input, kernel_size, stride, padding, dilation, ceil_mode)?.0)
}

/// The mean of each window. Without `stride`, windows lie side by side.
#[operator(functional)]
fn avg_pool2d(
    input: &Tensor,
    kernel_size: Ints,
    stride: Option<Ints>,
    #[default(0)] padding: Ints,
    #[default(false)] ceil_mode: bool,
    #[default(true)] count_include_pad: bool,
    divisor_override: Option<i64>,
) -> Result<Tensor> {
    ensure!(divisor_override != Some(0), Runtime, "divisor_override must not be 0");
    let images = batched(input)?;
    let (window, shape) = slide(&images, &kernel_size, stride, &padding, &1.into(), ceil_mode)?;
    let average = Average::Fixed { window, count_include_pad, divisor: divisor_override };
    unbatched(apply(AveragePool { average, shape, is_adjoint: false }, &[&images])?, input)
}

/// The means of windows that cover the plane evenly, so that the result has `output_size`.
#[operator(functional)]
fn adaptive_avg_pool2d(input: &Tensor, output_size: Ints) -> Result<Tensor> {
    let as_value = |error: Error| error.reclassified(ErrorKind::Runtime, ErrorKind::Value);
    let images = batched(input).map_err(as_value)?;
    let mut shape = images.shape();
    shape[2..].copy_from_slice(&output_size.pair("output_size", 0).map_err(as_value)?);
    unbatched(apply(AveragePool { average: Average::Adaptive, shape, is_adjoint: false }, &[&images])?, input)
}

//! Two-dimensional convolution, as matrix products that never build the matrix of patches.
//!
//! A band of a few hundred pixels is copied with its padding. Element `(pixel, tap)` of the patch matrix then lies at
//! the sum of an offset for the pixel and one for the tap, which is how the micro-kernel reads its A. Vectors run along
//! the output channels, so no image size, stride or dilation wastes a lane; where groups have too few channels for
//! that, vectors run along the groups or the images. The weight's gradient is the same product with the two tables
//! exchanged, and the input's is a convolution of the output's gradient for each remainder modulo the stride.

mod axis;
mod boxes;
mod correlate;
mod pixelwise;
mod plan;
mod stage;
mod weight_grad;

use rushlight_base::{Result, Scalar};

use crate::number::with_type;
use crate::{Strided, pointwise};
use plan::{Pass, Plan};

/// How the kernel moves over the input, along the height and along the width.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    /// The step from one output to the next.
    pub stride: [usize; 2],
    /// The zeros on each side of the input.
    pub padding: [usize; 2],
    /// The step between the kernel's taps.
    pub dilation: [usize; 2],
    /// Into how many independent parts the channels fall.
    pub groups: usize,
}

/// Sets `output` `[N, O, OH, OW]` to the cross-correlation of `input` `[N, C, H, W]` with `weight`
/// `[O, C / groups, KH, KW]`, plus `bias` `[O]`.
pub fn forward(
    output: &Strided<'_>,
    input: &Strided<'_>,
    weight: &Strided<'_>,
    bias: Option<&Strided<'_>>,
    geometry: &Geometry,
) -> Result<()> {
    let shapes = shapes(output, input, weight, geometry);
    assert!(bias.is_none_or(|bias| bias.shape() == &output.shape()[1..2]));
    if is_empty(shapes) {
        let Some(bias) = bias else { return pointwise::fill(output, Scalar::Int(0)) };
        let (shape, strides) = ([bias.numel(), 1, 1], [bias.strides()[0], 0, 0]);
        // SAFETY: these are the bias's own elements, with dimensions of size one added.
        return pointwise::copy(output, &unsafe { bias.with_layout(&shape, &strides, 0) });
    }
    if pixelwise::suits(output, input, weight, geometry) {
        return pixelwise::run(output, input, weight, bias, Pass::Forward);
    }
    with_type!(output.dtype(), floats, T => {
        correlate::run::<T>(&Plan::new::<T>(shapes, geometry, Pass::Forward), output, input, weight, bias)
    })
}

/// Sets `grad_input` to the gradient of [`forward`] with respect to its input.
pub fn backward_input(
    grad_input: &Strided<'_>,
    grad_output: &Strided<'_>,
    weight: &Strided<'_>,
    geometry: &Geometry,
) -> Result<()> {
    let shapes = shapes(grad_output, grad_input, weight, geometry);
    if is_empty(shapes) {
        return pointwise::fill(grad_input, Scalar::Int(0));
    }
    if pixelwise::suits(grad_output, grad_input, weight, geometry) {
        return pixelwise::run(grad_input, grad_output, weight, None, Pass::BackwardInput);
    }
    with_type!(grad_input.dtype(), floats, T => {
        let plan = Plan::new::<T>(shapes, geometry, Pass::BackwardInput);
        correlate::run::<T>(&plan, grad_input, grad_output, weight, None)
    })
}

/// Sets `grad_weight` to the gradient of [`forward`] with respect to its weight.
pub fn backward_weight(
    grad_weight: &Strided<'_>,
    grad_output: &Strided<'_>,
    input: &Strided<'_>,
    geometry: &Geometry,
) -> Result<()> {
    let shapes = shapes(grad_output, input, grad_weight, geometry);
    if is_empty(shapes) {
        return pointwise::fill(grad_weight, Scalar::Int(0));
    }
    with_type!(grad_weight.dtype(), floats, T => {
        weight_grad::run::<T>(&Plan::new::<T>(shapes, geometry, Pass::BackwardWeight), grad_weight, grad_output, input)
    })
}

/// The shapes of the output, the input and the weight. Any image sizes are safe: what lies outside the input is zero.
fn shapes(output: &Strided<'_>, input: &Strided<'_>, weight: &Strided<'_>, geometry: &Geometry) -> [[usize; 4]; 3] {
    let shapes = [output, input, weight].map(|array| array.shape().try_into().expect("an array has four dimensions"));
    let [output, input, weight]: [[usize; 4]; 3] = shapes;
    assert_eq!([output[0], output[1], input[1]], [input[0], weight[0], weight[1] * geometry.groups]);
    assert_eq!(output[1] % geometry.groups, 0);
    shapes
}

fn is_empty(shapes: [[usize; 4]; 3]) -> bool {
    shapes.as_flattened().contains(&0)
}

//! Batch normalisation, per channel: dimension 1 of the input.

use rushlight_base::Result;
use rushlight_base::layout::{channels_last_order, is_dense_in};
use rushlight_base::shape::PerDim;

use super::or_filled;
use crate::alloc::Buffer;
use crate::number::with_type;
use crate::simd::vectorized;
use crate::{Float, Strided, lanes, parallel};

/// Rows that are added up in one run when channels vary fastest.
const BLOCK: usize = 64;

/// The input as `[outer, channels, inner]` when its dimensions are read in `order`.
struct Channels {
    order: PerDim<usize>,
    outer: usize,
    channels: usize,
    inner: usize,
}

impl Channels {
    fn of(input: &Strided<'_>) -> Self {
        let (shape, ndim) = (input.shape(), input.shape().len());
        let plane = shape[2..].iter().product();
        if is_dense_in(shape, input.strides(), channels_last_order(ndim)) {
            let order = [0].into_iter().chain(2..ndim).chain([1]).collect();
            return Self { order, outer: shape[0] * plane, channels: shape[1], inner: 1 };
        }
        Self { order: (0..ndim).collect(), outer: shape[0], channels: shape[1], inner: plane }
    }

    fn count(&self) -> f64 {
        (self.outer * self.inner) as f64
    }

    /// The sum, in each channel, of `term([a, b], that channel's center)`.
    fn sums<T: Float>(
        &self,
        inputs: [&[T]; 2],
        centers: &[T],
        term: impl Fn([T; 2], T) -> T + Copy + Sync,
    ) -> Result<Buffer<f64>> {
        let &Self { outer, channels, inner, .. } = self;
        let blocks = if inner == 1 { outer.div_ceil(BLOCK) } else { outer };
        let mut partial = Buffer::filled(blocks * channels, T::ZERO)?;
        if inner == 1 {
            parallel::for_rows([&mut partial], blocks, BLOCK * channels, |range, [partial]| {
                vectorized!(|_isa| for row in range.start * BLOCK..outer.min(range.end * BLOCK) {
                    let sums = &mut partial[(row / BLOCK - range.start) * channels..][..channels];
                    let pairs = inputs[0][row * channels..].iter().zip(&inputs[1][row * channels..]);
                    for ((sum, &center), (&a, &b)) in sums.iter_mut().zip(centers).zip(pairs) {
                        *sum += term([a, b], center);
                    }
                })
            });
        } else {
            parallel::for_rows([&mut partial], outer * channels, inner, |range, [partial]| {
                vectorized!(|_isa| for (plane, sum) in range.zip(partial) {
                    let (part, center) = (plane * inner..(plane + 1) * inner, centers[plane % channels]);
                    *sum = T::of(lanes::sum([&inputs[0][part.clone()], &inputs[1][part]], |pair| term(pair, center)));
                })
            });
        }
        let mut sums = Buffer::filled(channels, 0.0)?;
        for block in partial.chunks_exact(channels.max(1)) {
            sums.iter_mut().zip(block).for_each(|(sum, part)| *sum += part.to_f64());
        }
        Ok(sums)
    }

    /// Sets `output` to `term([a, b], that channel's coefficients)`.
    fn apply<T: Float>(
        &self,
        output: &Strided<'_>,
        inputs: [&[T]; 2],
        coefficients: [&[T]; 4],
        term: impl Fn([T; 2], [T; 4]) -> T + Sync,
    ) -> Result<()> {
        let len = if self.inner == 1 { self.channels } else { self.inner };
        output.write_in(self.order.iter().copied(), |output: &mut [T]| {
            let rows = output.len().checked_div(len).unwrap_or(0);
            parallel::for_rows([output], rows, 2 * len, |range, [output]| {
                vectorized!(|_isa| for (row, output) in range.zip(output.chunks_exact_mut(len)) {
                    let (output, a, b) =
                        (&mut output[..len], &inputs[0][row * len..][..len], &inputs[1][row * len..][..len]);
                    if self.inner == 1 {
                        let [p, q, r, s] = coefficients;
                        let (p, q, r, s) = (&p[..len], &q[..len], &r[..len], &s[..len]);
                        for at in 0..len {
                            output[at] = term([a[at], b[at]], [p[at], q[at], r[at], s[at]]);
                        }
                    } else {
                        let coefficients = coefficients.map(|all| all[row % self.channels]);
                        for at in 0..len {
                            output[at] = term([a[at], b[at]], coefficients);
                        }
                    }
                })
            });
            Ok(())
        })
    }

    fn each<T: Float>(&self, value: impl Fn(usize) -> f64) -> Result<Buffer<T>> {
        let mut values = Buffer::new(self.channels)?;
        values.iter_mut().enumerate().for_each(|(channel, slot)| *slot = T::of(value(channel)));
        Ok(values)
    }
}

fn store<T: Float>(output: &Strided<'_>, values: &[T]) -> Result<()> {
    output.write(|output| {
        output.copy_from_slice(values);
        Ok(())
    })
}

/// Sets `mean` and `variance`, which is not corrected for bias, to each channel's.
pub fn moments(mean: &Strided<'_>, variance: &Strided<'_>, input: &Strided<'_>) -> Result<()> {
    let view = Channels::of(input);
    with_type!(input.dtype(), floats, T => {
        let x = input.read_in::<T>(view.order.iter().copied())?;
        let sums = view.sums([&x, &x], &view.each(|_| 0.0)?, |[x, _], _| x)?;
        let means = view.each::<T>(|channel| sums[channel] / view.count())?;
        let squares = view.sums([&x, &x], &means, |[x, _], mean| (x - mean) * (x - mean))?;
        store(mean, &means)?;
        store(variance, &view.each::<T>(|channel| squares[channel] / view.count())?)
    })
}

/// Sets `output` to `input` normalised by `[mean, variance]`, then scaled and shifted by `[weight, bias]`.
pub fn forward(
    output: &Strided<'_>,
    input: &Strided<'_>,
    moments: [&Strided<'_>; 2],
    affine: [Option<&Strided<'_>>; 2],
    eps: f64,
) -> Result<()> {
    let view = Channels::of(input);
    with_type!(input.dtype(), floats, T => {
        let x = input.read_in::<T>(view.order.iter().copied())?;
        let (mean, variance) = (moments[0].read::<T>()?, moments[1].read::<f64>()?);
        let (weight, bias) = (or_filled(affine[0], view.channels, 1.0f64)?, or_filled::<T>(affine[1], view.channels, 0.0)?);
        let scale = view.each(|channel| weight[channel] / (variance[channel] + eps).sqrt())?;
        view.apply(output, [&x, &x], [&mean, &scale, &bias, &bias], |[x, _], [mean, scale, bias, _]| (x - mean) * scale + bias)
    })
}

/// Sets the gradients of the input, weight and bias from `[grad, input, mean, variance]`. If `training`, the moments
/// are the input's own, and the gradient passes through them too.
pub fn backward(
    grads: [&Strided<'_>; 3],
    from: [&Strided<'_>; 4],
    weight: Option<&Strided<'_>>,
    eps: f64,
    training: bool,
) -> Result<()> {
    let view = Channels::of(from[1]);
    with_type!(from[1].dtype(), floats, T => {
        let order = view.order.iter().copied();
        let (grad, x) = (from[0].read_in::<T>(order.clone())?, from[1].read_in::<T>(order)?);
        let (mean, variance) = (from[2].read::<T>()?, from[3].read::<f64>()?);
        let weight = or_filled(weight, view.channels, 1.0f64)?;
        let totals = view.sums([&grad, &grad], &mean, |[grad, _], _| grad)?;
        let dots = view.sums([&grad, &x], &mean, |[grad, x], mean| grad * (x - mean))?;
        let deviation = |channel: usize| (variance[channel] + eps).sqrt();
        store(grads[1], &view.each::<T>(|channel| dots[channel] / deviation(channel))?)?;
        store(grads[2], &view.each::<T>(|channel| totals[channel])?)?;

        let scale = view.each(|channel| weight[channel] / deviation(channel))?;
        if !training {
            return view.apply::<T>(grads[0], [&grad, &grad], [&scale[..]; 4], |[grad, _], [scale, ..]| grad * scale);
        }
        let shift = view.each(|channel| totals[channel] / view.count())?;
        let slope = view.each(|channel| dots[channel] / (variance[channel] + eps) / view.count())?;
        view.apply(grads[0], [&grad, &x], [&mean, &scale, &shift, &slope], |[grad, x], [mean, scale, shift, slope]| {
            (grad - shift - (x - mean) * slope) * scale
        })
    })
}

//! The mean of each window. Rows are summed first and columns second, in `f64`, so a large window stays accurate.

use rushlight_base::Result;

use super::{Window, planes};
use crate::number::with_type;
use crate::{Float, Strided, parallel};

/// Which elements each mean is of, and what their sum is divided by.
#[derive(Clone, Copy, Debug)]
pub enum Average {
    /// Windows of one size.
    Fixed {
        /// Where they lie.
        window: Window,
        /// Whether padding counts towards the divisor. What hangs over the padding never does.
        count_include_pad: bool,
        /// Replaces the count.
        divisor: Option<i64>,
    },
    /// Window `i` of `n` over `len` elements runs from ⌊i · len / n⌋ to ⌈(i + 1) · len / n⌉.
    Adaptive,
}

/// One window along one axis.
struct Span {
    first: usize,
    step: usize,
    len: usize,
    /// This axis's factor of the divisor.
    divisor: f64,
}

impl Span {
    #[inline]
    fn positions(&self) -> impl Iterator<Item = usize> {
        (0..self.len).map(|index| self.first + index * self.step)
    }
}

impl Average {
    fn spans(&self, axis: usize, len: usize, windows: usize) -> Vec<Span> {
        let span = |index: usize| match *self {
            Self::Adaptive => {
                let first = index * len / windows;
                let len = ((index + 1) * len).div_ceil(windows) - first;
                Span { first, step: 1, len, divisor: len as f64 }
            }
            Self::Fixed { window, count_include_pad, divisor } => {
                let (first, inside) = window.clipped(axis, index, len);
                let padded =
                    Window { padding: [0; 2], ..window }.clipped(axis, index, len + 2 * window.padding[axis]).1;
                let divisor = match divisor {
                    Some(divisor) => [divisor as f64, 1.0][axis],
                    None => (if count_include_pad { padded } else { inside }).max(1) as f64,
                };
                Span { first, step: window.dilation[axis], len: inside, divisor }
            }
        };
        (0..windows).map(span).collect()
    }
}

/// The divisor, if there is one window and it is the whole plane. Its rows are often too short for the general loops.
fn whole_plane(rows: &[Span], columns: &[Span], size: usize) -> Option<f64> {
    let ([rows], [columns]) = (rows, columns) else { return None };
    (rows.len * columns.len == size).then_some(rows.divisor * columns.divisor)
}

fn sum<T: Float>(terms: &[T]) -> f64 {
    let (chunks, rest) = terms.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for chunk in chunks {
        sums.iter_mut().zip(chunk).for_each(|(sum, term)| *sum += term.to_f64());
    }
    rest.iter().fold(sums.iter().sum(), |sum, term| sum + term.to_f64())
}

/// Sets `output` to the mean of each window of `input`.
pub fn average(output: &Strided<'_>, input: &Strided<'_>, average: &Average) -> Result<()> {
    if output.numel() == 0 {
        return Ok(());
    }
    with_type!(input.dtype(), floats, T => forward::<T>(output, input, average))
}

fn forward<T: Float>(output: &Strided<'_>, input: &Strided<'_>, average: &Average) -> Result<()> {
    let (planes, [h, w], [oh, ow]) = planes(input, output);
    let (rows, columns) = (average.spans(0, h, oh), average.spans(1, w, ow));
    let input = input.read::<T>()?;
    output.write(|output: &mut [T]| {
        parallel::for_rows([output], planes, h * w + 4 * oh * ow, |planes, [output]| {
            if let Some(divisor) = whole_plane(&rows, &columns, h * w) {
                return planes
                    .zip(output)
                    .for_each(|(plane, mean)| *mean = T::of(sum(&input[plane * h * w..][..h * w]) / divisor));
            }
            let mut sums = vec![0.0; w];
            for (plane, output) in planes.zip(output.chunks_mut(oh * ow)) {
                for (rows, output) in rows.iter().zip(output.chunks_mut(ow)) {
                    sums.fill(0.0);
                    for y in rows.positions() {
                        let row = &input[(plane * h + y) * w..][..w];
                        sums.iter_mut().zip(row).for_each(|(sum, term)| *sum += term.to_f64());
                    }
                    for (columns, output) in columns.iter().zip(output) {
                        let sum = columns.positions().fold(0.0, |sum, x| sum + sums[x]);
                        *output = T::of(sum / (rows.divisor * columns.divisor));
                    }
                }
            }
        });
        Ok(())
    })
}

/// Sets `grad_input` to the gradient of [`average`].
pub fn average_backward(grad_input: &Strided<'_>, grad_output: &Strided<'_>, average: &Average) -> Result<()> {
    if grad_input.numel() == 0 {
        return Ok(());
    }
    with_type!(grad_input.dtype(), floats, T => backward::<T>(grad_input, grad_output, average))
}

fn backward<T: Float>(grad_input: &Strided<'_>, grad_output: &Strided<'_>, average: &Average) -> Result<()> {
    let (planes, [h, w], [oh, ow]) = planes(grad_input, grad_output);
    let (rows, columns) = (average.spans(0, h, oh), average.spans(1, w, ow));
    let grad_output = grad_output.read::<T>()?;
    grad_input.write(|grad_input: &mut [T]| {
        parallel::for_rows([grad_input], planes, h * w + 4 * oh * ow, |planes, [grad_input]| {
            if let Some(divisor) = whole_plane(&rows, &columns, h * w) {
                return planes
                    .zip(grad_input.chunks_mut(h * w))
                    .for_each(|(plane, shares)| shares.fill(grad_output[plane] / T::of(divisor)));
            }
            let mut shares = vec![T::ZERO; w];
            for (plane, grad_input) in planes.zip(grad_input.chunks_mut(h * w)) {
                grad_input.fill(T::ZERO);
                for (line, rows) in rows.iter().enumerate() {
                    shares.fill(T::ZERO);
                    for (columns, &grad) in columns.iter().zip(&grad_output[(plane * oh + line) * ow..]) {
                        let share = grad / T::of(rows.divisor * columns.divisor);
                        columns.positions().for_each(|x| shares[x] += share);
                    }
                    for y in rows.positions() {
                        grad_input[y * w..][..w].iter_mut().zip(&shares).for_each(|(sum, &share)| *sum += share);
                    }
                }
            }
        });
        Ok(())
    })
}

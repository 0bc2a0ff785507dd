//! Layer and RMS normalisation, over the rows that the last dimensions make.

use rushlight_base::Result;

use super::or_filled;
use crate::alloc::Buffer;
use crate::number::with_type;
use crate::simd::vectorized;
use crate::{Float, Strided, lanes, parallel, reduce};

/// The time per element, where an addition takes 1.
const COST: usize = 4;
/// Rows whose gradients for the weight and bias are added up in one run.
const BLOCK: usize = 32;

/// What is normalised, and how.
#[derive(Clone, Copy, Debug)]
pub struct RowNorm {
    /// Elements in a row.
    pub len: usize,
    /// Added to the variance.
    pub eps: f64,
    /// Whether the mean is taken out: true for layer normalisation, false for RMS.
    pub centered: bool,
}

impl RowNorm {
    /// Sets `output`, and `stats` `[rows, 2]` to each row's mean and reciprocal deviation.
    pub fn forward(
        &self,
        [output, stats]: [&Strided<'_>; 2],
        input: &Strided<'_>,
        affine: [Option<&Strided<'_>>; 2],
    ) -> Result<()> {
        let (len, rows) = (self.len, input.numel().checked_div(self.len).unwrap_or(0));
        with_type!(input.dtype(), floats, T => {
            let (input, weight, bias) = (input.read::<T>()?, or_filled(affine[0], len, 1.0)?, or_filled(affine[1], len, 0.0)?);
            output.write(|output: &mut [T]| stats.write(|stats: &mut [T]| {
                parallel::for_rows([output, stats], rows, COST * len, |range, [output, stats]| {
                    let outputs = output.chunks_exact_mut(len).zip(stats.chunks_exact_mut(2));
                    vectorized!(|_isa| for (index, (output, stats)) in range.zip(outputs) {
                        stats.copy_from_slice(&self.forward_row(output, &input[index * len..][..len], &weight, &bias));
                    })
                });
                Ok(())
            }))
        })
    }

    #[inline(always)]
    fn forward_row<T: Float>(&self, output: &mut [T], row: &[T], weight: &[T], bias: &[T]) -> [T; 2] {
        let len = row.len() as f64;
        let mean = if self.centered { T::of(lanes::sum([row], |[x]| x) / len) } else { T::ZERO };
        let scale = T::of(1.0 / (lanes::sum([row], |[x]| (x - mean) * (x - mean)) / len + self.eps).sqrt());
        for (((output, &x), &weight), &bias) in output.iter_mut().zip(row).zip(weight).zip(bias) {
            *output = (x - mean) * scale * weight + bias;
        }
        [mean, scale]
    }

    /// Sets the gradients of the input, weight and bias from `[grad, input, stats]`.
    pub fn backward(
        &self,
        grads: [&Strided<'_>; 3],
        from: [&Strided<'_>; 3],
        weight: Option<&Strided<'_>>,
    ) -> Result<()> {
        let (len, rows) = (self.len, from[1].numel().checked_div(self.len).unwrap_or(0));
        let blocks = rows.div_ceil(BLOCK);
        with_type!(from[1].dtype(), floats, T => {
            let (grad, input, stats) = (from[0].read::<T>()?, from[1].read::<T>()?, from[2].read::<T>()?);
            let weight = or_filled(weight, len, 1.0)?;
            let (mut of_weight, mut of_bias) = (Buffer::<T>::new(blocks * len)?, Buffer::<T>::new(blocks * len)?);
            grads[0].write(|result: &mut [T]| {
                let result = crate::Disjoint::new(result);
                parallel::for_rows([&mut of_weight, &mut of_bias], blocks, COST * BLOCK * len, |range, mut sums| {
                    sums.iter_mut().for_each(|sums| sums.fill(0.0));
                    vectorized!(|_isa| for index in range.start * BLOCK..rows.min(range.end * BLOCK) {
                        let (row, at) = (index * len..(index + 1) * len, (index / BLOCK - range.start) * len);
                        // SAFETY: each row belongs to one block, and each block to one range.
                        let result = unsafe { result.part(row.clone()) };
                        let [of_weight, of_bias] = &mut sums;
                        let outputs = [result, &mut of_weight[at..at + len], &mut of_bias[at..at + len]];
                        self.backward_row(outputs, [&grad[row.clone()], &input[row], &weight], stats[2 * index], stats[2 * index + 1]);
                    })
                });
                Ok(())
            })?;
            reduce::add_rows(grads[1], &of_weight)?;
            reduce::add_rows(grads[2], &of_bias)
        })
    }

    #[inline(always)]
    fn backward_row<T: Float>(
        &self,
        [result, of_weight, of_bias]: [&mut [T]; 3],
        [grad, row, weight]: [&[T]; 3],
        mean: T,
        scale: T,
    ) {
        let len = row.len() as f64;
        let shift = if self.centered { T::of(lanes::sum([grad, weight], |[g, w]| g * w) / len) } else { T::ZERO };
        let slope = T::of(lanes::sum([grad, weight, row], |[g, w, x]| g * w * (x - mean)) / len) * scale;
        for (((result, &g), &w), &x) in result.iter_mut().zip(grad).zip(weight).zip(row) {
            *result = (g * w - shift - (x - mean) * scale * slope) * scale;
        }
        for (((of_weight, of_bias), &g), &x) in of_weight.iter_mut().zip(of_bias).zip(grad).zip(row) {
            *of_weight += g * ((x - mean) * scale);
            *of_bias += g;
        }
    }
}

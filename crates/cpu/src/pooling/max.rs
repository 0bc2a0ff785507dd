//! The greatest element of each window.

use std::hint::select_unpredictable;

use rushlight_base::{Result, error};

use super::{Window, planes};
use crate::number::with_type;
use crate::{Disjoint, Float, Number, Strided, parallel};

/// Sets `output` to the greatest element of each window, and `indices` to its position `h * W + w` in the plane.
///
/// Of equal elements the first wins, and of NaNs, which beat any number, the last. A window that holds only padding
/// gives the least value, and the index of the nearest element.
pub fn max(output: &Strided<'_>, indices: &Strided<'_>, input: &Strided<'_>, window: &Window) -> Result<()> {
    assert_eq!(output.shape(), indices.shape());
    if output.numel() == 0 {
        return Ok(());
    }
    with_type!(input.dtype(), numbers, T => forward::<T>(output, indices, input, window))
}

fn forward<T: Number>(output: &Strided<'_>, indices: &Strided<'_>, input: &Strided<'_>, window: &Window) -> Result<()> {
    let (planes, [h, w], [oh, ow]) = planes(input, output);
    let input = input.read::<T>()?;
    let rows: Vec<_> = (0..oh).map(|index| window.clipped(0, index, h)).collect();
    let columns: Vec<_> = (0..ow).map(|index| window.clipped(1, index, w)).collect();
    let cost = 2 * ow * window.size[0].min(h) * window.size[1].min(w);
    let [down, across] = window.dilation;
    output.write(|output: &mut [T]| {
        indices.write(|indices: &mut [i64]| {
            let indices = Disjoint::new(indices);
            parallel::for_rows([output], planes * oh, cost, |lines, [output]| {
                // SAFETY: the ranges of lines are disjoint.
                let indices = unsafe { indices.part(lines.start * ow..lines.end * ow) };
                for ((line, output), indices) in lines.zip(output.chunks_mut(ow)).zip(indices.chunks_mut(ow)) {
                    let (plane, (top, height)) = (&input[line / oh * h * w..][..h * w], rows[line % oh]);
                    for ((output, index), &(left, width)) in output.iter_mut().zip(indices).zip(&columns) {
                        let mut best = T::LOWEST;
                        let mut position = top.min(h.saturating_sub(1)) * w + left.min(w.saturating_sub(1));
                        for y in 0..height {
                            for x in 0..width {
                                let at = (top + y * down) * w + left + x * across;
                                let value = plane[at];
                                position = select_unpredictable((value > best) | value.is_nan(), at, position);
                                // After a NaN, no number may compare greater.
                                best = if value > best { value } else { best };
                                if value.is_nan() {
                                    best = T::HIGHEST;
                                }
                            }
                        }
                        *output = if height * width == 0 { T::LOWEST } else { plane[position] };
                        *index = position as i64;
                    }
                }
            });
            Ok(())
        })
    })
}

/// Sets `grad_input` to the sum of the elements of `grad_output` whose index names it.
///
/// # Errors
/// If an index is outside its plane.
pub fn max_backward(grad_input: &Strided<'_>, grad_output: &Strided<'_>, indices: &Strided<'_>) -> Result<()> {
    assert_eq!(grad_output.shape(), indices.shape());
    with_type!(grad_input.dtype(), floats, T => backward::<T>(grad_input, grad_output, indices))
}

fn backward<T: Float>(grad_input: &Strided<'_>, grad_output: &Strided<'_>, indices: &Strided<'_>) -> Result<()> {
    let (planes, [h, w], [oh, ow]) = planes(grad_input, grad_output);
    let (size, windows) = (h * w, oh * ow);
    let (grad_output, indices) = (grad_output.read::<T>()?, indices.read::<i64>()?);
    grad_input.write(|grad_input: &mut [T]| {
        let grad_input = Disjoint::new(grad_input);
        parallel::try_for_ranges(planes, size + 2 * windows, |planes| {
            for plane in planes {
                // SAFETY: each plane is in one range.
                let sums = unsafe { grad_input.part(plane * size..(plane + 1) * size) };
                sums.fill(T::ZERO);
                for (&index, &term) in indices[plane * windows..][..windows].iter().zip(&grad_output[plane * windows..])
                {
                    let sum = usize::try_from(index).ok().and_then(|index| sums.get_mut(index));
                    *sum.ok_or_else(|| error!(Index, "index {index} is out of range for a plane of {h} by {w}"))? +=
                        term;
                }
            }
            Ok(())
        })
    })
}

//! The greatest element of each window.

use std::hint::select_unpredictable;

use rushlight_base::{DType, Result, error};

use super::{Window, planes};
use crate::alloc::Buffer;
use crate::matmul::matrix::{Matrix, copy};
use crate::number::with_type;
use crate::simd::vectorized;
use crate::{Disjoint, Float, Number, Strided, parallel};

/// The planes that are searched side by side, so that no window size or stride hinders vectors.
const LANES: usize = 16;
/// The most windows of a row that are searched at once.
const WINDOWS: usize = 128;

/// Sets `output` to the greatest element of each window, and `indices` to its position `h * W + w` in the plane.
///
/// Of equal elements the first wins, and of NaNs, which beat any number, the last. A window that holds only padding
/// gives the least value, and the index 0.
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
    let ([down, across], pieces) = (window.dilation, ow.div_ceil(WINDOWS));
    let widest = w.min((WINDOWS.min(ow) - 1) * window.stride[1] + (window.size[1] - 1) * across + 1);
    let cost = 2 * LANES * window.size[0].min(h) * (widest + ow / pieces);
    output.write(|output: &mut [T]| {
        indices.write(|indices: &mut [i64]| {
            let (output, indices) = (Disjoint::new(output), Disjoint::new(indices));
            parallel::try_for_ranges(planes.div_ceil(LANES) * oh * pieces, cost, |items| {
                let mut staged = Buffer::filled(widest * LANES, T::ZERO)?;
                let staged = staged.as_chunks_mut::<LANES>().0;
                let mut winners = Vec::new();
                for item in items {
                    let (first, line, windows) =
                        (item / (oh * pieces) * LANES, item / pieces % oh, parallel::part(ow, pieces, item % pieces));
                    let (planes, (top, height), columns) =
                        (first..planes.min(first + LANES), rows[line], &columns[windows.clone()]);
                    let start = (windows.start * window.stride[1]).saturating_sub(window.padding[1]).min(w);
                    winners.clear();
                    winners.extend(columns.iter().map(|&(left, width)| Winners {
                        values: [T::LOWEST; LANES],
                        indices: [if height * width == 0 { 0 } else { (top * w + left) as i64 }; LANES],
                    }));
                    for row in (0..height).map(|y| (top + y * down) * w) {
                        stage(
                            &mut staged[..widest.min(w - start)],
                            &input[first * h * w + row + start..],
                            h * w,
                            planes.len(),
                        );
                        challenge(&mut winners, columns, across, staged, [row, start]);
                    }
                    for (lane, plane) in planes.enumerate() {
                        let row = (plane * oh + line) * ow;
                        let row = row + windows.start..row + windows.end;
                        // SAFETY: each window of each plane is in one item.
                        let (output, indices) = unsafe { (output.part(row.clone()), indices.part(row)) };
                        for ((output, index), winners) in output.iter_mut().zip(indices).zip(&winners) {
                            (*output, *index) = (winners.values[lane % LANES], winners.indices[lane % LANES]);
                        }
                    }
                }
                Ok(())
            })
        })
    })
}

/// Fills the first `count` lanes of `staged` from runs of `values` that start `step` apart.
fn stage<T: Number>(staged: &mut [[T; LANES]], values: &[T], step: usize, count: usize) {
    assert!(count <= LANES && (count - 1) * step + staged.len() <= values.len());
    if T::DTYPE == DType::F32 {
        let (to, from) = (Matrix::rows(staged.as_mut_ptr().cast(), LANES), Matrix::rows(values.as_ptr().cast(), step));
        // SAFETY: both sides were checked above, and hold `f32`.
        return unsafe { copy::<f32>(to, from.transposed(), staged.len(), count) };
    }
    for lane in 0..count {
        staged.iter_mut().zip(&values[lane * step..]).for_each(|(lanes, &value)| lanes[lane] = value);
    }
}

/// The greatest element so far of one window, in each plane.
#[derive(Clone, Copy)]
struct Winners<T> {
    values: [T; LANES],
    indices: [i64; LANES],
}

/// Lets a row challenge the winners of `windows`, each given by its first column and its width. The row begins at
/// index `row`, and `staged` holds it from column `start` on.
#[inline(never)]
fn challenge<T: Number>(
    winners: &mut [Winners<T>],
    windows: &[(usize, usize)],
    dilation: usize,
    staged: &[[T; LANES]],
    [row, start]: [usize; 2],
) {
    vectorized!(|_isa| for (winners, &(left, width)) in winners.iter_mut().zip(windows) {
        let Winners { values: mut best, mut indices } = *winners;
        for column in (0..width).map(|tap| left + tap * dilation) {
            let (values, index) = (staged[column - start], (row + column) as i64);
            for lane in 0..LANES {
                // No number compares greater than a NaN that is held.
                let wins = (values[lane] > best[lane]) | values[lane].is_nan();
                best[lane] = select_unpredictable(wins, values[lane], best[lane]);
                indices[lane] = select_unpredictable(wins, index, indices[lane]);
            }
        }
        *winners = Winners { values: best, indices };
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

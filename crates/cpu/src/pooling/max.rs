//! The greatest element of each window.

use rushlight_base::{Result, error};

use super::{Window, planes};
use crate::alloc::Buffer;
use crate::number::with_type;
use crate::simd::vectorized;
use crate::{Disjoint, Float, Number, Strided, parallel};

/// The planes that are searched side by side, so that no window size or stride hinders vectors.
const LANES: usize = 16;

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
    let tallest = window.size[0].min(h);
    let cost = 2 * LANES * (tallest * w + ow);
    output.write(|output: &mut [T]| {
        indices.write(|indices: &mut [i64]| {
            let (output, indices) = (Disjoint::new(output), Disjoint::new(indices));
            parallel::try_for_ranges(planes.div_ceil(LANES) * oh, cost, |lines| {
                let (mut staged, mut found) = (Buffer::filled(tallest * w * LANES, T::ZERO)?, Buffer::new(ow * LANES)?);
                let (staged, found) = (staged.as_chunks_mut().0, found.as_chunks_mut().0);
                for (first, line) in lines.map(|line| (line / oh * LANES, line % oh)) {
                    let (planes, (top, height)) = (first..planes.min(first + LANES), rows[line]);
                    let start = |y: usize| (top + y * window.dilation[0]) * w;
                    for (lane, plane) in planes.clone().enumerate() {
                        for y in 0..height {
                            let row = &input[plane * h * w + start(y)..][..w];
                            staged[y * w..].iter_mut().zip(row).for_each(|(lanes, &value)| lanes[lane % LANES] = value);
                        }
                    }
                    search(found, &staged[..height * w], w, &columns, window.dilation);
                    for (lane, plane) in planes.enumerate() {
                        let row = (plane * oh + line) * ow..(plane * oh + line + 1) * ow;
                        // SAFETY: each row of each plane is in one line.
                        let (output, indices) = unsafe { (output.part(row.clone()), indices.part(row)) };
                        let values = &input[plane * h * w..][..h * w];
                        for ((output, index), found) in output.iter_mut().zip(indices).zip(&*found) {
                            let offset = found[lane % LANES];
                            *index = if offset < 0 { 0 } else { start(0) as i64 + offset };
                            *output = if offset < 0 { T::LOWEST } else { values[*index as usize] };
                        }
                    }
                }
                Ok(())
            })
        })
    })
}

/// For each window, given by its first column and its width, sets `found` to the winner's offset in the plane from the
/// first of `rows`, which are `w` long; or to -1 if it is empty.
#[inline(never)]
fn search<T: Number>(
    found: &mut [[i64; LANES]],
    rows: &[[T; LANES]],
    w: usize,
    windows: &[(usize, usize)],
    [down, across]: [usize; 2],
) {
    let height = rows.len().checked_div(w).unwrap_or(0);
    vectorized!(|_isa| for (found, &(left, width)) in found.iter_mut().zip(windows) {
        let mut best = [T::LOWEST; LANES];
        let mut offsets = [if height * width == 0 { -1 } else { left as i64 }; LANES];
        for y in 0..height {
            for x in (0..width).map(|x| left + x * across) {
                let (values, offset) = (rows[y * w + x], (y * down * w + x) as i64);
                for lane in 0..LANES {
                    // No number compares greater than a NaN that is held.
                    let wins = (values[lane] > best[lane]) | values[lane].is_nan();
                    best[lane] = if wins { values[lane] } else { best[lane] };
                    offsets[lane] = if wins { offset } else { offsets[lane] };
                }
            }
        }
        *found = offsets;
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

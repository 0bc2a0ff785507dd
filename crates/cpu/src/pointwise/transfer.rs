//! Moving a tile between two layouts and dtypes.

use rushlight_base::{DType, Result};

use crate::matmul::matrix::{self, Matrix};
use crate::number::with_type;
use crate::simd::vectorized;
use crate::{Float, Number};

/// One side of a transfer: the first element, and the steps in elements.
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub first: *mut u8,
    pub row: isize,
    pub column: isize,
}

/// Copies `rows` by `columns` elements to the first side from the second.
///
/// Both sides must be valid for that many elements of the dtypes that the function was chosen for.
pub(super) type Transfer = unsafe fn(to: Side, from: Side, rows: usize, columns: usize);

pub(super) fn choose(to: DType, from: DType) -> Result<Transfer> {
    Ok(match (to, from) {
        (DType::F32, DType::F32) => transfer_floats::<f32>,
        (DType::F64, DType::F64) => transfer_floats::<f64>,
        (DType::Bool, _) => with_type!(from, numbers, F => transfer::<u8, F, true>),
        (_, DType::Bool) => with_type!(to, numbers, T => transfer::<T, u8, true>),
        _ => with_type!(to, numbers, T => with_type!(from, numbers, F => transfer::<T, F, false>)),
    })
}

/// As `transfer`, but a transposed tile is turned in registers.
///
/// # Safety
/// See [`Transfer`].
unsafe fn transfer_floats<T: Float>(to: Side, from: Side, rows: usize, columns: usize) {
    let as_matrix = |side: Side| Matrix::new(side.first.cast::<T>(), side.row, side.column);
    // SAFETY: the contract is the same, and sides with different steps are never the same elements.
    unsafe {
        if (to.column, from.row) == (1, 1) && from.column.abs() > 1 {
            matrix::copy(as_matrix(to), as_matrix(from), rows, columns);
        } else {
            transfer::<T, T, false>(to, from, rows, columns);
        }
    }
}

/// # Safety
/// See [`Transfer`].
unsafe fn transfer<T: Number, F: Number, const TRUTH: bool>(to: Side, from: Side, rows: usize, columns: usize) {
    #[inline(always)]
    fn convert<T: Number, F: Number, const TRUTH: bool>(value: F) -> T {
        match TRUTH {
            true if value == F::ZERO => T::ZERO,
            true => T::ONE,
            false => value.cast(),
        }
    }
    // SAFETY: every access is to one of the `rows` by `columns` elements that the caller vouches for.
    unsafe {
        vectorized!(|_isa| for row in 0..rows as isize {
            let target = to.first.cast::<T>().offset(row * to.row);
            let source = from.first.cast::<F>().offset(row * from.row);
            match (to.column, from.column) {
                (1, 1) => (0..columns).for_each(|at| *target.add(at) = convert::<T, F, TRUTH>(*source.add(at))),
                (1, -1) => (0..columns).for_each(|at| *target.add(at) = convert::<T, F, TRUTH>(*source.sub(at))),
                (1, 0) => std::slice::from_raw_parts_mut(target, columns).fill(convert::<T, F, TRUTH>(*source)),
                _ => {
                    for at in 0..columns as isize {
                        *target.offset(at * to.column) = convert::<T, F, TRUTH>(*source.offset(at * from.column));
                    }
                }
            }
        })
    }
}

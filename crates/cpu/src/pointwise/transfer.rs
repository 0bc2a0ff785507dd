//! Moving a tile between two layouts and dtypes.

use rushlight_base::{DType, Result};

use crate::Number;
use crate::number::with_type;
use crate::simd::vectorized;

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
        (DType::Bool, _) => with_type!(from, numbers, F => transfer::<u8, F, true>),
        (_, DType::Bool) => with_type!(to, numbers, T => transfer::<T, u8, true>),
        _ => with_type!(to, numbers, T => with_type!(from, numbers, F => transfer::<T, F, false>)),
    })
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

//! Matrices as a pointer and two steps, and copies between them.

use fearless_simd::SimdBase;

use super::tile::{Panels, lanes_and_width, load, store};
use crate::Float;
use crate::simd::{Isa, vectorized};

/// The first element, and the steps in elements to the next row and to the next column. Its user knows its size.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<T> {
    pub first: *mut T,
    pub row: isize,
    pub column: isize,
}

// SAFETY: only `unsafe` code goes through the pointer, and it answers for keeping threads apart.
unsafe impl<T: Sync> Sync for Matrix<T> {}

impl<T: Copy> Matrix<T> {
    #[inline(always)]
    pub(crate) fn new(first: *const T, row: isize, column: isize) -> Self {
        Self { first: first.cast_mut(), row, column }
    }

    /// Rows without gaps, `step` apart.
    #[inline(always)]
    pub(crate) fn rows(first: *const T, step: usize) -> Self {
        Self::new(first, step as isize, 1)
    }

    /// The same steps from `offset` elements on.
    #[inline(always)]
    pub(crate) fn offset(self, offset: isize) -> Self {
        Self { first: self.first.wrapping_offset(offset), ..self }
    }

    /// The part that starts at an element.
    #[inline(always)]
    pub(crate) fn at(self, row: usize, column: usize) -> Self {
        self.offset(row as isize * self.row + column as isize * self.column)
    }

    #[inline(always)]
    pub(crate) fn transposed(self) -> Self {
        Self { row: self.column, column: self.row, ..self }
    }
}

/// Copies `rows` by `columns` elements.
///
/// # Safety
/// Both matrices must be valid for that size and lie apart, and `to` must be this thread's alone.
#[inline(never)]
pub(crate) unsafe fn copy<T: Float>(to: Matrix<T>, from: Matrix<T>, rows: usize, columns: usize) {
    let by_columns = columns == 1 || (rows > 1 && to.row.abs() < to.column.abs());
    let (to, from, rows, columns) =
        if by_columns { (to.transposed(), from.transposed(), columns, rows) } else { (to, from, rows, columns) };
    // SAFETY: the caller's promise, which holds for the transposes too.
    vectorized!(|isa| unsafe { copy_by_rows(isa, to, from, rows, columns) })
}

/// The 128-bit vector.
type Block<S, T> = <<T as Float>::Vector<S> as SimdBase<S>>::Block;

#[inline(always)]
unsafe fn copy_by_rows<S: Isa, T: Float>(isa: S, to: Matrix<T>, from: Matrix<T>, rows: usize, columns: usize) {
    let side = Block::<S, T>::LEN;
    // SAFETY: each branch stays within `rows` by `columns`, given the steps and least sizes that it checks.
    unsafe {
        match (to.column, from.column) {
            (1, 1) if columns >= T::Vector::<S>::LEN => copy_runs::<S, T, T::Vector<S>>(isa, to, from, rows, columns),
            (1, 1) if columns >= side => copy_runs::<S, T, Block<S, T>>(isa, to, from, rows, columns),
            (1, 0) => {
                for row in 0..rows {
                    let (to, value) = (to.at(row, 0).first, *from.at(row, 0).first);
                    (0..columns).for_each(|column| to.add(column).write(value));
                }
            }
            (1, _) if from.row == 1 && rows >= side && columns >= side => transpose(isa, to, from, rows, columns),
            _ => {
                for row in 0..rows {
                    for column in 0..columns {
                        to.at(row, column).first.write(*from.at(row, column).first);
                    }
                }
            }
        }
    }
}

/// Copies rows of at least one vector. The last vector of a row overlaps the one before, so no scalar loop is left.
#[inline(always)]
unsafe fn copy_runs<S: Isa, T: Float, V: SimdBase<S, Element = T>>(
    isa: S,
    to: Matrix<T>,
    from: Matrix<T>,
    rows: usize,
    columns: usize,
) {
    for row in 0..rows {
        let (to, from) = (to.at(row, 0).first, from.at(row, 0).first);
        for index in 0..columns.div_ceil(V::LEN) {
            let column = (index * V::LEN).min(columns - V::LEN);
            // SAFETY: the vector ends at or before the end of the row.
            unsafe { store(to.add(column), load::<S, V>(isa, from.add(column))) }
        }
    }
}

/// Copies columns without gaps to rows without gaps, by squares of 128-bit vectors, whose shuffles are cheap on every
/// processor. The last squares overlap the ones before.
#[inline(always)]
unsafe fn transpose<S: Isa, T: Float>(isa: S, to: Matrix<T>, from: Matrix<T>, rows: usize, columns: usize) {
    // A band of rows takes whole cache lines from the columns, which may be too far apart to stay cached.
    const BAND: usize = 16;
    let side = Block::<S, T>::LEN;
    let (to, from) = (Matrix { column: 1, ..to }, Matrix { row: 1, ..from });
    let mut top = 0;
    while top < rows {
        let bottom = rows.min(top + BAND);
        for index in 0..columns.div_ceil(side) {
            let column = (index * side).min(columns - side);
            let mut row = top;
            while row < bottom {
                let (to, from) = (to.at(row.min(rows - side), column), from.at(row.min(rows - side), column));
                // SAFETY: the square ends at or before the last row and column.
                unsafe {
                    let first: Block<S, T> = load(isa, from.first);
                    let second: Block<S, T> = load(isa, from.at(0, 1).first);
                    if side == 2 {
                        let (upper, lower) = first.interleave(second);
                        store(to.first, upper);
                        store(to.at(1, 0).first, lower);
                    } else {
                        let even = first.interleave(load::<S, Block<S, T>>(isa, from.at(0, 2).first));
                        let odd = second.interleave(load::<S, Block<S, T>>(isa, from.at(0, 3).first));
                        let (upper, lower) = (even.0.interleave(odd.0), even.1.interleave(odd.1));
                        store(to.first, upper.0);
                        store(to.at(1, 0).first, upper.1);
                        store(to.at(2, 0).first, lower.0);
                        store(to.at(3, 0).first, lower.1);
                    }
                }
                row += side;
            }
        }
        top = bottom;
    }
}

/// Copies a matrix into panels without gaps. The last is filled up with zeros, since stale subnormals would be slow.
///
/// # Safety
/// As for [`copy`], where `to` has room for `rows` times `columns` rounded up to whole panels.
pub(crate) unsafe fn pack<T: Float>(to: *mut T, from: Matrix<T>, rows: usize, columns: usize) -> Panels<T> {
    let width = lanes_and_width::<T>().1;
    let whole = if from.column == 1 { columns / width } else { 0 };
    // SAFETY: each panel is `rows` by `width` elements of `to`, and takes only columns that `from` has.
    unsafe {
        vectorized!(|isa| pack_rows(isa, to, from, rows, whole));
        for column in (whole * width..columns).step_by(width) {
            let (panel, taken) = (to.add(column * rows), width.min(columns - column));
            if taken < width {
                panel.write_bytes(0, rows * width);
            }
            copy(Matrix::rows(panel, width), from.at(0, column), rows, taken);
        }
    }
    Panels { first: to, row: width as isize, panel: (rows * width) as isize }
}

/// Fills whole panels from rows without gaps, a few rows at a time, so that the source is read in order.
#[inline(always)]
unsafe fn pack_rows<S: Isa, T: Float>(isa: S, to: *mut T, from: Matrix<T>, rows: usize, panels: usize) {
    const BAND: usize = 8;
    let lanes = T::Vector::<S>::LEN;
    let width = lanes * super::tile::vectors::<S>();
    for top in (0..rows).step_by(BAND) {
        for panel in 0..panels {
            for row in top..rows.min(top + BAND) {
                for column in (0..width).step_by(lanes) {
                    // SAFETY: the vector is within one row of one of the whole panels.
                    unsafe {
                        let vector: T::Vector<S> = load(isa, from.at(row, 0).first.add(panel * width + column));
                        store(to.add((panel * rows + row) * width + column), vector);
                    }
                }
            }
        }
    }
}

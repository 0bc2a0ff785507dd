//! The micro-kernel that matrix products, convolution and attention share.
//!
//! It keeps a tile of the output in registers, and for each step of the sum multiplies a few vectors of B by one number
//! of A per row. It finds that number by adding two offsets from tables, so A may be a strided matrix, a packed one or
//! the patches of an image, and is read where it lies. Each element is one chain of multiply-adds in the order of the
//! table, so its bits do not depend on which tile holds it.

use std::ops::Range;

use fearless_simd::{SimdBase, SimdFloat};

use crate::Float;
use crate::simd::{Isa, vectorized};

/// The most rows in a tile. Their pointers must fit in the integer registers.
pub(crate) const HEIGHT: usize = 6;
/// Every panel width divides this.
pub(crate) const WIDEST: usize = 64;

/// The vectors in a row of a tile: as many as leave registers for a row of B and a number of A.
pub(crate) const fn vectors<S: Isa>() -> usize {
    if S::REGISTERS >= 32 { 4 } else { 2 }
}

/// The elements in a vector, and the columns in a panel.
#[inline]
pub(crate) fn lanes_and_width<T: Float>() -> (usize, usize) {
    #[inline(always)]
    fn of<S: Isa, T: Float>(_: S) -> (usize, usize) {
        (T::Vector::<S>::LEN, T::Vector::<S>::LEN * vectors::<S>())
    }
    vectorized!(|isa| of::<_, T>(isa))
}

/// # Safety
/// A vector's worth of elements at `from` must be readable.
#[inline(always)]
pub(crate) unsafe fn load<S: Isa, V: SimdBase<S>>(isa: S, from: *const V::Element) -> V {
    // SAFETY: the caller vouches for these elements.
    V::from_slice(isa, unsafe { std::slice::from_raw_parts(from, V::LEN) })
}

/// # Safety
/// A vector's worth of elements at `to` must be writable.
#[inline(always)]
pub(crate) unsafe fn store<S: Isa, V: SimdBase<S>>(to: *mut V::Element, vector: V) {
    // SAFETY: the caller vouches for these elements, and the array holds exactly that many.
    unsafe { to.cast::<V::Array>().write_unaligned(vector.to_array()) }
}

/// Where one row starts in A and in the output.
#[derive(Clone, Copy, Default)]
pub(crate) struct Row {
    pub a: isize,
    pub out: isize,
}

/// A matrix cut into panels of columns. Element `(k, j)` is at `k * row + j / width * panel + j % width`.
#[derive(Clone, Copy)]
pub(crate) struct Panels<T> {
    pub first: *const T,
    pub row: isize,
    pub panel: isize,
}

/// What the sums are added to.
#[derive(Clone, Copy)]
pub(crate) enum Start<T> {
    Zero,
    /// What the output holds.
    Output,
    /// One number per column.
    Bias(*const T),
}

/// `out[row.out + j] = start + Σₖ a[row.a + depth[k]] · b[k, j]` for each of `rows` and each `j` below `columns`.
#[derive(Clone, Copy)]
pub(crate) struct Product<'a, T> {
    pub out: *mut T,
    pub a: *const T,
    pub b: Panels<T>,
    pub rows: &'a [Row],
    pub depth: &'a [isize],
    pub columns: usize,
    pub start: Start<T>,
}

impl<T: Float> Product<'_, T> {
    /// Computes the product.
    ///
    /// # Safety
    /// Every element that the formula names must be valid, and B's rows readable up to a whole number of vectors. The
    /// output must overlap nothing else and be this thread's alone.
    pub(crate) unsafe fn run(&self) {
        // SAFETY: the caller's promise.
        vectorized!(|isa| unsafe { self.by_width(isa) })
    }

    /// As [`Product::run`], but each lane has an A of its own: column `j` reads `a[row.a + depth[k] + j % lanes]`.
    ///
    /// # Safety
    /// As for [`Product::run`], and `columns` must be a whole number of vectors.
    pub(crate) unsafe fn run_lanewise(&self) {
        // SAFETY: the caller's promise.
        vectorized!(|isa| unsafe { self.by_height::<_, 1, true>(isa, 0..self.columns) })
    }

    /// Cuts the columns into runs that take tiles of one width.
    #[inline(always)]
    unsafe fn by_width<S: Isa>(&self, isa: S) {
        let lanes = T::Vector::<S>::LEN;
        let end_of_whole =
            |vectors: usize| (self.columns.div_ceil(lanes) / vectors * vectors * lanes).min(self.columns);
        let mut done = 0;
        // SAFETY: the runs make up the columns, and each is a whole number of its tiles but for part of one vector.
        unsafe {
            if const { vectors::<S>() == 4 } {
                done = end_of_whole(4);
                self.by_height::<S, 4, false>(isa, 0..done);
            }
            self.by_height::<S, 2, false>(isa, done..end_of_whole(2));
            self.by_height::<S, 1, false>(isa, end_of_whole(2)..self.columns);
        }
    }

    /// Cuts the rows into strips of nearly equal height, since a low tile has too few sums to hide their latency.
    #[inline(always)]
    unsafe fn by_height<S: Isa, const V: usize, const LANEWISE: bool>(&self, isa: S, columns: Range<usize>) {
        let mut rest = self.rows;
        while !rest.is_empty() && !columns.is_empty() {
            let strips = rest.len().div_ceil(HEIGHT);
            let mut height = HEIGHT;
            while (height - 1) * strips >= rest.len() {
                height -= 1;
            }
            let rows;
            (rows, rest) = rest.split_at((rest.len() - (height - 1) * strips) * height);
            let kernel = match height {
                1 => Self::strips::<S, 1, V, LANEWISE>,
                2 => Self::strips::<S, 2, V, LANEWISE>,
                3 => Self::strips::<S, 3, V, LANEWISE>,
                4 => Self::strips::<S, 4, V, LANEWISE>,
                5 => Self::strips::<S, 5, V, LANEWISE>,
                _ => Self::strips::<S, 6, V, LANEWISE>,
            };
            // SAFETY: these are some of the rows and columns that the caller vouches for.
            unsafe { kernel(self, isa, rows, columns.clone()) }
        }
    }

    /// Tiles of `R` rows by `V` vectors. A strip of A stays in the first cache while the panels of B stream past it.
    #[inline(never)]
    unsafe fn strips<S: Isa, const R: usize, const V: usize, const LANEWISE: bool>(
        &self,
        isa: S,
        rows: &[Row],
        columns: Range<usize>,
    ) {
        isa.vectorize(
            #[inline(always)]
            || {
                for rows in rows.as_chunks::<R>().0 {
                    let mut column = columns.start;
                    while column < columns.end {
                        // SAFETY: the tile is within the rows and columns that the caller vouches for.
                        unsafe { self.tile::<S, R, V, LANEWISE>(isa, rows, column) };
                        column += V * T::Vector::<S>::LEN;
                    }
                }
            },
        );
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]
    unsafe fn tile<S: Isa, const R: usize, const V: usize, const LANEWISE: bool>(
        &self,
        isa: S,
        rows: &[Row; R],
        column: usize,
    ) {
        let lanes = T::Vector::<S>::LEN;
        let width = lanes * vectors::<S>();
        let zero = T::Vector::<S>::splat(isa, T::ZERO);
        let mut sums = [[zero; V]; R];
        let mut a = [self.a; R];
        for r in 0..R {
            a[r] = self.a.wrapping_offset(rows[r].a);
        }
        let mut b = self.b.first.wrapping_offset((column / width) as isize * self.b.panel).wrapping_add(column % width);
        // SAFETY: A is read at the sums of the tables, B up to a whole vector, and the output and bias below `columns`.
        unsafe {
            for &offset in self.depth {
                let mut factors = [zero; V];
                for v in 0..V {
                    factors[v] = load(isa, b.add(v * lanes));
                }
                for r in 0..R {
                    let a = a[r].wrapping_offset(offset);
                    let a = if LANEWISE { load(isa, a) } else { T::Vector::<S>::splat(isa, *a) };
                    for v in 0..V {
                        sums[r][v] = a.mul_add(factors[v], sums[r][v]);
                    }
                }
                b = b.wrapping_offset(self.b.row);
            }
            if column + V * lanes > self.columns {
                let mut spilled = std::mem::MaybeUninit::<[[T::Vector<S>; V]; R]>::uninit();
                let spilled = spilled.as_mut_ptr().cast::<T>();
                for r in 0..R {
                    for v in 0..V {
                        store(spilled.add((r * V + v) * lanes), sums[r][v]);
                    }
                }
                return self.finish_edge(rows, column, spilled, V * lanes);
            }
            let (start, per_row) = match self.start {
                Start::Zero => (None, 0),
                Start::Output => (Some(self.out.cast_const()), 1),
                Start::Bias(bias) => (Some(bias), 0),
            };
            if let Some(start) = start {
                for r in 0..R {
                    for v in 0..V {
                        sums[r][v] +=
                            load::<S, T::Vector<S>>(isa, start.offset(rows[r].out * per_row).add(column + v * lanes));
                    }
                }
            }
            for r in 0..R {
                let out = self.out.offset(rows[r].out).add(column);
                for v in 0..V {
                    store(out.add(v * lanes), sums[r][v]);
                }
            }
        }
    }

    /// Stores a tile whose last vector hangs over the last column.
    #[inline(never)]
    unsafe fn finish_edge(&self, rows: &[Row], column: usize, sums: *const T, step: usize) {
        for (index, row) in rows.iter().enumerate() {
            // SAFETY: `sums` holds a row of `step` numbers for each of `rows`, which reaches past the last column.
            unsafe {
                let out = self.out.offset(row.out);
                for j in column..self.columns {
                    let sum = *sums.add(index * step + j - column);
                    *out.add(j) = match self.start {
                        Start::Zero => sum,
                        Start::Output => sum + *out.add(j),
                        Start::Bias(bias) => sum + *bias.add(j),
                    };
                }
            }
        }
    }
}

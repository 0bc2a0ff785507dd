//! Products with so few columns that vectors are better laid along the sum.

use fearless_simd::{SimdBase, SimdFloat};

use super::matrix::Matrix;
use super::tile::load;
use crate::Float;
use crate::simd::{Isa, vectorized};

/// The rows of A that are summed side by side.
const ROWS: usize = 4;

/// Adds `a · b` to `out`, for sizes `[m, k, n]`.
///
/// # Safety
/// The matrices must be valid for those sizes, A's rows and B's columns must have no gaps, and `out` must overlap
/// neither and be this thread's alone.
#[inline(never)]
pub(crate) unsafe fn add_dots<T: Float>(out: Matrix<T>, a: Matrix<T>, b: Matrix<T>, [m, k, n]: [usize; 3]) {
    // SAFETY: the tiles stay within the sizes that the caller vouches for.
    vectorized!(|isa| unsafe {
        for row in (0..m).step_by(ROWS) {
            let (a, rows) = (a.at(row, 0), ROWS.min(m - row));
            for pair in 0..n / 2 {
                tile::<_, T, 2>(isa, out.at(row, 2 * pair), a, b.at(0, 2 * pair), rows, k);
            }
            if n % 2 == 1 {
                tile::<_, T, 1>(isa, out.at(row, n - 1), a, b.at(0, n - 1), rows, k);
            }
        }
    })
}

#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]
unsafe fn tile<S: Isa, T: Float, const C: usize>(
    isa: S,
    out: Matrix<T>,
    a: Matrix<T>,
    b: Matrix<T>,
    rows: usize,
    k: usize,
) {
    let lanes = T::Vector::<S>::LEN;
    let zero = T::Vector::<S>::splat(isa, T::ZERO);
    let mut sums = [[zero; C]; ROWS];
    // Missing rows repeat the last one.
    let mut starts = [a.first; ROWS];
    for r in 0..ROWS {
        starts[r] = a.at(r.min(rows - 1), 0).first;
    }
    // SAFETY: only the first `k` elements of `rows` rows and `C` columns are read, and only their sums written.
    unsafe {
        for index in 0..k / lanes {
            let mut factors = [zero; C];
            for c in 0..C {
                factors[c] = load(isa, b.at(0, c).first.add(index * lanes));
            }
            for r in 0..ROWS {
                let a: T::Vector<S> = load(isa, starts[r].add(index * lanes));
                for c in 0..C {
                    sums[r][c] = a.mul_add(factors[c], sums[r][c]);
                }
            }
        }
        let mut totals = [[T::ZERO; C]; ROWS];
        for r in 0..ROWS {
            for c in 0..C {
                totals[r][c] = sums[r][c].reduce_sum();
            }
        }
        for index in k - k % lanes..k {
            for r in 0..ROWS {
                for c in 0..C {
                    totals[r][c] = (*starts[r].add(index)).fma::<S>(*b.at(0, c).first.add(index), totals[r][c]);
                }
            }
        }
        for r in 0..ROWS {
            for c in 0..C {
                if r < rows {
                    *out.at(r, c).first += totals[r][c];
                }
            }
        }
    }
}

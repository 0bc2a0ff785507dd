//! Products that are over before planning them would be: a short dot product, and a few rows times one panel.

use std::slice::from_raw_parts;

use smallvec::SmallVec;

use super::blocked::LONGEST_DOT;
use super::problem::Problem;
use super::thin::dot;
use super::tile::{CONSECUTIVE, DEEPEST, Panels, Product, Row, Start, lanes_and_width};
use crate::Float;

const MOST_ROWS: usize = 64;
/// The most elements in A.
const LARGEST: usize = 8192;

/// Computes the product if it is one of those, and says whether it did.
///
/// # Safety
/// The matrices must be valid for the sizes, none of which is zero, and the output be this thread's alone.
#[inline]
pub(super) unsafe fn multiply<T: Float>(&Problem { m, k, n, out, a, b, bias }: &Problem<T>) -> bool {
    if a.column != 1 || m > MOST_ROWS || k > LONGEST_DOT {
        return false;
    }
    if (m, n, b.row) == (1, 1, 1) {
        // SAFETY: both operands are `k` elements without gaps, and the output and the bias are one each.
        unsafe {
            let sum = dot(from_raw_parts(a.first, k), from_raw_parts(b.first, k));
            *out.first = bias.map_or(sum, |bias| sum + *bias.first);
        }
        return true;
    }
    let (lanes, width) = lanes_and_width::<T>();
    let has_rows = b.column == 1 && out.column == 1 && bias.is_none_or(|bias| (bias.row, bias.column) == (0, 1));
    if !has_rows || n > width || n & (lanes - 1) != 0 || k > DEEPEST || m * k > LARGEST {
        return false;
    }
    let mut rows = SmallVec::<[Row; MOST_ROWS]>::new();
    rows.extend((0..m as isize).map(|row| Row { a: row * a.row, out: row * out.row }));
    let (b, start) =
        (Panels { first: b.first, row: b.row, panel: 0 }, bias.map_or(Start::Zero, |bias| Start::Bias(bias.first)));
    // SAFETY: the tables describe A and the output as they lie, and B is one panel whose rows are whole vectors.
    unsafe {
        Product { out: out.first, a: a.first, b, rows: &rows, depth: &CONSECUTIVE[..k], columns: n, start }.run()
    };
    true
}

//! One product of two matrices, and the ways to look at it.

use std::ops::Range;

use super::matrix::Matrix;

/// `out = a · b + bias`, where `out` is `m` by `n` and the sum has `k` terms.
#[derive(Clone, Copy)]
pub(super) struct Problem<T> {
    pub m: usize,
    pub k: usize,
    pub n: usize,
    pub out: Matrix<T>,
    pub a: Matrix<T>,
    pub b: Matrix<T>,
    /// Of the size of `out`, with a step of zero where it is repeated.
    pub bias: Option<Matrix<T>>,
}

impl<T: Copy> Problem<T> {
    /// The same sums as `outᵀ = bᵀ · aᵀ`.
    #[inline]
    pub(super) fn transposed(&self) -> Self {
        let (out, bias) = (self.out.transposed(), self.bias.map(Matrix::transposed));
        Self { m: self.n, k: self.k, n: self.m, out, a: self.b.transposed(), b: self.a.transposed(), bias }
    }

    /// Some of the rows, terms and columns.
    #[inline]
    pub(super) fn part(&self, rows: Range<usize>, terms: Range<usize>, columns: Range<usize>) -> Self {
        Self {
            m: rows.len(),
            k: terms.len(),
            n: columns.len(),
            out: self.out.at(rows.start, columns.start),
            a: self.a.at(rows.start, terms.start),
            b: self.b.at(terms.start, columns.start),
            bias: self.bias.map(|bias| bias.at(rows.start, columns.start)),
        }
    }

    /// The problem at these offsets from `out`, `a` and `b`.
    #[inline]
    pub(super) fn offset(&self, [out, a, b]: [isize; 3]) -> Self {
        Self { out: self.out.offset(out), a: self.a.offset(a), b: self.b.offset(b), ..*self }
    }
}

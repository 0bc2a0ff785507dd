//! Where a tensor's elements lie in its storage.

use std::ops::Range;

use smallvec::smallvec;

use crate::shape::{self, PerDim};
use crate::{Result, Shape, ensure};

/// The step, in elements, along each dimension. Steps may be zero or negative.
pub type Strides = PerDim<isize>;

/// A shape, its strides, and the position of the first element.
#[derive(Debug, PartialEq, Eq)]
pub struct Layout {
    /// The size of each dimension.
    pub shape: Shape,
    /// The step along each dimension.
    pub strides: Strides,
    /// The position of the element whose indices are all zero. It means nothing if there are no elements.
    pub offset: isize,
}

impl Clone for Layout {
    #[inline]
    fn clone(&self) -> Self {
        Self { shape: self.shape.clone(), strides: shape::copy_of(&self.strides), offset: self.offset }
    }
}

impl Layout {
    /// The row-major layout.
    #[inline]
    pub fn contiguous(shape: impl Into<Shape>) -> Self {
        let shape = shape.into();
        let order = (0..shape.len()).rev();
        Self::dense(shape, order)
    }

    /// The layout without gaps whose dimensions vary in `order`, fastest first.
    ///
    /// The strides of a shape that [`Layout::check`] refuses are meaningless.
    #[inline]
    pub fn dense(shape: Shape, order: impl IntoIterator<Item = usize>) -> Self {
        let mut strides: Strides = smallvec![0; shape.len()];
        let mut step = 1isize;
        for dim in order {
            strides[dim] = step;
            step = step.wrapping_mul(shape[dim].max(1) as isize);
        }
        Self { shape, strides, offset: 0 }
    }

    /// The layout without gaps in which dimension 1 varies fastest.
    pub fn channels_last(shape: Shape) -> Self {
        let order = channels_last_order(shape.len());
        Self::dense(shape, order)
    }

    /// The layout that PyTorch gives an element-wise result of `shape`: without gaps, and with dimensions in the
    /// order of the operands' strides, the earlier operand deciding.
    #[inline]
    pub fn following(shape: Shape, operands: &[&Layout]) -> Self {
        if operands.iter().all(|operand| operand.is_contiguous() && operand.shape == shape) {
            return Self::contiguous(shape);
        }
        let strides: PerDim<Strides> = operands.iter().map(|operand| operand.broadcast_strides(&shape)).collect();
        let is_slower = |a: usize, b: usize| {
            strides.iter().find_map(|strides| match (strides[a].abs(), strides[b].abs()) {
                (0, _) | (_, 0) => None,
                (x, y) if x == y => (shape[a] > shape[b]).then_some(true),
                (x, y) => Some(x > y),
            })
        };
        // Not a total order, so this must be an insertion sort that steps over undecided pairs.
        let mut order: PerDim<usize> = (0..shape.len()).rev().collect();
        for next in 1..order.len() {
            let mut at = next;
            for before in (0..next).rev() {
                match is_slower(order[before], order[at]) {
                    Some(true) => {
                        order.swap(before, at);
                        at = before;
                    }
                    Some(false) => break,
                    None => {}
                }
            }
        }
        Self::dense(shape, order)
    }

    /// The layout of a copy: these strides if they have no gaps, else ones in the same order that have none.
    pub fn preserved(&self) -> Self {
        if self.is_dense() { Self { offset: 0, ..self.clone() } } else { Self::following(self.shape.clone(), &[self]) }
    }

    /// The number of dimensions.
    #[inline]
    pub fn ndim(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    #[inline]
    pub fn numel(&self) -> usize {
        self.shape.numel()
    }

    /// Checks that every element lies within `capacity` elements. Kernels trust a layout that passed.
    pub fn check(&self, capacity: usize) -> Result<()> {
        let Self { shape, strides, offset } = self;
        ensure!(shape.len() == strides.len(), Runtime, "the shape {shape:?} and strides {strides:?} differ in length");
        shape::check(shape)?;
        // Strides and offsets that address nothing are bounded too, so that no view's arithmetic on them overflows.
        const LIMIT: usize = isize::MAX as usize / 16;
        let dims = shape.iter().zip(strides);
        let reach = dims.fold(offset.unsigned_abs(), |reach, (&size, stride)| {
            reach.saturating_add(size.max(1).saturating_mul(stride.unsigned_abs()))
        });
        ensure!(
            reach / shape::MAX_DIMS <= LIMIT / 8,
            Runtime,
            "the shape {shape:?} with strides {strides:?} overflows"
        );
        let span = self.span();
        ensure!(
            span.is_empty() || (span.start >= 0 && span.end as usize <= capacity),
            Runtime,
            "the shape {shape:?} with strides {strides:?} and offset {offset} is out of bounds for a storage of \
             {capacity} elements"
        );
        Ok(())
    }

    /// The positions from the lowest element to the highest.
    #[inline]
    pub fn span(&self) -> Range<isize> {
        let mut span = self.offset..self.offset + 1;
        for (&size, &stride) in self.shape.iter().zip(&self.strides) {
            if size == 0 {
                return 0..0;
            }
            let reach = (size as isize - 1) * stride;
            if reach < 0 { span.start += reach } else { span.end += reach }
        }
        span
    }

    /// Whether the elements lie in row-major order without gaps.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        is_contiguous(&self.shape, &self.strides)
    }

    /// Whether there are four or five dimensions, without gaps, of which dimension 1 varies fastest.
    pub fn is_channels_last(&self) -> bool {
        matches!(self.ndim(), 4 | 5) && is_dense_in(&self.shape, &self.strides, channels_last_order(self.ndim()))
    }

    /// Whether the strides have the channels-last order, with or without gaps, and cannot be taken for row-major.
    /// Convolution, pooling and batch normalisation then give a channels-last result.
    pub fn suggests_channels_last(&self) -> bool {
        if !matches!(self.ndim(), 4 | 5) || self.strides[1] == 0 {
            return false;
        }
        let mut least = self.strides[1];
        channels_last_order(self.ndim()).all(|dim| {
            let in_order = self.shape[dim] > 0 && self.strides[dim] >= least && (dim > 0 || least != self.strides[1]);
            least = self.strides[dim] * self.shape[dim] as isize;
            in_order
        })
    }

    /// Whether the elements fill their span, each once, with positive strides.
    #[inline]
    pub fn is_dense(&self) -> bool {
        self.is_contiguous() || is_dense_in(&self.shape, &self.strides, fastest_first(&self.strides))
    }

    /// Whether two indices may name one element. It errs towards `true` for interleaved dimensions.
    #[inline]
    pub fn may_overlap_itself(&self) -> bool {
        if self.is_contiguous() {
            return false;
        }
        let mut reach = 0;
        fastest_first(&self.strides).into_iter().filter(|&dim| self.shape[dim] > 1).any(|dim| {
            let stride = self.strides[dim].unsigned_abs();
            let overlaps = stride <= reach;
            reach += stride * (self.shape[dim] - 1);
            overlaps
        })
    }

    /// The strides that read this layout as one of `shape`, to which it must broadcast.
    #[inline]
    pub fn broadcast_strides(&self, shape: &[usize]) -> Strides {
        broadcast_strides(&self.shape, &self.strides, shape)
    }

    /// The same elements in row-major order under `shape`, if strides can express that.
    pub fn reshaped(&self, shape: Shape) -> Option<Self> {
        if shape == self.shape {
            return Some(self.clone());
        }
        if self.is_contiguous() {
            return Some(Self { offset: self.offset, ..Self::contiguous(shape) });
        }
        // New dimensions are dealt out, last first, to each run of old ones that has a single step.
        let mut strides: Strides = smallvec![0; shape.len()];
        let mut old = self.shape.iter().zip(&self.strides).rev().filter(|&(&size, _)| size > 1).peekable();
        let mut new = (0..shape.len()).rev().peekable();
        while let Some((&size, &step)) = old.next() {
            let mut run = size;
            while let Some((&size, _)) = old.next_if(|&(_, &stride)| stride == step * run as isize) {
                run *= size;
            }
            let mut dealt = 1;
            while let Some(dim) = new.next_if(|&dim| dealt < run || shape[dim] == 1) {
                strides[dim] = step * dealt as isize;
                dealt *= shape[dim];
            }
            if dealt != run {
                return None;
            }
        }
        Some(Self { shape, strides, offset: self.offset })
    }

    /// The layout whose dimension `i` is this one's `order[i]`.
    pub fn permuted(&self, order: &[usize]) -> Self {
        Self {
            shape: order.iter().map(|&dim| self.shape[dim]).collect(),
            strides: order.iter().map(|&dim| self.strides[dim]).collect(),
            offset: self.offset,
        }
    }
}

/// The number of elements, and whether there are some and `strides` are exactly those of [`Layout::contiguous`].
#[inline]
pub fn count_and_check_row_major(shape: &[usize], strides: &[isize]) -> (usize, bool) {
    let (mut count, mut is_row_major) = (1usize, true);
    for (&size, &stride) in shape.iter().zip(strides).rev() {
        is_row_major &= stride == count as isize;
        count = count.saturating_mul(size);
    }
    (count, is_row_major && count > 0)
}

/// Whether `strides` lay out `shape` in row-major order without gaps.
#[inline]
pub fn is_contiguous(shape: &[usize], strides: &[isize]) -> bool {
    is_dense_in(shape, strides, (0..shape.len()).rev())
}

/// Whether `strides` lay out `shape` without gaps, with dimensions that vary in `order`, fastest first.
#[inline]
pub fn is_dense_in(shape: &[usize], strides: &[isize], order: impl IntoIterator<Item = usize>) -> bool {
    let mut step = 1;
    let dense = order.into_iter().all(|dim| {
        let in_step = shape[dim] == 1 || strides[dim] == step;
        step *= shape[dim] as isize;
        in_step
    });
    dense || shape.contains(&0)
}

/// The dimensions by the length of their step; of two that tie, the later comes first.
#[inline]
pub fn fastest_first(strides: &[isize]) -> PerDim<usize> {
    let mut order: PerDim<usize> = (0..strides.len()).rev().collect();
    order.sort_by_key(|&dim| strides[dim].unsigned_abs());
    order
}

/// The strides that read `shape` with `strides` as `target`, to which it must broadcast.
#[inline]
pub fn broadcast_strides(shape: &[usize], strides: &[isize], target: &[usize]) -> Strides {
    let lead = target.len() - shape.len();
    let stride = |dim: usize| dim.checked_sub(lead).filter(|&own| shape[own] == target[dim]).map(|own| strides[own]);
    (0..target.len()).map(|dim| stride(dim).unwrap_or(0)).collect()
}

/// The dimensions of a channels-last layout, fastest first.
pub fn channels_last_order(ndim: usize) -> impl Iterator<Item = usize> {
    [1].into_iter().chain((2..ndim).rev()).chain([0])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn positions(layout: &Layout) -> Vec<isize> {
        layout.shape.iter().zip(&layout.strides).fold(vec![layout.offset], |outer, (&size, &stride)| {
            outer.iter().flat_map(|start| (0..size as isize).map(move |index| start + index * stride)).collect()
        })
    }

    fn layouts() -> impl Strategy<Value = Layout> {
        (prop::collection::vec((0..5usize, -6..13isize), 0..4), 0..30isize).prop_map(|(dims, offset)| Layout {
            shape: dims.iter().map(|dim| dim.0).collect(),
            strides: dims.iter().map(|dim| dim.1).collect(),
            offset,
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn check_accepts_exactly_what_is_in_bounds(layout in layouts(), capacity in 0..60isize) {
            let inside = positions(&layout).iter().all(|position| (0..capacity).contains(position));
            prop_assert_eq!(layout.check(capacity as usize).is_ok(), inside);
        }

        #[test]
        fn reshaping_keeps_the_order_of_elements(layout in layouts(), first in 1..5i64) {
            let shape = shape::infer(&[first, 1, -1], layout.numel());
            if let Some(reshaped) = shape.ok().and_then(|shape| layout.reshaped(shape)) {
                prop_assert_eq!(positions(&reshaped), positions(&layout));
            }
        }

        #[test]
        fn no_overlap_is_missed(layout in layouts()) {
            let distinct: std::collections::HashSet<_> = positions(&layout).into_iter().collect();
            prop_assert!(layout.may_overlap_itself() || distinct.len() == layout.numel());
        }
    }

    #[test]
    fn huge_sizes_and_strides_are_refused() {
        assert!(Layout::contiguous([usize::MAX, 2]).check(usize::MAX).is_err());
        assert!(Layout::contiguous([1 << 40, 0, 1 << 40]).check(usize::MAX).is_err());
        assert!(Layout { shape: [3].into(), strides: smallvec![isize::MIN], offset: 0 }.check(usize::MAX).is_err());
    }
}

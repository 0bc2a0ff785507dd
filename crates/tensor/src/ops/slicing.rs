//! Views of some of a tensor's elements.

use super::prelude::*;
use crate::dispatch::view::{part, views};

/// The most views that one call makes.
const MAX_PIECES: usize = 1 << 26;

/// As `wrap_dim`, but a tensor with no dimensions has none.
pub(super) fn existing_dim(dim: i64, ndim: usize) -> Result<usize> {
    ensure!(ndim > 0, Index, "dimension {dim} was given, but the tensor has no dimensions");
    wrap_dim(dim, ndim)
}

/// Keeps `len` positions of `dim` from `start`, which lie within it.
pub(super) fn narrowed(layout: &Layout, dim: usize, start: usize, len: usize) -> Layout {
    let mut layout = layout.clone();
    layout.offset += start as isize * layout.strides[dim];
    layout.shape[dim] = len;
    layout
}

/// Keeps position `index` of `dim`, and drops that dimension, which users know as `label`.
pub(super) fn selected(layout: &Layout, dim: usize, index: i64, label: usize) -> Result<Layout> {
    let size = layout.shape[dim];
    let at = shape::wrap(index, size)
        .ok_or_else(|| error!(Index, "index {index} is out of bounds for dimension {label} with size {size}"))?;
    let mut layout = narrowed(layout, dim, at, 1);
    layout.shape.0.remove(dim);
    layout.strides.remove(dim);
    Ok(layout)
}

/// The view at position `index` of dimension `dim`, without that dimension.
#[operator(function, method)]
fn select(input: &Tensor, dim: i64, index: i64) -> Result<Tensor> {
    part("select", input, move |layout| {
        let dim = existing_dim(dim, layout.ndim())?;
        selected(layout, dim, index, dim)
    })
}

/// The view of `length` positions of dimension `dim`, from `start`.
#[operator(function, method)]
fn narrow(input: &Tensor, dim: i64, start: i64, length: i64) -> Result<Tensor> {
    part("slice", input, move |layout| {
        ensure!(layout.ndim() > 0, Runtime, "expected a tensor with at least one dimension");
        let dim = wrap_dim(dim, layout.ndim())?;
        let size = layout.shape[dim] as i64;
        ensure!(
            (-size..=size).contains(&start),
            Index,
            "start {start} is out of range for dimension {dim} of size {size}"
        );
        let first = if start < 0 { start + size } else { start };
        ensure!(
            (0..=size - first).contains(&length),
            Runtime,
            "start {start} and length {length} do not fit dimension {dim} of size {size}"
        );
        Ok(narrowed(layout, dim, first as usize, length as usize))
    })
}

/// The view of the diagonal of `dim1` and `dim2` that is `offset` above the main one, as the last dimension.
#[operator(function, method)]
fn diagonal(
    input: &Tensor,
    #[default(0)] offset: i64,
    #[default(0)] dim1: i64,
    #[default(1)] dim2: i64,
) -> Result<Tensor> {
    part("diagonal", input, move |layout| {
        let (a, b) = (existing_dim(dim1, layout.ndim())?, existing_dim(dim2, layout.ndim())?);
        ensure!(a != b, Runtime, "dim1 and dim2 must differ, but are {dim1} and {dim2}");
        let moved = if offset < 0 { a } else { b };
        let skipped = layout.shape[moved].min(offset.unsigned_abs() as usize);
        let layout = narrowed(layout, moved, skipped, layout.shape[moved] - skipped);
        let mut result =
            layout.permuted(&(0..layout.ndim()).filter(|&dim| dim != a && dim != b).collect::<PerDim<_>>());
        result.shape.0.push(layout.shape[a].min(layout.shape[b]));
        result.strides.push(layout.strides[a] + layout.strides[b]);
        Ok(result)
    })
}

fn check_pieces(count: usize) -> Result<()> {
    ensure!(count <= MAX_PIECES, Runtime, "cannot make {count} pieces; the most is {MAX_PIECES}");
    Ok(())
}

/// Views along `dim` with the lengths that `lengths` makes of its size.
fn pieces(input: &Tensor, dim: i64, lengths: impl FnOnce(usize) -> Result<Vec<usize>>) -> Result<Vec<Tensor>> {
    let layouts = |layout: &Layout| {
        ensure!(layout.ndim() > 0, Runtime, "expected a tensor with at least one dimension");
        let (dim, mut end) = (wrap_dim(dim, layout.ndim())?, 0);
        let piece = |len| {
            end += len;
            narrowed(layout, dim, end - len, len)
        };
        Ok(lengths(layout.shape[dim])?.into_iter().map(piece).collect())
    };
    views("split", input, layouts, move |grads| Tensor::try_cat(grads, dim))
}

fn equal_lengths(size: usize, len: usize, count: usize) -> Result<Vec<usize>> {
    check_pieces(count)?;
    Ok((0..count).map(|piece| len.min(size - piece * len)).collect())
}

/// Views of `split_size` positions each along `dim`; the last may have fewer.
#[operator(function, method)]
fn split(input: &Tensor, split_size: i64, #[python_default(0)] dim: i64) -> Result<Vec<Tensor>> {
    pieces(input, dim, |size| {
        ensure!(
            split_size > 0 || (split_size == 0 && size == 0),
            Runtime,
            "cannot split {size} positions into pieces of {split_size}"
        );
        equal_lengths(size, split_size as usize, size.div_ceil(split_size.max(1) as usize).max(1))
    })
}

/// Views along `dim` with the given numbers of positions.
#[operator(function, method, alias = "split")]
fn split_with_sizes(input: &Tensor, split_sizes: Ints, #[python_default(0)] dim: i64) -> Result<Vec<Tensor>> {
    pieces(input, dim, |size| {
        let lengths: Vec<usize> = split_sizes.iter().map(|&len| usize::try_from(len).unwrap_or(usize::MAX)).collect();
        let total = lengths.iter().fold(0usize, |total, &len| total.saturating_add(len));
        ensure!(
            total == size,
            Runtime,
            "the sizes {:?} do not add up to {size}, the size of dimension {dim}",
            &split_sizes[..]
        );
        Ok(lengths)
    })
}

/// At most `chunks` views of equal length along `dim`; the last may be shorter.
#[operator(function, method)]
fn chunk(input: &Tensor, chunks: i64, #[python_default(0)] dim: i64) -> Result<Vec<Tensor>> {
    ensure!(chunks > 0, Runtime, "chunks must be positive, not {chunks}");
    pieces(input, dim, |size| {
        let len = size.div_ceil(chunks as usize);
        equal_lengths(size, len, if size == 0 { chunks as usize } else { size.div_ceil(len) })
    })
}

/// The view at each position of dimension `dim`.
#[operator(function, method)]
fn unbind(input: &Tensor, #[python_default(0)] dim: i64) -> Result<Vec<Tensor>> {
    let layouts = |layout: &Layout| {
        let dim = existing_dim(dim, layout.ndim())?;
        check_pieces(layout.shape[dim])?;
        (0..layout.shape[dim]).map(|index| selected(layout, dim, index as i64, dim)).collect()
    };
    views("unbind", input, layouts, move |grads| Tensor::try_stack(grads, dim))
}

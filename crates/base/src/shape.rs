//! Shapes: their limits, broadcasting, and dimensions and indices that count from the end.

use std::fmt;
use std::ops::{Deref, DerefMut};

use smallvec::SmallVec;

use crate::{Result, bail, ensure, error};

/// The most dimensions that a tensor can have.
pub const MAX_DIMS: usize = 64;

/// One value per dimension, inline for the ordinary ranks.
pub type PerDim<T> = SmallVec<[T; 5]>;

/// The size of each dimension. It dereferences to `[usize]`.
#[derive(Default, Eq)]
pub struct Shape(#[doc(hidden)] pub PerDim<usize>);

impl Shape {
    /// The number of elements. It saturates for a shape too large for any tensor to have.
    #[inline]
    pub fn numel(&self) -> usize {
        self.iter().fold(1, |count, &size| count.saturating_mul(size))
    }
}

impl Clone for Shape {
    #[inline]
    fn clone(&self) -> Self {
        Self(copy_of(&self.0))
    }
}

impl PartialEq for Shape {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        same(self, other)
    }
}

impl std::hash::Hash for Shape {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self[..].hash(state);
    }
}

/// Whether two shapes are equal. For so few sizes, `==` on slices would spend longer calling `memcmp`.
#[inline]
pub fn same(a: &[usize], b: &[usize]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a == b)
}

/// A copy in a few moves, where `SmallVec::clone` would push each value.
#[inline]
pub(crate) fn copy_of<T: Copy>(values: &PerDim<T>) -> PerDim<T> {
    // SAFETY: a vector that has not spilled owns no memory, and its values are `Copy`.
    if values.spilled() { values.clone() } else { unsafe { std::ptr::read(values) } }
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.0
    }
}

impl DerefMut for Shape {
    #[inline]
    fn deref_mut(&mut self) -> &mut [usize] {
        &mut self.0
    }
}

impl From<&[usize]> for Shape {
    #[inline]
    fn from(sizes: &[usize]) -> Self {
        Self(PerDim::from_slice(sizes))
    }
}

impl<const N: usize> From<[usize; N]> for Shape {
    fn from(sizes: [usize; N]) -> Self {
        Self::from(&sizes[..])
    }
}

impl FromIterator<usize> for Shape {
    fn from_iter<I: IntoIterator<Item = usize>>(sizes: I) -> Self {
        Self(sizes.into_iter().collect())
    }
}

impl<const N: usize> PartialEq<[usize; N]> for Shape {
    fn eq(&self, other: &[usize; N]) -> bool {
        self[..] == other[..]
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", &self[..])
    }
}

/// Checks the limits that let every later product of sizes go unchecked: the rank, and that the non-zero sizes
/// multiply to a count whose bytes fit in an `isize` for any dtype.
#[inline]
pub fn check(shape: &[usize]) -> Result<()> {
    ensure!(shape.len() <= MAX_DIMS, Runtime, "a tensor has at most {MAX_DIMS} dimensions, not {}", shape.len());
    let count = shape.iter().fold(1usize, |count, &size| count.saturating_mul(size.max(1)));
    ensure!(count <= isize::MAX as usize / 16, Runtime, "the size of a tensor of shape {shape:?} overflows");
    Ok(())
}

/// A shape from sizes as users give them.
pub fn from_sizes(sizes: &[i64]) -> Result<Shape> {
    ensure!(sizes.iter().all(|&size| size >= 0), Runtime, "the shape {sizes:?} has a negative size");
    let shape: Shape = sizes.iter().map(|&size| size as usize).collect();
    check(&shape)?;
    Ok(shape)
}

/// A shape of `numel` elements from sizes of which one may be -1.
pub fn infer(sizes: &[i64], numel: usize) -> Result<Shape> {
    let invalid = |reason| error!(Runtime, "the shape {sizes:?} is invalid for {numel} elements{reason}");
    let open = sizes.iter().position(|&size| size == -1);
    if sizes.iter().enumerate().any(|(dim, &size)| size < 0 && Some(dim) != open) {
        return Err(invalid(": one size may be -1, and no other negative"));
    }
    let mut shape: Shape = sizes.iter().map(|&size| size.unsigned_abs() as usize).collect();
    if let Some(dim) = open {
        shape[dim] = numel.checked_div(shape.numel()).ok_or_else(|| invalid(": -1 is ambiguous beside a 0"))?;
    }
    if shape.numel() != numel {
        return Err(invalid(""));
    }
    check(&shape)?;
    Ok(shape)
}

/// The shape that `a` and `b` broadcast to.
#[inline]
pub fn broadcast(a: &[usize], b: &[usize]) -> Result<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Shape::from(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *size == 1 {
            *size = other;
        } else if other != 1 && other != *size {
            bail!(Runtime, "cannot broadcast {a:?} with {b:?}: sizes {size} and {other} differ and neither is 1");
        }
    }
    Ok(shape)
}

/// Whether broadcasting `from` with `to` gives `to`.
#[inline]
pub fn broadcasts_to(from: &[usize], to: &[usize]) -> bool {
    from.len() <= to.len() && from.iter().rev().zip(to.iter().rev()).all(|(&from, &to)| from == to || from == 1)
}

/// `position`, which counts from the end if it is negative, if it lies within `len`.
#[inline]
pub fn wrap(position: i64, len: usize) -> Option<usize> {
    let wrapped = if position < 0 { position + len as i64 } else { position };
    usize::try_from(wrapped).ok().filter(|&wrapped| wrapped < len)
}

/// A dimension of a tensor with `ndim` of them. As in PyTorch, one with none takes 0 and -1.
#[inline]
pub fn wrap_dim(dim: i64, ndim: usize) -> Result<usize> {
    let len = ndim.max(1);
    wrap(dim, len).ok_or_else(|| {
        error!(Index, "dimension {dim} is out of range for {ndim} dimensions (expected -{len} to {})", len - 1)
    })
}

/// A set of dimensions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DimSet(u64);

impl DimSet {
    /// The dimensions that users named, each at most once.
    pub fn new(dims: &[i64], ndim: usize) -> Result<Self> {
        let mut set = 0u64;
        for &dim in dims {
            let bit = 1 << wrap_dim(dim, ndim)?;
            ensure!(set & bit == 0, Runtime, "dimension {dim} appears more than once in {dims:?}");
            set |= bit;
        }
        Ok(Self(set))
    }

    /// Whether `dim` is in the set.
    #[inline]
    pub fn contains(self, dim: usize) -> bool {
        self.0 >> dim & 1 == 1
    }
}

impl FromIterator<usize> for DimSet {
    fn from_iter<I: IntoIterator<Item = usize>>(dims: I) -> Self {
        Self(dims.into_iter().fold(0, |set, dim| set | 1 << dim))
    }
}

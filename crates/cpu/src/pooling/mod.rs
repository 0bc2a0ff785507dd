//! Pooling over the last two dimensions of `[N, C, H, W]` arrays.
//!
//! The output's shape says how many windows there are, so the last ones may hang over the padding.

mod average;
mod max;

pub use average::{Average, average, average_backward};
pub use max::{max, max_backward};

use crate::Strided;

/// Where the windows lie, along the height and along the width.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    /// The elements in a window.
    pub size: [usize; 2],
    /// The step from one window to the next.
    pub stride: [usize; 2],
    /// How far the first window starts before the input.
    pub padding: [usize; 2],
    /// The step between the elements of a window.
    pub dilation: [usize; 2],
}

impl Window {
    /// The first position of window `index` that is not negative, and how many from there are below `len`.
    fn clipped(&self, axis: usize, index: usize, len: usize) -> (usize, usize) {
        let (start, padding, dilation) = (index * self.stride[axis], self.padding[axis], self.dilation[axis]);
        let skipped = padding.saturating_sub(start).div_ceil(dilation);
        let first = start + skipped * dilation - padding;
        (first, self.size[axis].saturating_sub(skipped).min(len.saturating_sub(first).div_ceil(dilation)))
    }
}

/// The number of planes, and the size of one in the input and in the output.
fn planes(input: &Strided<'_>, output: &Strided<'_>) -> (usize, [usize; 2], [usize; 2]) {
    let (&[n, c, h, w], &[on, oc, oh, ow]) = (input.shape(), output.shape()) else {
        panic!("pooling takes four dimensions");
    };
    assert_eq!((n, c), (on, oc));
    (n * c, [h, w], [oh, ow])
}

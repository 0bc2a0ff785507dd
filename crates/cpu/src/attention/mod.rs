//! Scaled dot-product attention, a tile of scores at a time.
//!
//! Scores are kept transposed, a key to a row and a query to a lane. So the softmax needs no sum across a vector, and
//! keys and values are the micro-kernel's A, read where they lie; only the queries are packed.

mod backward;
mod few;
mod forward;
mod scores;
mod softmax;

use rushlight_base::{Result, Scalar};

use crate::matmul::matrix::Matrix;
use crate::number::with_type;
use crate::{Float, Strided, pointwise};

/// What attention is computed from.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    /// `[B, H, L, E]`.
    pub query: &'a Strided<'a>,
    /// `[B, H, S, E]`.
    pub key: &'a Strided<'a>,
    /// `[B, H, S, Ev]`.
    pub value: &'a Strided<'a>,
    /// `[B, H, L, S]`, added to the scores. Minus infinity hides a key.
    pub mask: Option<&'a Strided<'a>>,
    /// The factor of each product of a query and a key.
    pub scale: f64,
    /// Whether query `i` sees only the keys up to `i`.
    pub causal: bool,
}

/// Sets `output` `[B, H, L, Ev]` to the values, weighted by the softmax of the scores, and `logsumexp` `[B, H, L]` to
/// what [`backward`] needs. A query that sees no key gives zeros.
pub fn forward(output: &Strided<'_>, logsumexp: &Strided<'_>, inputs: &Inputs<'_>) -> Result<()> {
    let sizes = Sizes::of(inputs, output, logsumexp);
    if logsumexp.numel() == 0 {
        return Ok(());
    }
    with_type!(output.dtype(), floats, T => logsumexp.write(|logsumexp: &mut [T]| {
        let run = if sizes.queries <= few::MOST { few::run } else { forward::run };
        run(output, logsumexp, inputs, sizes)
    }))
}

/// Sets `grads` to the gradients of [`forward`] with respect to the query, the key and the value.
pub fn backward(
    grads: [&Strided<'_>; 3],
    grad_output: &Strided<'_>,
    output: &Strided<'_>,
    logsumexp: &Strided<'_>,
    inputs: &Inputs<'_>,
) -> Result<()> {
    let sizes = Sizes::of(inputs, output, logsumexp);
    assert_eq!(grads.map(Strided::shape), [inputs.query, inputs.key, inputs.value].map(Strided::shape));
    assert_eq!(grad_output.shape(), output.shape());
    if output.numel() == 0 || sizes.keys == 0 {
        return grads.iter().try_for_each(|grad| pointwise::fill(grad, Scalar::Int(0)));
    }
    with_type!(output.dtype(), floats, T => {
        backward::run(grads, grad_output, output, &logsumexp.read::<T>()?, inputs, sizes)
    })
}

#[derive(Clone, Copy)]
struct Sizes {
    /// Of the whole batch.
    heads: usize,
    queries: usize,
    keys: usize,
    key_features: usize,
    value_features: usize,
}

impl Sizes {
    fn of(inputs: &Inputs<'_>, output: &Strided<'_>, logsumexp: &Strided<'_>) -> Self {
        let (&[b, h, l, e], &[_, _, s, ev]) = (inputs.query.shape(), inputs.value.shape()) else {
            panic!("attention takes four dimensions");
        };
        assert_eq!(
            [inputs.key, inputs.value, output].map(Strided::shape),
            [[b, h, s, e], [b, h, s, ev], [b, h, l, ev]]
        );
        assert_eq!(logsumexp.shape(), [b, h, l]);
        assert!(inputs.mask.is_none_or(|mask| mask.shape() == [b, h, l, s]));
        Self { heads: b * h, queries: l, keys: s, key_features: e, value_features: ev }
    }

    /// Roughly the cycles that `queries` queries take in the forward pass.
    fn cost(&self, queries: usize) -> usize {
        queries.saturating_mul(self.keys + 8).saturating_mul(self.key_features + self.value_features + 16) / 8
    }
}

/// The matrix of head `index`, counted through the batch, in an array that is read.
fn head<T: Float>(array: &Strided<'_>, index: usize) -> Matrix<T> {
    let (heads, strides) = (array.shape()[1], array.strides());
    let heads = Matrix::new(array.ptr::<T>(), strides[0], strides[1]).at(index / heads, index % heads);
    Matrix::new(heads.first, strides[2], strides[3])
}

/// As [`head`], in an array that is written.
fn head_mut<T: Float>(array: &Strided<'_>, index: usize) -> Matrix<T> {
    assert_eq!(array.ptr_mut::<T>().cast_const(), array.ptr());
    head(array, index)
}

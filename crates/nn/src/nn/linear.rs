//! Layers with a weight matrix.

use rushlight_tensor::Tensor;

use super::{Module, Parameter, init};

/// An affine map of the last dimension.
#[derive(Module)]
#[non_exhaustive]
pub struct Linear {
    /// `[out_features, in_features]`.
    pub weight: Parameter,
    /// `[out_features]`.
    pub bias: Option<Parameter>,
}

impl Linear {
    /// A layer with a bias, drawn as in PyTorch.
    #[track_caller]
    pub fn new(in_features: usize, out_features: usize) -> Self {
        let (weight, bias) = init::weight_and_bias([out_features, in_features], true);
        Self { weight, bias }
    }

    /// A layer without a bias.
    #[track_caller]
    pub fn without_bias(in_features: usize, out_features: usize) -> Self {
        let (weight, bias) = init::weight_and_bias([out_features, in_features], false);
        Self { weight, bias }
    }

    fn forward(&self, input: &Tensor) -> Tensor {
        input.linear_with(&self.weight, |o| o.bias(self.bias.as_deref()))
    }
}

/// A table of vectors, looked up by `int64` indices.
#[derive(Module)]
#[non_exhaustive]
pub struct Embedding {
    /// `[num_embeddings, embedding_dim]`.
    pub weight: Parameter,
    padding_idx: Option<usize>,
}

impl Embedding {
    /// A table drawn from the standard normal distribution.
    #[track_caller]
    pub fn new(num_embeddings: usize, embedding_dim: usize) -> Self {
        Self { weight: Parameter::new(Tensor::randn([num_embeddings, embedding_dim])), padding_idx: None }
    }

    /// Makes the vector at `index` zero, and keeps gradients from it.
    #[must_use]
    #[track_caller]
    pub fn padding_idx(self, index: usize) -> Self {
        self.weight.detach().set(index, 0);
        Self { padding_idx: Some(index), ..self }
    }

    fn forward(&self, input: &Tensor) -> Tensor {
        match self.padding_idx {
            Some(index) => input.embedding_with(&self.weight, |o| o.padding_idx(index)),
            None => input.embedding(&self.weight),
        }
    }
}

//! Layers one after another.

use rushlight_tensor::Tensor;

use super::{Layer, Module};

/// Layers that are run in turn, and named by their positions.
#[derive(Module, Default)]
pub struct Sequential {
    #[module(flatten)]
    layers: Vec<Box<dyn Layer + Send + Sync>>,
}

impl Sequential {
    /// No layers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `layer` at the end.
    #[must_use]
    pub fn then(mut self, layer: impl Layer + Send + Sync + 'static) -> Self {
        self.layers.push(Box::new(layer));
        self
    }

    fn forward(&self, input: &Tensor) -> Tensor {
        self.layers.iter().fold(input.clone(), |x, layer| layer.call(&x))
    }
}

impl<L: Layer + Send + Sync + 'static> FromIterator<L> for Sequential {
    fn from_iter<I: IntoIterator<Item = L>>(layers: I) -> Self {
        layers.into_iter().fold(Self::new(), Self::then)
    }
}

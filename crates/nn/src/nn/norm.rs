//! Normalisation layers.

use rushlight_tensor::{DType, Ints, Tensor, error, or_panic};

use super::{Buffer, Mode, Module, Parameter};

/// Gives the last dimensions mean 0 and variance 1, then scales and shifts them.
#[derive(Module)]
pub struct LayerNorm {
    /// The scale, at first 1.
    pub weight: Option<Parameter>,
    /// The shift, at first 0.
    pub bias: Option<Parameter>,
    /// Added to the variance; at first 1e-5.
    pub eps: f64,
    shape: Ints,
}

impl LayerNorm {
    /// A layer for inputs whose shape ends with `normalized_shape`.
    #[track_caller]
    pub fn new(normalized_shape: impl Into<Ints>) -> Self {
        let shape = normalized_shape.into();
        Self {
            weight: Some(Parameter::new(Tensor::ones(&shape))),
            bias: Some(Parameter::new(Tensor::zeros(&shape))),
            eps: 1e-5,
            shape,
        }
    }

    fn forward(&self, input: &Tensor) -> Tensor {
        input
            .layer_norm_with(&self.shape, |o| o.weight(self.weight.as_deref()).bias(self.bias.as_deref()).eps(self.eps))
    }
}

/// Gives the last dimensions a mean square of 1, then scales them.
#[derive(Module)]
pub struct RMSNorm {
    /// The scale, at first 1.
    pub weight: Option<Parameter>,
    /// Added to the mean square; without it, the dtype's precision is.
    pub eps: Option<f64>,
    shape: Ints,
}

impl RMSNorm {
    /// A layer for inputs whose shape ends with `normalized_shape`.
    #[track_caller]
    pub fn new(normalized_shape: impl Into<Ints>) -> Self {
        let shape = normalized_shape.into();
        Self { weight: Some(Parameter::new(Tensor::ones(&shape))), eps: None, shape }
    }

    fn forward(&self, input: &Tensor) -> Tensor {
        input.rms_norm_with(&self.shape, |o| o.weight(self.weight.as_deref()).eps(self.eps))
    }
}

macro_rules! batch_norm {
    ($(#[$doc:meta])* $name:ident, $ranks:expr) => {
        $(#[$doc])*
        ///
        /// In training it uses the batch's mean and variance and keeps running ones, which it uses in evaluation.
        #[derive(Module)]
        pub struct $name {
            /// The scale, at first 1.
            pub weight: Option<Parameter>,
            /// The shift, at first 0.
            pub bias: Option<Parameter>,
            /// The running mean.
            pub running_mean: Buffer,
            /// The running variance.
            pub running_var: Buffer,
            /// How many batches the running values have seen.
            pub num_batches_tracked: Buffer,
            /// Added to the variance; at first 1e-5.
            pub eps: f64,
            /// The weight of each batch in the running values, at first 0.1. Without it, all batches weigh the same.
            pub momentum: Option<f64>,
            mode: Mode,
        }

        impl $name {
            /// A layer for `num_features` channels.
            #[track_caller]
            pub fn new(num_features: usize) -> Self {
                Self {
                    weight: Some(Parameter::new(Tensor::ones(num_features))),
                    bias: Some(Parameter::new(Tensor::zeros(num_features))),
                    running_mean: Buffer::new(Tensor::zeros(num_features)),
                    running_var: Buffer::new(Tensor::ones(num_features)),
                    num_batches_tracked: Buffer::new(Tensor::zeros_with((), |o| o.dtype(DType::I64))),
                    eps: 1e-5,
                    momentum: Some(0.1),
                    mode: Mode::default(),
                }
            }

            fn forward(&self, input: &Tensor) -> Tensor {
                if !$ranks.contains(&input.ndim()) {
                    return or_panic(Err(error!(Value, "expected one of {:?} dimensions, not the shape {:?}", $ranks, input.shape())));
                }
                let momentum = self.momentum.unwrap_or_else(|| 1.0 / (self.num_batches_tracked.item::<f64>() + 1.0));
                let output = input.batch_norm_with(|o| {
                    let o = o.running_mean(&*self.running_mean).running_var(&*self.running_var).momentum(momentum).eps(self.eps);
                    o.weight(self.weight.as_deref()).bias(self.bias.as_deref()).training(self.mode.is_training())
                });
                if self.mode.is_training() {
                    self.num_batches_tracked.add_(1);
                }
                output
            }
        }
    };
}

batch_norm! {
    /// Normalises each channel of `[batch, channels]` or `[batch, channels, length]`.
    BatchNorm1d, [2, 3]
}
batch_norm! {
    /// Normalises each channel of `[batch, channels, height, width]`.
    BatchNorm2d, [4]
}

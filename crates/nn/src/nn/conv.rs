//! Convolution layers.

use rushlight_tensor::{Ints, Tensor, error, or_panic};

use super::{Module, Parameter, init};

/// A convolution's optional settings. Each size is one integer, or one for each dimension.
#[derive(Clone, Debug)]
pub struct ConvOptions {
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    groups: usize,
    bias: bool,
}

impl ConvOptions {
    /// The step between windows; 1 by default.
    #[must_use]
    pub fn stride(self, stride: impl Into<Ints>) -> Self {
        Self { stride: stride.into(), ..self }
    }

    /// The zeros added on each side; 0 by default.
    #[must_use]
    pub fn padding(self, padding: impl Into<Ints>) -> Self {
        Self { padding: padding.into(), ..self }
    }

    /// The step within a window; 1 by default.
    #[must_use]
    pub fn dilation(self, dilation: impl Into<Ints>) -> Self {
        Self { dilation: dilation.into(), ..self }
    }

    /// Into how many independent groups the channels fall; 1 by default.
    #[must_use]
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Whether there is a bias; by default there is.
    #[must_use]
    pub fn bias(self, bias: bool) -> Self {
        Self { bias, ..self }
    }

    #[track_caller]
    fn parameters(&self, channels: [usize; 2], window: &[i64], rank: usize) -> (Parameter, Option<Parameter>) {
        let groups = self.groups;
        or_panic(if groups == 0 || channels.iter().any(|count| count % groups != 0) {
            Err(error!(Value, "groups={groups} must divide the input and output channels, {channels:?}"))
        } else if window.len() != 1 && window.len() != rank {
            Err(error!(Value, "kernel_size {window:?} must be one integer or {rank}"))
        } else {
            Ok(())
        });
        let sizes = [channels[1] as i64, (channels[0] / groups) as i64]
            .into_iter()
            .chain(window.iter().copied().cycle().take(rank));
        init::weight_and_bias(sizes.collect::<Ints>(), self.bias)
    }
}

macro_rules! convolution {
    ($(#[$doc:meta])* $name:ident, $rank:literal, $operator:ident) => {
        $(#[$doc])*
        #[derive(Module)]
        pub struct $name {
            /// `[out_channels, in_channels / groups, ..kernel_size]`.
            pub weight: Parameter,
            /// `[out_channels]`.
            pub bias: Option<Parameter>,
            #[module(skip)]
            options: ConvOptions,
        }

        impl $name {
            /// A layer with the default options, drawn as in PyTorch.
            #[track_caller]
            pub fn new(in_channels: usize, out_channels: usize, kernel_size: impl Into<Ints>) -> Self {
                Self::new_with(in_channels, out_channels, kernel_size, |defaults| defaults)
            }

            /// As [`Self::new`], with options set by a closure such as `|o| o.padding(1).bias(false)`.
            #[track_caller]
            pub fn new_with(
                in_channels: usize,
                out_channels: usize,
                kernel_size: impl Into<Ints>,
                options: impl FnOnce(ConvOptions) -> ConvOptions,
            ) -> Self {
                let options = options(ConvOptions { stride: 1.into(), padding: 0.into(), dilation: 1.into(), groups: 1, bias: true });
                let (weight, bias) = options.parameters([in_channels, out_channels], &kernel_size.into(), $rank);
                Self { weight, bias, options }
            }

            fn forward(&self, input: &Tensor) -> Tensor {
                let ConvOptions { stride, padding, dilation, groups, .. } = &self.options;
                input.$operator(&self.weight, |o| {
                    o.bias(self.bias.as_deref()).stride(stride).padding(padding).dilation(dilation).groups(*groups)
                })
            }
        }
    };
}

convolution! {
    /// A convolution of `[batch, channels, length]`.
    Conv1d, 1, conv1d_with
}
convolution! {
    /// A convolution of `[batch, channels, height, width]`.
    Conv2d, 2, conv2d_with
}

//! Each optimizer's settings.

use rushlight_tensor::update::Rule;
use rushlight_tensor::{Result, Tensor, or_panic};

use super::{Core, Optimizer};
use crate::StateDict;

/// Declares an optimizer, and a builder method for each field of its rule, given as `field: Type => Variant`.
macro_rules! optimizer {
    (
        $(#[$doc:meta])*
        $name:ident = $rule:expr, weight_decay: $weight_decay:literal;
        $($(#[$setting_doc:meta])* $setting:ident: $type:ty => $variant:ident;)*
    ) => {
        $(#[$doc])*
        pub struct $name(Core);

        impl $name {
            /// An optimizer for `parameters` with the learning rate `lr`.
            pub fn new(parameters: impl IntoIterator<Item = Tensor>, lr: f64) -> Self {
                Self(Core::new(parameters, $rule, lr, $weight_decay))
            }

            #[doc = concat!("Sets the weight decay; ", $weight_decay, " by default.")]
            #[must_use]
            pub fn weight_decay(mut self, weight_decay: f64) -> Self {
                self.0.update.weight_decay = weight_decay;
                self
            }

            /// Sets whether to climb the gradient.
            #[must_use]
            pub fn maximize(mut self, maximize: bool) -> Self {
                self.0.update.maximize = maximize;
                self
            }

            $(
                $(#[$setting_doc])*
                #[must_use]
                pub fn $setting(mut self, $setting: $type) -> Self {
                    if let Rule::$variant { $setting: slot, .. } = &mut self.0.update.rule {
                        *slot = $setting;
                    }
                    self
                }
            )*
        }

        impl Optimizer for $name {
            fn try_step(&mut self) -> Result<()> {
                self.0.step()
            }

            fn zero_grad(&self) {
                self.0.parameters.iter().for_each(|parameter| or_panic(parameter.set_grad(None)));
            }

            fn lr(&self) -> f64 {
                self.0.update.lr
            }

            fn set_lr(&mut self, lr: f64) {
                self.0.update.lr = lr;
            }

            fn state_dict(&self) -> StateDict {
                self.0.state_dict()
            }

            fn load_state_dict(&mut self, state: &StateDict) -> Result<()> {
                self.0.load_state_dict(state)
            }
        }
    };
}

optimizer! {
    /// Stochastic gradient descent.
    SGD = Rule::Sgd { momentum: 0.0, dampening: 0.0, nesterov: false }, weight_decay: 0.0;
    /// Sets the momentum; 0 by default.
    momentum: f64 => Sgd;
    /// Sets how much of each gradient is kept out of the momentum; 0 by default.
    dampening: f64 => Sgd;
    /// Sets whether to use Nesterov's momentum.
    nesterov: bool => Sgd;
}

macro_rules! adam {
    ($(#[$doc:meta])* $name:ident, decoupled: $decoupled:literal, weight_decay: $weight_decay:literal) => {
        optimizer! {
            $(#[$doc])*
            $name = Rule::Adam { betas: [0.9, 0.999], eps: 1e-8, decoupled: $decoupled }, weight_decay: $weight_decay;
            /// Sets the decay rates of the average gradient and the average square; `[0.9, 0.999]` by default.
            betas: [f64; 2] => Adam;
            /// Sets what is added to the denominator; 1e-8 by default.
            eps: f64 => Adam;
        }

        impl $name {
            /// Sets whether to divide by the greatest average square so far, as AMSGrad does.
            #[must_use]
            pub fn amsgrad(mut self, amsgrad: bool) -> Self {
                self.0.amsgrad = amsgrad;
                self
            }
        }
    };
}

adam! {
    /// Adam, in which weight decay joins the gradient.
    Adam, decoupled: false, weight_decay: 0.0
}
adam! {
    /// Adam with weight decay that shrinks the parameters directly.
    AdamW, decoupled: true, weight_decay: 0.01
}

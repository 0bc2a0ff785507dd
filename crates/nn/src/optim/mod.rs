//! Optimizers, with PyTorch's rules and defaults.

mod rules;

use std::collections::HashSet;

use rushlight_tensor::update::{self, Rule, Slot, Update};
use rushlight_tensor::{Result, Tensor, ensure, error, or_panic};

pub use rules::{Adam, AdamW, SGD};

use crate::StateDict;

/// Updates parameters from their gradients. For groups of parameters with different settings, use one for each.
pub trait Optimizer {
    /// As [`Self::step`], but returns its error instead of panicking.
    fn try_step(&mut self) -> Result<()>;

    /// Updates each parameter that has a gradient, all in one pass over memory.
    ///
    /// # Panics
    /// If a setting is out of range at the first step, or a parameter changed its shape or dtype since then.
    #[track_caller]
    fn step(&mut self) {
        or_panic(self.try_step());
    }

    /// Drops the gradients.
    fn zero_grad(&self);

    /// The learning rate.
    fn lr(&self) -> f64;

    /// Sets the learning rate.
    fn set_lr(&mut self, lr: f64);

    /// What is kept between steps, named as in `0.exp_avg` for the first parameter. It shares the optimizer's memory.
    fn state_dict(&self) -> StateDict;

    /// Continues from a copy of a [state](Self::state_dict).
    ///
    /// # Errors
    /// If it is not that of such an optimizer and parameters. Nothing has changed then.
    fn load_state_dict(&mut self, state: &StateDict) -> Result<()>;
}

/// What the optimizers share.
struct Core {
    parameters: Vec<Tensor>,
    /// For each parameter, the steps that it has taken and the rule's tensors.
    states: Vec<(i64, Vec<Tensor>)>,
    update: Update,
    amsgrad: bool,
}

impl Core {
    fn new(parameters: impl IntoIterator<Item = Tensor>, rule: Rule, lr: f64, weight_decay: f64) -> Self {
        let mut seen = HashSet::new();
        let parameters: Vec<_> = parameters.into_iter().filter(|parameter| seen.insert(parameter.id())).collect();
        let update = Update { rule, lr, weight_decay, maximize: false };
        Self { states: vec![(0, Vec::new()); parameters.len()], parameters, update, amsgrad: false }
    }

    fn state_names(&self) -> &'static [&'static str] {
        match self.update.rule {
            Rule::Sgd { momentum: 0.0, .. } => &[],
            Rule::Sgd { .. } => &["momentum_buffer"],
            Rule::Adam { .. } => &["exp_avg", "exp_avg_sq", "max_exp_avg_sq"][..2 + usize::from(self.amsgrad)],
        }
    }

    fn step(&mut self) -> Result<()> {
        if self.states.iter().all(|(steps, _)| *steps == 0) {
            update::check(&self.update)?;
        }
        let (tensors, mut slots, mut stepped) = (self.state_names().len(), Vec::new(), Vec::new());
        for (value, (steps, state)) in self.parameters.iter().zip(&mut self.states) {
            let Some(grad) = value.grad() else { continue };
            if state.len() != tensors {
                (*steps, *state) = (0, (0..tensors).map(|_| value.try_zeros_like()).collect::<Result<_>>()?);
            }
            slots.push(Slot { value: value.clone(), grad, state: state.clone(), step: (*steps + 1) as f64 });
            stepped.push(steps);
        }
        update::step(&self.update, &slots)?;
        stepped.into_iter().for_each(|steps| *steps += 1);
        Ok(())
    }

    fn state_dict(&self) -> StateDict {
        let mut all = StateDict::new();
        for (index, (steps, state)) in self.states.iter().enumerate().filter(|(_, state)| state.0 > 0) {
            all.insert(format!("{index}.step"), Tensor::from_slice(&[*steps], ()));
            all.extend(self.state_names().iter().map(|name| format!("{index}.{name}")).zip(state.iter().cloned()));
        }
        all
    }

    fn load_state_dict(&mut self, source: &StateDict) -> Result<()> {
        let (mut unused, mut states) = (source.clone(), Vec::new());
        for (index, parameter) in self.parameters.iter().enumerate() {
            let Some(steps) = unused.remove(&format!("{index}.step")) else {
                states.push((0, Vec::new()));
                continue;
            };
            let state = self.state_names().iter().map(|name| {
                let found =
                    unused.remove(&format!("{index}.{name}")).filter(|found| found.shape() == parameter.shape());
                let found = found.ok_or_else(|| {
                    error!(Value, "the optimizer's state lacks {index}.{name} of shape {:?}", parameter.shape())
                })?;
                parameter.try_empty_like()?.try_copy_(&found.try_detach()?).cloned()
            });
            states.push((steps.try_item()?, state.collect::<Result<_>>()?));
        }
        ensure!(unused.is_empty(), Value, "the optimizer's state has unexpected entries: {:?}", unused.keys());
        self.states = states;
        Ok(())
    }
}

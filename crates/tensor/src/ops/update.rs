//! The optimizers' fused step, which overwrites many tensors in one pass.

use rushlight_cpu::optim;
pub use rushlight_cpu::optim::{Rule, Update};

use super::convert::copy_as;
use super::prelude::*;
use crate::autograd::no_grad;
use crate::dispatch::pin;

/// One parameter's part in a step.
pub struct Slot {
    /// The parameter.
    pub value: Tensor,
    /// Its gradient.
    pub grad: Tensor,
    /// What the [`Rule`] keeps between steps.
    pub state: Vec<Tensor>,
    /// The number of this step for this parameter, from 1.
    pub step: f64,
}

/// Checks that the settings are in range. A step does not, since a schedule may round a learning rate below zero.
///
/// # Errors
/// If one is not.
pub fn check(update: &Update) -> Result<()> {
    let not_negative = |name: &str, value: f64| {
        ensure!(value >= 0.0, Value, "invalid {name}: {value}; it must not be negative");
        Ok(())
    };
    not_negative("learning rate", update.lr)?;
    not_negative("weight_decay", update.weight_decay)?;
    match update.rule {
        Rule::Sgd { momentum, dampening, nesterov } => {
            let is_consistent = !nesterov || (momentum > 0.0 && dampening == 0.0);
            ensure!(
                is_consistent,
                Value,
                "Nesterov momentum needs a momentum and no dampening, not {momentum} and {dampening}"
            );
            not_negative("momentum", momentum)
        }
        Rule::Adam { betas, eps, .. } => {
            ensure!(
                betas.iter().all(|beta| (0.0..1.0).contains(beta)),
                Value,
                "invalid betas: {betas:?}; each must be in [0, 1)"
            );
            not_negative("eps", eps)
        }
    }
}

/// Updates each slot's parameter and state.
///
/// # Errors
/// If a slot's tensors differ in shape, dtype or device, or its state is not the rule's. Nothing has changed then.
pub fn step(update: &Update, slots: &[Slot]) -> Result<()> {
    let states = match update.rule {
        Rule::Sgd { .. } => 0..=1,
        Rule::Adam { .. } => 2..=3,
    };
    for Slot { value, grad, state, .. } in slots {
        ensure!(states.contains(&state.len()), Value, "step: the rule cannot have {} tensors of state", state.len());
        let describe = |tensor: &Tensor| (tensor.shape(), tensor.dtype(), tensor.device());
        let wanted = describe(value);
        floating(wanted.1).map_err(|error| error.in_operator("step"))?;
        if let Some(found) = [grad].into_iter().chain(state).map(describe).find(|found| *found != wanted) {
            bail!(Runtime, "step: a parameter is {wanted:?}, but its gradient or state is {found:?}");
        }
        let is_writable = [value].into_iter().chain(state).all(|tensor| tensor.storage().is_writable());
        ensure!(
            is_writable,
            Runtime,
            "step: the memory of a parameter of shape {:?} or of its state is read-only",
            wanted.0
        );
    }
    let slots: Vec<_> = slots.iter().filter(|slot| slot.value.device() != Device::Meta).collect();
    if run_if_regular(update, &slots)? {
        return Ok(());
    }
    for &slot in &slots {
        if !run_if_regular(update, &[slot])? {
            no_grad(|| run_on_copies(update, slot)).map_err(|error| error.in_operator("step"))?;
        }
    }
    Ok(())
}

/// Runs the kernel, if each slot's tensors lie alike without gaps and no two tensors overlap.
fn run_if_regular(update: &Update, slots: &[&Slot]) -> Result<bool> {
    let (mut written, mut grads) = (Vec::new(), Vec::new());
    for Slot { value, grad, state, .. } in slots {
        let first = written.len();
        written.extend([value].into_iter().chain(state).map(Tensor::snapshot));
        grads.push(grad.snapshot());
        let model = &written[first].layout;
        let lies_alike = |data: &Arc<Data>| {
            (0..model.ndim()).all(|dim| model.shape[dim] == 1 || data.layout.strides[dim] == model.strides[dim])
        };
        if !(model.is_dense() && written[first..].iter().chain(grads.last()).all(lies_alike)) {
            return Ok(false);
        }
    }
    let mut spans: Vec<_> =
        written.iter().chain(&grads).map(|data| data.addresses()).filter(|span| !span.is_empty()).collect();
    spans.sort_unstable_by_key(|span| span.start);
    if spans.windows(2).any(|pair| pair[0].end > pair[1].start) {
        return Ok(false);
    }
    pin::run(&written, &grads, pin::Outputs::InPlace, &mut |mut written, grads| {
        let arrays = slots.iter().zip(grads).map(|(slot, &grad)| {
            let own = written.split_off(..1 + slot.state.len()).expect("each slot's tensors were listed");
            optim::Slot { value: own[0], grad, state: &own[1..], step: slot.step }
        });
        update.apply(&arrays.collect::<Vec<_>>());
        Ok(())
    })?;
    Ok(true)
}

fn run_on_copies(update: &Update, slot: &Slot) -> Result<()> {
    let data = slot.value.snapshot();
    let copy = |tensor: &Tensor| copy_as(tensor, data.layout.preserved(), data.dtype, data.device());
    let state = slot.state.iter().map(copy).collect::<Result<_>>()?;
    let copies = Slot { value: copy(&slot.value)?, grad: copy(&slot.grad)?, state, step: slot.step };
    assert!(run_if_regular(update, &[&copies])?);
    slot.value.try_copy_(&copies.value)?;
    slot.state.iter().zip(&copies.state).try_for_each(|(state, copy)| state.try_copy_(copy).map(drop))
}

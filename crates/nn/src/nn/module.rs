//! What every module can do, each a walk over its fields.

use std::collections::HashSet;
use std::path::Path;

use rushlight_tensor::autograd::no_grad;
use rushlight_tensor::{DType, Device, Error, Result, Tensor, ensure, or_panic};

use super::field::{Member, Visitor};
use crate::{StateDict, safetensors};

/// A part of a model, which holds parameters, buffers and other modules. Derive it with `#[derive(Module)]`.
///
/// Things are named by their fields' path, such as `blocks.0.norm.weight`, which are PyTorch's state-dict keys.
pub trait Module {
    /// The name of the type, for errors.
    fn type_name(&self) -> &'static str;

    /// Shows each field to `visitor`.
    fn visit_fields<'m>(&'m self, visitor: &mut Visitor<'_, 'm>);

    /// Each parameter once, with its first name.
    fn named_parameters(&self) -> Vec<(String, Tensor)> {
        distinct(tensors(self, |member| if let Member::Parameter(tensor) = member { Some(tensor) } else { None }))
    }

    /// Each parameter once.
    fn parameters(&self) -> Vec<Tensor> {
        self.named_parameters().into_iter().map(|(_, tensor)| tensor).collect()
    }

    /// Each buffer once, with its first name.
    fn named_buffers(&self) -> Vec<(String, Tensor)> {
        distinct(tensors(self, |member| if let Member::Buffer(tensor) = member { Some(tensor) } else { None }))
    }

    /// Each module within this one, with its name.
    fn named_modules(&self) -> Vec<(String, &dyn Module)> {
        let mut modules = Vec::new();
        self.visit_fields(&mut Visitor::new(&mut |path, member| {
            if let Member::Module(module) = member {
                modules.push((path.to_owned(), module));
            }
        }));
        modules
    }

    /// Sets whether dropout, batch normalisation and the like behave as in training.
    fn set_training(&self, training: bool) {
        self.visit_fields(&mut Visitor::new(&mut |_, member| {
            if let Member::Mode(mode) = member {
                mode.set(training);
            }
        }));
    }

    /// Switches to training.
    fn train(&self) {
        self.set_training(true);
    }

    /// Switches to evaluation.
    fn eval(&self) {
        self.set_training(false);
    }

    /// Drops the gradients of the parameters.
    fn zero_grad(&self) {
        self.parameters().iter().for_each(|parameter| or_panic(parameter.set_grad(None)));
    }

    /// Converts the floating-point parameters, their gradients and the buffers. Each keeps its identity.
    ///
    /// # Errors
    /// If `dtype` is not floating-point, or memory runs out.
    fn to_dtype(&self, dtype: DType) -> Result<()> {
        ensure!(dtype.is_floating_point(), Type, "to_dtype: expected a floating-point dtype, not {dtype}");
        convert(
            self,
            |tensor| if tensor.dtype().is_floating_point() { tensor.try_to_dtype(dtype) } else { Ok(tensor.clone()) },
        )
    }

    /// Moves the parameters, their gradients and the buffers. Each keeps its identity.
    ///
    /// # Errors
    /// If the device is not available, or memory runs out.
    fn to_device(&self, device: Device) -> Result<()> {
        convert(self, |tensor| tensor.try_to_device(device))
    }

    /// The parameters and buffers under each of their names, without history. They share the module's memory.
    fn state_dict(&self) -> StateDict {
        state(self).into_iter().map(|(name, tensor)| (name, tensor.detach())).collect()
    }

    /// Copies `source` into the parameters and buffers.
    ///
    /// # Errors
    /// If a name is missing or unexpected, or a shape differs. Nothing has changed then.
    fn load_state_dict(&self, source: &StateDict) -> Result<()> {
        let targets: StateDict = state(self).into_iter().collect();
        let unexpected = source.keys().filter(|name| !targets.contains_key(*name));
        let mut faults: Vec<_> = unexpected.map(|name| format!("{name:?} is unexpected")).collect();
        faults.extend(targets.iter().filter_map(|(name, target)| match source.get(name) {
            None => Some(format!("{name:?} is missing")),
            Some(found) if found.shape() != target.shape() => {
                Some(format!("{name:?} has shape {:?}, not {:?}", found.shape(), target.shape()))
            }
            Some(found) if found.device() == Device::Meta && target.device() != Device::Meta => {
                Some(format!("{name:?} has no values"))
            }
            Some(_) => None,
        }));
        ensure!(faults.is_empty(), Runtime, "the weights do not fit {}: {}", self.type_name(), faults.join("; "));
        no_grad(|| targets.iter().try_for_each(|(name, target)| target.try_copy_(&source[name]).map(drop)))
    }

    /// Writes the [state](Self::state_dict) to a safetensors file.
    ///
    /// # Errors
    /// If the file cannot be written.
    fn save(&self, path: impl AsRef<Path>) -> Result<()>
    where
        Self: Sized,
    {
        safetensors::save_file(&self.state_dict(), path)
    }

    /// [Loads](Self::load_state_dict) the state from a safetensors file.
    ///
    /// # Errors
    /// If the file cannot be read or does not fit. Nothing has changed then.
    fn load(&self, path: impl AsRef<Path>) -> Result<()>
    where
        Self: Sized,
    {
        let loaded = self.load_state_dict(&safetensors::load_file(&path)?);
        loaded.map_err(|error| Error::new(error.kind(), format!("{}: {error}", path.as_ref().display())))
    }
}

fn tensors(module: &(impl Module + ?Sized), choose: fn(Member<'_>) -> Option<&Tensor>) -> Vec<(String, Tensor)> {
    let mut found = Vec::new();
    module.visit_fields(&mut Visitor::new(&mut |path, member| {
        found.extend(choose(member).map(|tensor| (path.to_owned(), tensor.clone())))
    }));
    found
}

fn state(module: &(impl Module + ?Sized)) -> Vec<(String, Tensor)> {
    tensors(
        module,
        |member| if let Member::Parameter(tensor) | Member::Buffer(tensor) = member { Some(tensor) } else { None },
    )
}

fn distinct(mut tensors: Vec<(String, Tensor)>) -> Vec<(String, Tensor)> {
    let mut seen = HashSet::new();
    tensors.retain(|(_, tensor)| seen.insert(tensor.id()));
    tensors
}

fn convert(module: &(impl Module + ?Sized), change: impl Fn(&Tensor) -> Result<Tensor>) -> Result<()> {
    let all = distinct(state(module)).into_iter().flat_map(|(_, tensor)| [tensor.grad(), Some(tensor)]).flatten();
    no_grad(|| all.into_iter().try_for_each(|tensor| tensor.set_data(&change(&tensor)?)))
}

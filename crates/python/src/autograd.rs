//! Backward passes, the recording mode, and a tensor's history.

use std::rc::Rc;
use std::sync::Arc;

use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use rushlight_tensor::autograd::{self, Options};

use crate::add_functions;
use crate::entry::{Fallible, Held, call, call_back};
use crate::object::PyTensor;

/// A recorded call.
#[pyclass(frozen, module = "rushlight.autograd")]
struct Node(Arc<autograd::Node>);

#[pymethods]
impl Node {
    /// The name of the call, such as `MulBackward0`.
    fn name(&self) -> String {
        self.0.name()
    }

    /// For each input, the node that made it and which of that node's outputs it is.
    #[getter]
    fn next_functions<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(
            py,
            self.0
                .next_functions()
                .into_iter()
                .map(|edge| edge.map_or((None, 0), |(node, output)| (Some(Self(node)), output))),
        )
    }

    /// The leaf whose gradient this node accumulates.
    #[getter]
    fn variable(&self) -> PyResult<PyTensor> {
        self.0
            .leaf()
            .cloned()
            .map(PyTensor)
            .ok_or_else(|| PyAttributeError::new_err(format!("{} has no variable", self.name())))
    }

    fn __eq__(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn __hash__(&self) -> usize {
        Arc::as_ptr(&self.0).addr() >> 4
    }

    fn __repr__(&self) -> String {
        format!("<{} object at {:p}>", self.name(), Arc::as_ptr(&self.0))
    }
}

fn borrowed(tensors: &[PyTensor]) -> Vec<&rushlight_tensor::Tensor> {
    tensors.iter().map(|tensor| &tensor.0).collect()
}

fn options(grads: &[Option<PyTensor>], retain_graph: Option<bool>, create_graph: bool) -> Options {
    let grads = grads.iter().map(|grad| grad.as_ref().map(|grad| &grad.0));
    Options::new().grad_outputs(grads).create_graph(create_graph).retain_graph(retain_graph.unwrap_or(create_graph))
}

#[pyfunction]
fn backward(
    outputs: Vec<PyTensor>,
    grads: Vec<Option<PyTensor>>,
    retain_graph: Option<bool>,
    create_graph: bool,
    inputs: Option<Vec<PyTensor>>,
) -> Fallible<()> {
    let mut options = options(&grads, retain_graph, create_graph);
    if let Some(inputs) = &inputs {
        options = options.inputs(borrowed(inputs));
    }
    Ok(autograd::backward(&borrowed(&outputs), options)?)
}

#[pyfunction]
fn grad(
    outputs: Vec<PyTensor>,
    inputs: Vec<PyTensor>,
    grads: Vec<Option<PyTensor>>,
    retain_graph: Option<bool>,
    create_graph: bool,
    allow_unused: bool,
) -> Fallible<Vec<Option<PyTensor>>> {
    let options = options(&grads, retain_graph, create_graph).allow_unused(allow_unused);
    Ok(autograd::grad(&borrowed(&outputs), &borrowed(&inputs), options)?
        .into_iter()
        .map(|grad| grad.map(PyTensor))
        .collect())
}

/// Whether operators on this thread record history.
#[pyfunction]
fn is_grad_enabled() -> bool {
    autograd::is_grad_enabled()
}

#[pyfunction]
fn replace_grad_mode(enabled: bool) -> bool {
    autograd::replace_grad_mode(enabled)
}

#[pyfunction]
fn push_saved_tensors_hooks(pack: Py<PyAny>, unpack: Py<PyAny>) {
    autograd::push_saved_tensors_hook(Rc::new(move |tensor| {
        call_back(|py| {
            let (packed, unpack) =
                (Held::from(call(pack.bind(py), (PyTensor(tensor),))?), Held::from(unpack.bind(py).clone()));
            Ok(Arc::new(move || call_back(|py| Ok(call(unpack.bind(py), (&*packed,))?.extract::<PyTensor>()?.0)))
                as autograd::Unpack)
        })
    }));
}

#[pyfunction]
fn pop_saved_tensors_hooks() {
    autograd::pop_saved_tensors_hook();
}

#[pyfunction]
fn requires_grad(tensor: PyTensor) -> bool {
    tensor.0.requires_grad()
}

#[pyfunction]
fn set_requires_grad(tensor: PyTensor, requires_grad: bool) -> Fallible<()> {
    Ok(tensor.0.set_requires_grad(requires_grad)?)
}

#[pyfunction]
fn grad_fn(tensor: PyTensor) -> Option<Node> {
    tensor.0.grad_fn().map(Node)
}

#[pyfunction]
fn base(tensor: PyTensor) -> Option<PyTensor> {
    tensor.0.base().map(PyTensor)
}

#[pyfunction]
fn data(tensor: PyTensor) -> PyTensor {
    PyTensor(tensor.0.data())
}

#[pyfunction]
fn set_data(tensor: PyTensor, source: PyTensor) -> Fallible<()> {
    Ok(tensor.0.set_data(&source.0)?)
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Node>()?;
    add_functions!(module: backward, grad, is_grad_enabled, replace_grad_mode, push_saved_tensors_hooks, pop_saved_tensors_hooks);
    add_functions!(module: requires_grad, set_requires_grad, grad_fn, base, data, set_data);
    Ok(())
}

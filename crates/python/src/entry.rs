//! Crossing between the languages: errors, panics and the GIL.

use std::error::Error as _;
use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::exceptions::{PyIndexError, PyNotImplementedError, PyOSError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use rushlight_tensor::{Error, ErrorKind};

/// An error of either language, on its way to Python.
pub(crate) struct Failure(PyErr);

pub(crate) type Fallible<T> = Result<T, Failure>;

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        failure.0
    }
}

impl From<Error> for Failure {
    #[cold]
    fn from(error: Error) -> Self {
        if let Some(original) = error.source().and_then(|source| source.downcast_ref::<PyErr>()) {
            return Self(attached(|py| original.clone_ref(py)));
        }
        let message = error.to_string();
        Self(attached(|py| match error.kind() {
            ErrorKind::Index => PyIndexError::new_err(message),
            ErrorKind::Type => PyTypeError::new_err(message),
            ErrorKind::Value => PyValueError::new_err(message),
            ErrorKind::Unsupported => PyNotImplementedError::new_err(message),
            ErrorKind::OutOfMemory => PyErr::from_type(crate::values::known().out_of_memory.bind(py).clone(), message),
            ErrorKind::Io => match error.source().and_then(|source| source.downcast_ref::<std::io::Error>()) {
                Some(cause) => std::io::Error::new(cause.kind(), message).into(),
                None => PyOSError::new_err(message),
            },
            _ => PyRuntimeError::new_err(message),
        }))
    }
}

/// Runs Python code for the engine. An exception comes out of the engine again as itself.
pub(crate) fn call_back<T>(body: impl FnOnce(Python<'_>) -> Fallible<T>) -> Result<T, Error> {
    attached(|py| {
        body(py).map_err(|Failure(error)| Error::new(ErrorKind::Runtime, "a Python callback raised").with_source(error))
    })
}

/// Runs the body of a function that the interpreter called, with `None` if it raised.
#[inline]
fn guarded<T>(body: impl FnOnce(Python<'_>) -> Fallible<T>) -> Option<T> {
    // SAFETY: the interpreter is calling us, so this thread is attached. Telling PyO3 so would take a tenth of a small
    // operator's time; all that it loses is that it puts off dropping a `Py`, which `Held` makes up for.
    let py = unsafe { Python::assume_attached() };
    match catch_unwind(AssertUnwindSafe(|| body(py))) {
        Ok(Ok(value)) => return Some(value),
        Ok(Err(failure)) => raise(failure.0),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
            raise(PyRuntimeError::new_err(format!("internal error in Rushlight: {}", text.unwrap_or("a panic"))));
        }
    }
    None
}

#[cold]
fn raise(error: PyErr) {
    attached(|py| error.restore(py));
}

/// Runs `body` with PyO3 aware that this thread has the GIL. Unlike `Python::attach`, it works while Python shuts down.
pub(crate) fn attached<T>(body: impl FnOnce(Python<'_>) -> T) -> T {
    // SAFETY: this library's code runs only when the interpreter calls it, so the interpreter is initialised.
    unsafe { Python::attach_unchecked(body) }
}

/// A reference that the engine holds, which is released as soon as it is dropped.
pub(crate) struct Held(ManuallyDrop<Py<PyAny>>);

impl<T> From<Bound<'_, T>> for Held {
    fn from(object: Bound<'_, T>) -> Self {
        Self(ManuallyDrop::new(object.into_any().unbind()))
    }
}

impl Deref for Held {
    type Target = Py<PyAny>;

    fn deref(&self) -> &Py<PyAny> {
        &self.0
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: the reference is taken once, here.
        attached(|py| unsafe { ManuallyDrop::take(&mut self.0) }.drop_ref(py));
    }
}

/// The body of a C function that returns an object.
#[inline]
pub(crate) fn returning_object(
    body: impl for<'py> FnOnce(Python<'py>) -> Fallible<Bound<'py, PyAny>>,
) -> *mut PyObject {
    guarded(|py| body(py).map(Bound::into_ptr)).unwrap_or(std::ptr::null_mut())
}

/// The body of a C function that returns a status.
#[inline]
pub(crate) fn returning_status(body: impl FnOnce(Python<'_>) -> Fallible<()>) -> c_int {
    guarded(body).map_or(-1, |()| 0)
}

/// The one place where the GIL is released.
pub(crate) fn without_the_gil(kernel: &mut dyn FnMut()) {
    struct OnThisThread<'a>(&'a mut dyn FnMut());
    // SAFETY: `detach` runs the kernel on this thread. It asks for `Send` to keep Python objects out, and the engine
    // promises that a kernel touches none.
    unsafe impl Send for OnThisThread<'_> {}
    let kernel = OnThisThread(kernel);
    attached(|py| {
        py.detach(move || {
            let kernel = kernel;
            kernel.0()
        });
    });
}

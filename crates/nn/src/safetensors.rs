//! Tensors in the [safetensors](https://huggingface.co/docs/safetensors) format, which PyTorch programs also use.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::Path;

use memmap2::Mmap;
use rushlight_tensor::{DType, Error, ErrorKind, Result, Tensor, error};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use crate::StateDict;

const DTYPES: [(DType, Dtype); 5] = [
    (DType::Bool, Dtype::BOOL),
    (DType::U8, Dtype::U8),
    (DType::I64, Dtype::I64),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
];

const _: () =
    assert!(cfg!(target_endian = "little"), "tensors' bytes are written as they are, and the format is little-endian");

fn io_error(path: &Path, cause: io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("{}: {cause}", path.display())).with_source(cause)
}

fn format_error(path: &Path, cause: SafeTensorError) -> Error {
    match cause {
        SafeTensorError::IoError(cause) => io_error(path, cause),
        cause => error!(Runtime, "{}: not a valid safetensors file: {cause}", path.display()),
    }
}

fn tensor_error(path: &Path, name: &str, cause: &Error) -> Error {
    Error::new(cause.kind(), format!("{}: tensor {name:?}: {cause}", path.display()))
}

/// Writes `tensors` to `path`. The file is replaced only once the new one is whole.
///
/// # Errors
/// If the file cannot be written, or a tensor is on the meta device.
pub fn save_file(tensors: &StateDict, path: impl AsRef<Path>) -> Result<()> {
    save_file_with_metadata(tensors, path, HashMap::new())
}

/// As [`save_file`], with text that is stored beside the tensors.
///
/// # Errors
/// As for [`save_file`].
pub fn save_file_with_metadata(
    tensors: &StateDict,
    path: impl AsRef<Path>,
    metadata: HashMap<String, String>,
) -> Result<()> {
    let path = path.as_ref();
    let bytes = tensors.iter().map(|(name, tensor)| match name.as_str() {
        "__metadata__" => Err(tensor_error(path, name, &error!(Value, "the format reserves this name"))),
        _ => tensor.to_bytes().map_err(|cause| tensor_error(path, name, &cause)),
    });
    let bytes = bytes.collect::<Result<Vec<_>>>()?;
    let views = tensors.iter().zip(&bytes).map(|((name, tensor), bytes)| {
        let known = DTYPES.iter().find(|pair| pair.0 == tensor.dtype());
        let (_, dtype) = known
            .ok_or_else(|| tensor_error(path, name, &error!(Unsupported, "{} cannot be saved", tensor.dtype())))?;
        Ok((name, TensorView::new(*dtype, tensor.shape().to_vec(), bytes).map_err(|cause| format_error(path, cause))?))
    });
    let metadata = Some(metadata).filter(|metadata| !metadata.is_empty());
    safetensors::serialize_to_file(views.collect::<Result<Vec<_>>>()?, metadata, path)
        .map_err(|cause| format_error(path, cause))
}

/// Reads the tensors in `path`, to the CPU.
///
/// # Errors
/// If the file cannot be read or is damaged, or a tensor's dtype is not supported.
pub fn load_file(path: impl AsRef<Path>) -> Result<StateDict> {
    let path = path.as_ref();
    // SAFETY: the mapping is only read, and only during this call. Like every reader of this format, it relies on no
    // other program cutting the file short meanwhile; `save_file` never does, as it replaces files whole.
    let bytes = File::open(path).and_then(|file| unsafe { Mmap::map(&file) }).map_err(|cause| io_error(path, cause))?;
    let file = SafeTensors::deserialize(&bytes).map_err(|cause| format_error(path, cause))?;
    let read = |view: &TensorView<'_>| {
        let known = DTYPES.iter().find(|pair| pair.1 == view.dtype());
        let (dtype, _) = known.ok_or_else(|| error!(Unsupported, "the dtype {} is not supported", view.dtype()))?;
        Tensor::from_bytes(view.data(), *dtype, view.shape())
    };
    file.iter()
        .map(|(name, view)| Ok((name.to_owned(), read(&view).map_err(|cause| tensor_error(path, name, &cause))?)))
        .collect()
}

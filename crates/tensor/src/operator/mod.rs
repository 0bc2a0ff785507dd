//! What `#[operator]` declarations are written with.

pub(crate) mod arguments;
mod overloads;
pub(crate) mod pointwise;
#[cfg(feature = "registry")]
pub mod registry;

//! Plain numbers as operands.

use std::fmt;

use crate::{DType, Result, ensure};

/// A number with no dtype of its own: beside a tensor of its kind, it takes the tensor's.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Scalar {
    /// A truth value.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// A real number.
    Float(f64),
}

impl Scalar {
    /// The nearest `f64`.
    #[inline]
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Bool(value) => f64::from(u8::from(value)),
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// The value rounded towards zero, saturating.
    #[inline]
    pub fn to_i64(self) -> i64 {
        match self {
            Self::Bool(value) => i64::from(value),
            Self::Int(value) => value,
            Self::Float(value) => value as i64,
        }
    }

    /// Whether the value is other than zero.
    #[inline]
    pub fn to_bool(self) -> bool {
        self.to_f64() != 0.0
    }

    /// Whether the value lies in the range of `dtype`.
    pub fn fits(self, dtype: DType) -> bool {
        let value = self.to_f64();
        match dtype {
            DType::U8 => (0.0..256.0).contains(&value),
            DType::I64 => !matches!(self, Self::Float(_)) || (i64::MIN as f64..i64::MAX as f64).contains(&value),
            DType::F32 => !value.is_finite() || (value as f32).is_finite(),
            _ => true,
        }
    }

    #[doc(hidden)]
    pub fn checked_for(self, dtype: DType) -> Result<Self> {
        ensure!(self.fits(dtype), Runtime, "the value {self} cannot be converted to {dtype} without overflow");
        Ok(self)
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

macro_rules! from_primitive {
    ($($variant:ident: $($type:ty),*;)*) => {$($(
        impl From<$type> for Scalar {
            #[inline]
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*)*};
}

from_primitive! {
    Bool: bool;
    Int: u8, i32, i64;
    Float: f32, f64;
}

/// A size past `i64::MAX` saturates.
impl From<usize> for Scalar {
    fn from(value: usize) -> Self {
        Self::Int(i64::try_from(value).unwrap_or(i64::MAX))
    }
}

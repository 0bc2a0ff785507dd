//! The memory that tensors share.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::RwLock;
use rushlight_cpu::alloc::Block;

use crate::{Device, Result, bail, ensure};

/// Untyped bytes on a device, shared by the tensors that view them. A clone is another handle to the same bytes.
#[derive(Clone)]
pub struct Storage(Arc<Shared>);

struct Shared {
    memory: Memory,
    nbytes: usize,
    /// Held by whatever touches the bytes.
    lock: RwLock<()>,
    /// The count of writes that autograd checks saved tensors against. Writes through `Tensor::data` bypass it.
    version: AtomicU64,
    /// The count of all writes by operators.
    writes: AtomicU64,
    /// Whether code that we cannot see has the address.
    exposed: AtomicBool,
}

enum Memory {
    Owned(Block),
    Foreign { address: usize, writable: bool, _owner: Box<dyn Any + Send + Sync> },
    Meta,
}

impl Storage {
    /// Allocates `nbytes` with arbitrary content.
    ///
    /// # Errors
    /// If the device has no back end or not enough memory.
    #[inline(always)]
    pub fn new(nbytes: usize, device: Device) -> Result<Self> {
        let memory = match device {
            Device::Cpu => Memory::Owned(Block::new(nbytes)?),
            Device::Meta => Memory::Meta,
            Device::Cuda(_) => bail!(Runtime, "the device {device} is not available: Rushlight has no CUDA back end"),
        };
        Ok(Self::of(memory, nbytes))
    }

    /// Wraps main memory that belongs to `owner`, which is dropped with the last tensor that uses it.
    ///
    /// # Safety
    /// The `nbytes` at `first` must be initialised and stay valid while `owner` lives, for writing too if `writable`.
    /// Nothing else may write them while an operator reads them, nor touch them while one writes them.
    pub unsafe fn from_foreign(first: *mut u8, nbytes: usize, writable: bool, owner: impl Any + Send + Sync) -> Self {
        Self::of(Memory::Foreign { address: first.expose_provenance(), writable, _owner: Box::new(owner) }, nbytes)
    }

    #[inline(always)]
    fn of(memory: Memory, nbytes: usize) -> Self {
        let exposed = AtomicBool::new(matches!(memory, Memory::Foreign { .. }));
        Self(Arc::new(Shared { memory, nbytes, lock: RwLock::new(()), version: 0.into(), writes: 0.into(), exposed }))
    }

    /// The size in bytes.
    #[inline]
    pub fn nbytes(&self) -> usize {
        self.0.nbytes
    }

    /// Where the bytes are.
    #[inline]
    pub fn device(&self) -> Device {
        match self.0.memory {
            Memory::Owned(_) | Memory::Foreign { .. } => Device::Cpu,
            Memory::Meta => Device::Meta,
        }
    }

    /// Whether both are handles to one storage.
    #[inline]
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether operators may write here. Only foreign memory can be read-only.
    pub fn is_writable(&self) -> bool {
        !matches!(self.0.memory, Memory::Foreign { writable: false, .. })
    }

    /// The address of the first byte, null on [`Device::Meta`]. From now on the bytes count as writable by others.
    pub fn data_ptr(&self) -> *mut u8 {
        self.0.exposed.store(true, Relaxed);
        self.first()
    }

    /// A number that changes whenever the bytes do, on which a cache can key; `None` if others can write them unseen.
    pub fn write_count(&self) -> Option<u64> {
        (!self.0.exposed.load(Relaxed)).then(|| self.0.writes.load(Relaxed))
    }

    #[inline]
    pub(crate) fn first(&self) -> *mut u8 {
        match &self.0.memory {
            Memory::Owned(block) => block.as_ptr(),
            Memory::Foreign { address, .. } => std::ptr::with_exposed_provenance_mut(*address),
            Memory::Meta => std::ptr::null_mut(),
        }
    }

    #[inline]
    pub(crate) fn lock(&self) -> &RwLock<()> {
        &self.0.lock
    }

    #[inline]
    pub(crate) fn version(&self) -> &AtomicU64 {
        &self.0.version
    }

    #[inline]
    pub(crate) fn count_write(&self) -> Result<()> {
        ensure!(self.is_writable(), Runtime, "the tensor's memory is read-only; write to a copy");
        self.0.writes.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Whether nothing but this handle can reach the bytes.
    #[inline]
    pub(crate) fn is_exclusive(&self) -> bool {
        Arc::strong_count(&self.0) == 1 && !self.0.exposed.load(Relaxed)
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Storage({} bytes on {})", self.nbytes(), self.device())
    }
}

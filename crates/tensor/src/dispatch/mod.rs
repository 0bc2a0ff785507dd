//! The dispatch point. Every computation is a [`Primitive`] that passes through [`apply`], or through [`write`] if it
//! overwrites a tensor: first its shape and dtype rule, then the kernel of its device, then autograd's record.
//!
//! An operator that only rearranges a layout goes through [`view`] instead.

pub(crate) mod pin;
pub(crate) mod view;

use std::sync::Arc;

pub use pin::around_long_kernels;
use rushlight_base::Layout;
use rushlight_cpu::Strided;
use smallvec::{SmallVec, smallvec};

use crate::autograd::{self, Backward, Context, Edge, Edges, Grads, History, Node, Origin, Saved};
use crate::tensor::Data;
use crate::{DType, Device, Result, Shape, Tensor, bail, ensure};

/// A call, apart from its tensors. It holds every other argument, its random numbers included, so it can be kept and
/// run again.
///
/// The first output is differentiable if it is floating-point. Any others are by-products, such as indices.
pub(crate) trait Primitive: Send + Sync + 'static {
    fn name(&self) -> &'static str;

    /// Checks the inputs' shapes and dtypes, and gives the outputs'. This is all that runs on the meta device.
    fn infer(&self, inputs: &[Arc<Data>]) -> Result<Specs>;

    fn cpu(&self, outputs: &[Strided<'_>], inputs: &[Strided<'_>]) -> Result<()>;

    /// What `backward` reads, if `needs` says which inputs need a gradient.
    fn saves(&self, _needs: &dyn Fn(usize) -> bool) -> Saves {
        Saves::NOTHING
    }

    /// The gradient of each input that needs one. It may have the output's dtype, or a shape that the input broadcasts
    /// to: autograd converts and sums it.
    fn backward(&self, _cx: &Context<'_>) -> Result<Grads> {
        bail!(Unsupported, "the gradient of {} is not implemented", self.name())
    }

    /// Whether `write` may pass the elements that it overwrites as this input.
    fn may_alias(&self, input: usize) -> bool {
        input == 0
    }
}

/// The layout, which has no gaps, and the dtype of each output.
pub(crate) type Specs = SmallVec<[(Layout, DType); 2]>;

/// One row-major output.
pub(crate) fn row_major(shape: impl Into<Shape>, dtype: DType) -> Result<Specs> {
    Ok(smallvec![(Layout::contiguous(shape), dtype)])
}

/// Which inputs and outputs to keep for the backward pass, a bit each.
#[derive(Clone, Copy)]
pub(crate) struct Saves {
    pub inputs: u64,
    pub outputs: u64,
}

impl Saves {
    pub const NOTHING: Self = Self { inputs: 0, outputs: 0 };
    pub const INPUTS: Self = Self { inputs: !0, outputs: 0 };
    pub const OUTPUT: Self = Self { inputs: 0, outputs: 1 };
    pub const EVERYTHING: Self = Self { inputs: !0, outputs: !0 };
    /// The inputs and the by-products.
    pub const ALL_BUT_OUTPUT: Self = Self { inputs: !0, outputs: !1 };

    /// For a product of the first two inputs: each is needed for the gradient of the other.
    pub fn factors(needs: &dyn Fn(usize) -> bool) -> Self {
        Self { inputs: u64::from(needs(1)) | u64::from(needs(0)) << 1, outputs: 0 }
    }

    fn has(bits: u64, index: usize) -> bool {
        bits >> index.min(63) & 1 == 1
    }
}

type Snapshots = SmallVec<[Arc<Data>; 4]>;

/// Calls a primitive with one output, on the device of its inputs.
#[inline]
pub(crate) fn apply(primitive: impl Primitive, inputs: &[&Tensor]) -> Result<Tensor> {
    apply_on(None, primitive, inputs).map(|[output]| output)
}

/// Calls a primitive with `N` outputs, on `device` or else on that of its inputs.
pub(crate) fn apply_on<const N: usize>(
    device: Option<Device>,
    primitive: impl Primitive,
    inputs: &[&Tensor],
) -> Result<[Tensor; N]> {
    let (inputs, edges) = open(inputs)?;
    let outputs = compute(device, &primitive, &inputs)?;
    let edge = match edges.filter(|_| outputs[0].dtype.is_floating_point()) {
        Some(edges) => Some(record(Box::new(Recorded(primitive)), edges, &inputs, &outputs)?),
        None => None,
    };
    let (mut outputs, mut edge) = (outputs.into_iter(), edge);
    Ok(std::array::from_fn(|_| {
        Tensor::new(outputs.next().expect("the primitive has N outputs"), History::from(edge.take()))
    }))
}

/// Calls a primitive whose one output is `target`. The inputs may overlap it in any way.
pub(crate) fn write(primitive: impl Primitive, target: &Tensor, inputs: &[&Tensor]) -> Result<()> {
    let ((mut inputs, edges), output) = (open(inputs)?, target.snapshot());
    let edges = edges.filter(|_| output.dtype.is_floating_point());
    autograd::check_writable(target, edges.is_some())?;
    let saves = edges.as_ref().map_or(Saves::NOTHING, |edges| primitive.saves(&|input| needs(edges, input)));
    overwrite(&primitive, &output, &mut inputs, saves)?;
    if let Some(edges) = edges {
        autograd::rewrite_history(target, record(Box::new(Recorded(primitive)), edges, &inputs, &[output])?)?;
    }
    Ok(())
}

/// The inputs' data, and their edges if the call is to be recorded.
fn open(inputs: &[&Tensor]) -> Result<(Snapshots, Option<Edges>)> {
    let (mut snapshots, mut edges) = (Snapshots::new(), Edges::new());
    if !autograd::is_grad_enabled() {
        snapshots.extend(inputs.iter().map(|input| input.snapshot()));
        return Ok((snapshots, None));
    }
    for input in inputs {
        let (data, edge) = input.snapshot_and_edge()?;
        snapshots.push(data);
        edges.push(edge);
    }
    Ok((snapshots, edges.iter().any(Option::is_some).then_some(edges)))
}

/// The device of the inputs. As in PyTorch, one number on the CPU goes with any device.
fn device_of(inputs: &[Arc<Data>]) -> Result<Device> {
    let binding = inputs.iter().filter(|data| data.device() != Device::Cpu || data.layout.ndim() > 0);
    let mut devices = binding.map(|data| data.device());
    let device = devices.next().unwrap_or(Device::Cpu);
    match devices.find(|&other| other != device) {
        Some(other) => {
            bail!(Runtime, "expected all tensors on one device, but some are on {device} and some on {other}")
        }
        None => Ok(device),
    }
}

fn compute(device: Option<Device>, primitive: &dyn Primitive, inputs: &[Arc<Data>]) -> Result<Snapshots> {
    let device = device.map_or_else(|| device_of(inputs), Ok)?;
    let mut outputs = Snapshots::new();
    for (layout, dtype) in primitive.infer(inputs)? {
        outputs.push(Data::allocate(layout, dtype, device)?);
    }
    run(primitive, &outputs, inputs, pin::Outputs::Fresh)?;
    Ok(outputs)
}

fn run(primitive: &dyn Primitive, outputs: &[Arc<Data>], inputs: &[Arc<Data>], kind: pin::Outputs) -> Result<()> {
    if outputs[0].device() == Device::Meta {
        if kind == pin::Outputs::InPlace {
            outputs[0].version().fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        }
        return Ok(());
    }
    let has_values = inputs.iter().all(|data| data.device() != Device::Meta);
    ensure!(has_values, Unsupported, "a tensor on the meta device has no values to copy to {}", outputs[0].device());
    pin::run(outputs, inputs, kind, &mut |outputs, inputs| primitive.cpu(outputs, inputs))
}

fn overwrite(primitive: &dyn Primitive, output: &Arc<Data>, inputs: &mut [Arc<Data>], saves: Saves) -> Result<()> {
    let (layout, dtype) = primitive.infer(inputs)?.swap_remove(0);
    let (shape, strides) = (output.shape(), &output.layout.strides);
    ensure!(
        layout.shape == *shape,
        Runtime,
        "a result of shape {:?} cannot be written to a tensor of shape {shape:?}",
        layout.shape
    );
    ensure!(dtype.can_cast(output.dtype), Runtime, "a {dtype} result cannot be written to a {} tensor", output.dtype);
    ensure!(
        !output.layout.may_overlap_itself(),
        Runtime,
        "cannot write to a tensor in which more than one element refers to a single memory location (shape {shape:?}, \
         strides {strides:?}); write to a copy"
    );
    for (index, input) in inputs.iter_mut().enumerate() {
        let is_read_too_late =
            input.may_overlap(output) && !(primitive.may_alias(index) && input.coincides_with(output));
        let is_saved_too_late =
            Saves::has(saves.inputs, index) && (input.storage.is_same(&output.storage) || input.may_overlap(output));
        if is_read_too_late || is_saved_too_late {
            *input = Tensor::of(Arc::clone(input)).try_duplicate()?.snapshot();
        }
    }
    run(primitive, std::slice::from_ref(output), inputs, pin::Outputs::InPlace)
}

fn needs(edges: &Edges, input: usize) -> bool {
    edges.get(input).is_some_and(Option::is_some)
}

/// A primitive as a node's rule.
struct Recorded<P>(P);

trait Record: Backward {
    fn primitive(&self) -> &dyn Primitive;
}

impl<P: Primitive> Record for Recorded<P> {
    fn primitive(&self) -> &dyn Primitive {
        &self.0
    }
}

impl<P: Primitive> Backward for Recorded<P> {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn backward(&self, cx: &Context<'_>) -> Result<Grads> {
        self.0.backward(cx)
    }
}

fn record(rule: Box<dyn Record>, edges: Edges, inputs: &[Arc<Data>], outputs: &[Arc<Data>]) -> Result<Edge> {
    let saves = rule.primitive().saves(&|input| needs(&edges, input));
    let mut saved = SmallVec::new();
    for (index, data) in inputs.iter().enumerate().filter(|&(index, _)| Saves::has(saves.inputs, index)) {
        saved.push(Saved::new(data, Origin::Input(index))?);
    }
    for (index, data) in outputs.iter().enumerate().filter(|&(index, _)| Saves::has(saves.outputs, index)) {
        saved.push(Saved::new(data, Origin::Output(index))?);
    }
    Ok(Node::new(rule, edges, &outputs[..1], saved).edge(0))
}

//! Optimizer steps: one parallel pass over the memory of all parameters.

use rushlight_base::{DType, layout};

use crate::simd::vectorized;
use crate::{Float, Strided, parallel};

/// Elements in a unit of parallel work.
const CHUNK: usize = 2048;

/// One parameter's arrays. They are distinct, of one floating-point dtype and shape, and lie alike without gaps.
pub struct Slot<'a> {
    /// The parameter.
    pub value: Strided<'a>,
    /// Its gradient.
    pub grad: Strided<'a>,
    /// What the rule keeps between steps.
    pub state: &'a [Strided<'a>],
    /// The number of this step, from 1.
    pub step: f64,
}

/// An update rule.
#[derive(Clone, Copy, Debug)]
pub enum Rule {
    /// Its state is the momentum buffer, if there is momentum.
    Sgd {
        /// The weight of the buffer.
        momentum: f64,
        /// How much of each gradient but the first is kept out of the buffer.
        dampening: f64,
        /// Whether to look ahead along the buffer.
        nesterov: bool,
    },
    /// Its state is the average gradient, the average square, and for AMSGrad the greatest such average.
    Adam {
        /// The decay rates of the two averages.
        betas: [f64; 2],
        /// Added to the denominator.
        eps: f64,
        /// Whether weight decay shrinks the parameter directly, as in AdamW, or joins the gradient.
        decoupled: bool,
    },
}

/// A rule with the settings that all rules have.
#[derive(Clone, Copy, Debug)]
pub struct Update {
    /// The rule.
    pub rule: Rule,
    /// The learning rate.
    pub lr: f64,
    /// The weight decay.
    pub weight_decay: f64,
    /// Whether to climb the gradient.
    pub maximize: bool,
}

impl Update {
    /// Updates each parameter and its state.
    pub fn apply(&self, slots: &[Slot<'_>]) {
        let mut ends = Vec::with_capacity(slots.len());
        for Slot { value, grad, state, .. } in slots {
            let order = layout::fastest_first(value.strides());
            assert!([value, grad].into_iter().chain(*state).all(|array| {
                array.shape() == value.shape()
                    && layout::is_dense_in(array.shape(), array.strides(), order.iter().copied())
            }));
            ends.push(ends.last().unwrap_or(&0) + value.numel().div_ceil(CHUNK));
        }
        let (chunks, elements) = (ends.last().copied().unwrap_or(0), slots.iter().map(|slot| slot.value.numel()).sum::<usize>());
        parallel::for_ranges(chunks, 4 * elements / chunks.max(1), |chunks| {
            for (index, slot) in slots.iter().enumerate().skip(ends.partition_point(|&end| end <= chunks.start)) {
                let first = index.checked_sub(1).map_or(0, |before| ends[before]);
                let start = chunks.start.saturating_sub(first) * CHUNK;
                let end = slot.value.numel().min(chunks.end.saturating_sub(first) * CHUNK);
                match slot.value.dtype() {
                    _ if start >= end => {}
                    // SAFETY: the arrays were checked above, and these chunks are this task's alone.
                    DType::F64 => unsafe { self.part::<f64>(slot, start, end - start) },
                    // SAFETY: likewise.
                    _ => unsafe { self.part::<f32>(slot, start, end - start) },
                }
            }
        });
    }

    /// # Safety
    /// The slot's arrays must be dense, and have `len` elements from `start` that no other thread touches.
    unsafe fn part<T: Float>(&self, slot: &Slot<'_>, start: usize, len: usize) {
        // SAFETY: the caller vouches for the range, and each array is sliced once.
        let part =
            |array: &Strided<'_>| unsafe { std::slice::from_raw_parts_mut(array.ptr_mut::<T>().add(start), len) };
        // SAFETY: likewise.
        let grads = unsafe { std::slice::from_raw_parts(slot.grad.ptr::<T>().add(start), len) };
        let (values, mut state) = (part(&slot.value), slot.state.iter().map(part));
        let (state, step) = ([state.next(), state.next(), state.next()], slot.step);
        vectorized!(|_isa| self.elements(values, grads, state, step));
    }

    /// The settings are this function's own locals, so that the compiler keeps them in registers across the stores.
    #[inline(always)]
    fn elements<T: Float>(&self, values: &mut [T], grads: &[T], state: [Option<&mut [T]>; 3], step: f64) {
        let (sign, lr) = (T::of(if self.maximize { -1.0 } else { 1.0 }), T::of(self.lr));
        let is_decoupled = matches!(self.rule, Rule::Adam { decoupled: true, .. });
        let decay = T::of(if is_decoupled { 0.0 } else { self.weight_decay });
        // No decay must not turn an infinite parameter into a NaN.
        let slope = |grad: T, value: T| sign * grad + if decay == T::ZERO { T::ZERO } else { decay * value };
        let elements = values.iter_mut().zip(grads);

        match (self.rule, state) {
            (Rule::Sgd { .. }, [None, ..]) => {
                for (value, &grad) in elements {
                    *value = *value - lr * slope(grad, *value);
                }
            }
            (Rule::Sgd { momentum, dampening, nesterov }, [Some(buffers), ..]) => {
                let (momentum, fresh, is_first) = (T::of(momentum), T::of(1.0 - dampening), step == 1.0);
                for ((value, &grad), buffer) in elements.zip(buffers) {
                    let (before, slope) = (*value, slope(grad, *value));
                    let velocity = if is_first { slope } else { momentum * *buffer + fresh * slope };
                    *buffer = velocity;
                    *value = before - lr * if nesterov { slope + momentum * velocity } else { velocity };
                }
            }
            (Rule::Adam { betas, eps, .. }, [Some(means), Some(squares), peaks]) => {
                let shrink = T::of(if is_decoupled { 1.0 - self.lr * self.weight_decay } else { 1.0 });
                let rate = T::of(self.lr / (1.0 - betas[0].powf(step)));
                let unbias = T::of(1.0 / (1.0 - betas[1].powf(step)).sqrt());
                let [to_mean, kept, to_square, eps] = [1.0 - betas[0], betas[1], 1.0 - betas[1], eps].map(T::of);
                let averages = |slope: T, mean: T, square: T| (mean + (slope - mean) * to_mean, kept * square + to_square * slope * slope);
                let descend = |value: T, mean: T, square: T| value * shrink - rate * mean / (square.sqrt() * unbias + eps);
                let elements = elements.zip(means).zip(squares);
                let Some(peaks) = peaks else {
                    for (((value, &grad), mean), square) in elements {
                        let new = averages(slope(grad, *value), *mean, *square);
                        (*value, *mean, *square) = (descend(*value, new.0, new.1), new.0, new.1);
                    }
                    return;
                };
                for ((((value, &grad), mean), square), peak) in elements.zip(peaks) {
                    let new = averages(slope(grad, *value), *mean, *square);
                    let highest = peak.greatest(new.1);
                    (*value, *mean, *square, *peak) = (descend(*value, new.0, highest), new.0, new.1, highest);
                }
            }
            (Rule::Adam { .. }, _) => panic!("Adam has two or three arrays of state"),
        }
    }
}

//! The padded copy of the source that one band reads.

use std::ops::Range;

use rushlight_base::Result;

use super::axis::Run;
use super::boxes::{Dim, gather};
use super::plan::{Band, Plan};
use crate::alloc::Buffer;
use crate::{Float, Strided};

pub(super) struct Stage<'a, T: Float> {
    plan: &'a Plan,
    source: &'a Strided<'a>,
    buffer: Buffer<T>,
    /// What is copied along each axis. The rest of the buffer is zero.
    runs: [Vec<Run>; 2],
    next_runs: Vec<Run>,
}

impl<'a, T: Float> Stage<'a, T> {
    /// `source` must have the shape that `plan` was made for.
    pub(super) fn new(plan: &'a Plan, source: &'a Strided<'a>) -> Result<Self> {
        let buffer = Buffer::filled(plan.chunk * plan.staged_steps[0], T::ZERO)?;
        Ok(Self { plan, source, buffer, runs: Default::default(), next_runs: Vec::new() })
    }

    /// Copies what `band` reads of a set's `channels`, at most a chunk, and returns the first element.
    pub(super) fn load(&mut self, band: &Band, set: usize, channels: Range<usize>) -> *const T {
        let (plan, strides) = (self.plan, self.source.strides());
        assert!(channels.len() <= plan.chunk && channels.end <= plan.channels);
        let mut is_stale = false;
        for ((axis, runs), position) in plan.axes.iter().zip(&mut self.runs).zip(band.position) {
            axis.runs(position, &mut self.next_runs);
            let covers =
                |new: &Run, old: &Run| new.staged <= old.staged && old.staged + old.len <= new.staged + new.len;
            is_stale |= !runs.iter().all(|old| self.next_runs.iter().any(|new| covers(new, old)));
            std::mem::swap(runs, &mut self.next_runs);
        }
        if is_stale {
            self.buffer.fill(T::ZERO);
        }

        let [plane, image, row, column] = plan.staged_steps;
        let (offset, lanes) = plan.lane_dim(set, band.images.len(), [plan.channels as isize * strides[1], strides[0]]);
        let offset = offset + band.images.start as isize * strides[0] + channels.start as isize * strides[1];
        let (channels, images) =
            (Dim::new(channels.len(), plane, strides[1]), Dim::new(band.stacked, image, strides[0]));
        for y in &self.runs[0] {
            for x in &self.runs[1] {
                let rows = Dim::new(y.len, row, y.stride as isize * strides[2]);
                let columns = Dim::new(x.len, column, x.stride as isize * strides[3]);
                let offset = offset + y.source as isize * strides[2] + x.source as isize * strides[3];
                // SAFETY: runs lie within both the source and a staged band, and the buffer holds a chunk of those.
                unsafe {
                    let ours = self.buffer.as_mut_ptr().add(y.staged * row + x.staged * column);
                    gather(ours, self.source.ptr::<T>().offset(offset), [channels, images, rows, columns, lanes]);
                }
            }
        }
        self.buffer.as_ptr()
    }
}

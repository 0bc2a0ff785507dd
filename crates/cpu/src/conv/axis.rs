//! One spatial axis of a correlation: which source positions each target position sums, and where a band keeps them.

use std::ops::Range;

/// An element of the kernel.
#[derive(Clone, Copy)]
pub(super) struct Tap {
    pub index: usize,
    offset: isize,
}

/// The target at `step * phases.len() + phase` sums the source at `step * stride + offset` for each tap of the phase.
pub(super) struct Axis {
    /// The taps of each phase. Their indices are evenly spaced.
    pub phases: Vec<Vec<Tap>>,
    stride: usize,
    source: usize,
    target: usize,
    kernel: usize,
    /// The least and the greatest offset.
    reach: (isize, isize),
    /// The most steps in a band.
    band: usize,
}

/// Source positions that lie side by side in a staged band.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub staged: usize,
    pub source: usize,
    pub stride: usize,
    pub len: usize,
}

/// A convolution's parameters along one axis.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    pub padding: usize,
    pub dilation: usize,
}

impl Axis {
    /// From the input to the output.
    pub(super) fn forward(Sizes { input, output, kernel, stride, padding, dilation }: Sizes) -> Self {
        let taps = (0..kernel).map(|index| Tap { index, offset: (index * dilation) as isize - padding as isize });
        Self::new(vec![taps.collect()], if output == 1 { 1 } else { stride }, input, output, kernel)
    }

    /// From the output's gradient to the input's. A tap reaches only the inputs of one remainder modulo the stride.
    pub(super) fn backward(Sizes { input, output, kernel, stride, padding, dilation }: Sizes) -> Self {
        let mut phases = vec![Vec::new(); stride.min(input)];
        for index in 0..kernel {
            let shift = (index * dilation) as isize - padding as isize;
            if let Some(taps) = phases.get_mut(shift.rem_euclid(stride as isize) as usize) {
                taps.push(Tap { index, offset: -shift.div_euclid(stride as isize) });
            }
        }
        Self::new(phases, 1, output, input, kernel)
    }

    fn new(phases: Vec<Vec<Tap>>, stride: usize, source: usize, target: usize, kernel: usize) -> Self {
        let offsets = phases.iter().flatten().map(|tap| tap.offset);
        let reach = (offsets.clone().min().unwrap_or(0), offsets.max().unwrap_or(0));
        Self { phases, stride, source, target, kernel, reach, band: 1 }
    }

    pub(super) fn steps(&self) -> usize {
        self.target.div_ceil(self.phases.len())
    }

    /// Cuts the axis into nearly equal bands of at most `most` steps, and returns their length.
    pub(super) fn cut(&mut self, most: usize) -> usize {
        self.band = crate::matmul::even_step(self.steps(), most.max(1));
        self.band
    }

    pub(super) fn bands(&self) -> usize {
        self.steps().div_ceil(self.band)
    }

    /// The target positions of a band.
    pub(super) fn targets(&self, band: usize) -> Range<usize> {
        let len = self.band * self.phases.len();
        band * len..self.target.min((band + 1) * len)
    }

    /// The length of the stretch of the source that a band touches.
    fn stretch(&self) -> usize {
        (self.band - 1) * self.stride + self.reach.1.abs_diff(self.reach.0) + 1
    }

    /// Whether a band keeps a run for each tap, since a stride or a dilation leaves most of the stretch unread.
    fn is_sparse(&self) -> bool {
        self.kernel * self.band < self.stretch()
    }

    /// The positions in a staged band.
    pub(super) fn staged(&self) -> usize {
        self.stretch().min(self.kernel * self.band)
    }

    /// How far a step moves in a staged band.
    pub(super) fn staged_stride(&self) -> usize {
        if self.is_sparse() { 1 } else { self.stride }
    }

    /// Where a staged band keeps what its first step reads for `tap`.
    pub(super) fn staged_offset(&self, tap: Tap) -> usize {
        if self.is_sparse() { tap.index * self.band } else { tap.offset.abs_diff(self.reach.0) }
    }

    /// The parts of a staged band that lie within the source. The rest is padding.
    pub(super) fn runs(&self, band: usize, runs: &mut Vec<Run>) {
        let clipped = |staged: usize, offset: isize, stride: usize, len: usize| {
            let start = (band * self.band * self.stride) as isize + offset;
            let skipped = start.min(0).unsigned_abs().div_ceil(stride);
            let source = (start + (skipped * stride) as isize) as usize;
            let len = len.saturating_sub(skipped).min(self.source.saturating_sub(source).div_ceil(stride));
            (len > 0).then_some(Run { staged: staged + skipped, source, stride, len })
        };
        runs.clear();
        if self.is_sparse() {
            let taps = self.phases.iter().flatten();
            runs.extend(taps.filter_map(|&tap| clipped(self.staged_offset(tap), tap.offset, self.stride, self.band)));
        } else {
            runs.extend(clipped(0, self.reach.0, 1, self.stretch()));
        }
    }
}

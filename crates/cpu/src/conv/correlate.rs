//! The forward pass and the input's gradient: a band's pixels by its terms, times the terms by the target channels.

use rushlight_base::Result;

use super::boxes::{gather, scatter};
use super::plan::Plan;
use super::stage::Stage;
use crate::alloc::Buffer;
use crate::matmul::tile::{Panels, Product, Row, Start};
use crate::{Float, Strided, parallel};

/// The arrays must have the shapes that `plan` was made for.
pub(super) fn run<T: Float>(
    plan: &Plan,
    target: &Strided<'_>,
    source: &Strided<'_>,
    weight: &Strided<'_>,
    bias: Option<&Strided<'_>>,
) -> Result<()> {
    let weights = pack_weights(plan, &weight.read::<T>()?)?;
    let bias = bias.map(|bias| pack_bias::<T>(plan, bias)).transpose()?;
    let offsets: Vec<_> = plan.phases().map(|phase| plan.term_offsets(phase)).collect();
    let (sets, bands, panels, threads) = (plan.sets(), plan.bands(), plan.panels(), plan.threads());
    let (pixels, panel_len) = (plan.band(0).pixels(), plan.channels * plan.taps * plan.width);

    let deepest = offsets.iter().map(Vec::len).fold(pixels / 2 + 1, usize::max);
    let is_even = (bands * sets).is_multiple_of(threads) || bands * sets >= 4 * threads;
    let blocks = plan.blocks(deepest, if is_even { 1 } else { threads });
    let step = plan.columns_in(0..panels.div_ceil(blocks)).len();
    let pieces = bands * sets * blocks;
    let tasks = if threads == 1 { 1 } else { pieces.min(4 * threads) };
    parallel::try_for_each(tasks, |task| {
        let mut stage = Stage::<T>::new(plan, source)?;
        let mut sums = Buffer::<T>::new(pixels * step)?;
        let (mut rows, mut rows_are_for) = (vec![Vec::new(); offsets.len()], [0; 3]);
        for piece in parallel::part(pieces, tasks, task) {
            // Bands vary faster than sets, so that a channel is read and written in order.
            let per_image = plan.axes[0].bands() * plan.axes[1].bands();
            let (rest, block) = (piece / blocks, parallel::part(panels, blocks, piece % blocks));
            let (set, band) =
                (rest / per_image % sets, plan.band(rest / (per_image * sets) * per_image + rest % per_image));
            if std::mem::replace(&mut rows_are_for, band.size()) != band.size() {
                for (phase, rows) in plan.phases().zip(&mut rows) {
                    rows.clear();
                    plan.for_pixels(&band, phase, |a, pixel| rows.push(Row { a, out: (pixel * step) as isize }));
                }
            }
            let columns = plan.columns_in(block.clone());
            let first_start = bias
                .as_ref()
                .map_or(Start::Zero, |bias| Start::Bias(bias[set * plan.columns() + columns.start..].as_ptr()));
            for channel in (0..plan.channels).step_by(plan.chunk) {
                let channels = channel..plan.channels.min(channel + plan.chunk);
                let a = stage.load(&band, set, channels.clone());
                let mut weights = &weights[(set * panels + block.start) * panel_len..];
                for ((phase, rows), offsets) in plan.phases().zip(&rows).zip(&offsets) {
                    let first = weights[channel * phase.len() * plan.width..].as_ptr();
                    let product = Product {
                        out: sums.as_mut_ptr(),
                        a,
                        b: Panels { first, row: plan.width as isize, panel: panel_len as isize },
                        rows,
                        depth: &offsets[..channels.len() * phase.len()],
                        columns: columns.len(),
                        start: if channel == 0 { first_start } else { Start::Output },
                    };
                    // SAFETY: the tables stay within the staged band and `sums`, and the weights are whole panels.
                    unsafe { if plan.lanewise { product.run_lanewise() } else { product.run() } }
                    weights = &weights[plan.channels * phase.len() * plan.width..];
                }
            }
            let (offset, dims) = plan.target_box(target.strides(), &band, set, columns, step);
            // SAFETY: the box lies within the target, and no other piece has both these pixels and these channels.
            unsafe { scatter(sums.as_ptr(), target.ptr_mut::<T>().offset(offset), dims) }
        }
        Ok(())
    })
}

/// The weights by set, panel, phase, source channel, tap and column.
fn pack_weights<T: Float>(plan: &Plan, weight: &[T]) -> Result<Buffer<T>> {
    let (count, panel_len) = (plan.sets() * plan.panels(), plan.channels * plan.taps * plan.width);
    let mut packed = Buffer::new(count * panel_len)?;
    parallel::for_rows([&mut packed], count, panel_len, |range, [packed]| {
        for (index, mut packed) in range.zip(packed.chunks_mut(panel_len)) {
            let (set, panel) = (index / plan.panels(), index % plan.panels());
            let columns = plan.columns_in(panel..panel + 1);
            if plan.lanewise || columns.len() < plan.width {
                packed.fill(T::ZERO);
            }
            for phase in plan.phases().filter(|phase| phase.len() > 0) {
                let (offset, dims) = plan.weight_box(phase, set, columns.clone(), plan.width);
                // SAFETY: the box lies within the weight, and the phases have no more taps than a panel has room for.
                unsafe { gather(packed.as_mut_ptr(), weight.as_ptr().offset(offset), dims) }
                packed = &mut packed[plan.channels * phase.len() * plan.width..];
            }
        }
    });
    Ok(packed)
}

/// The bias by set and column.
fn pack_bias<T: Float>(plan: &Plan, bias: &Strided<'_>) -> Result<Buffer<T>> {
    let mut packed = Buffer::filled(plan.sets() * plan.columns(), T::ZERO)?;
    for (set, packed) in packed.chunks_mut(plan.columns()).enumerate() {
        let (offset, dims) = plan.bias_box(bias.strides()[0], set);
        // SAFETY: the box is this set's part of the bias, and its columns.
        unsafe { gather(packed.as_mut_ptr(), bias.ptr::<T>().offset(offset), dims) }
    }
    Ok(packed)
}

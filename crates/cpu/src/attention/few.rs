//! The forward pass for too few queries to fill a vector, as in decoding: one query at a time, with vectors along
//! the features.

use rushlight_base::Result;

use super::scores::{KEYS, carve};
use super::{Inputs, Sizes, head, head_mut, softmax};
use crate::alloc::Buffer;
use crate::matmul::dot::add_dots;
use crate::matmul::matrix::{Matrix, copy, pack};
use crate::matmul::tile::{Panels, Product, Row, Start, WIDEST, lanes_and_width};
use crate::{Disjoint, Float, Strided, parallel};

/// The most queries for which this is the faster way.
pub(super) const MOST: usize = 4;

pub(super) fn run<T: Float>(
    output: &Strided<'_>,
    logsumexp: &mut [T],
    inputs: &Inputs<'_>,
    sizes: Sizes,
) -> Result<()> {
    let Sizes { heads, queries, key_features, value_features, .. } = sizes;
    let (lanes, width) = lanes_and_width::<T>();
    let copies_keys = inputs.key.strides()[3] != 1;
    let packs_values = inputs.value.strides()[3] != 1 || !value_features.is_multiple_of(lanes);
    let room =
        if copies_keys || packs_values { KEYS * key_features.max(value_features.next_multiple_of(width)) } else { 0 };
    let lens = [sizes.keys.next_multiple_of(WIDEST), room, key_features, value_features];
    let depth: Vec<_> = (0..KEYS as isize).collect();
    let logsumexp = Disjoint::new(logsumexp);
    parallel::try_for_ranges(heads * queries, 4 * sizes.cost(1), |items| {
        let mut buffer = Buffer::<T>::new(lens.iter().sum())?;
        let [scores, room, query, weighted] = carve(&mut buffer, lens);
        for item in items {
            let (index, row) = (item / queries, item % queries);
            let keys = if inputs.causal { sizes.keys.min(row + 1) } else { sizes.keys };
            let blocks = (0..keys).step_by(KEYS).map(|key| (key, KEYS.min(keys - key)));
            let scores = &mut scores[..keys.next_multiple_of(WIDEST)];
            scores[..keys].fill(T::ZERO);
            scores[keys..].fill(T::LOWEST);
            weighted.fill(T::ZERO);
            // SAFETY: the row and the blocks lie within the arrays, each buffer has room for what is copied to it, values
            // are read in place only in whole vectors, and this query's results are this item's alone.
            unsafe {
                copy(Matrix::rows(query.as_mut_ptr(), 0), head(inputs.query, index).at(row, 0), 1, key_features);
                query.iter_mut().for_each(|feature| *feature *= T::of(inputs.scale));
                if let Some(mask) = inputs.mask {
                    copy(Matrix::rows(scores.as_mut_ptr(), 0), head(mask, index).at(row, 0), 1, keys);
                }
                for (key, len) in blocks.clone() {
                    let mut block = head::<T>(inputs.key, index).at(key, 0);
                    if copies_keys {
                        let packed = Matrix::rows(room.as_mut_ptr(), key_features);
                        copy(packed, std::mem::replace(&mut block, packed), len, key_features);
                    }
                    let (out, query) =
                        (Matrix::new(scores[key..].as_mut_ptr(), 1, 0), Matrix::new(query.as_ptr(), 1, 0));
                    add_dots(out, block, query, [len, key_features, 1]);
                }
                let (greatest, sum) = softmax::weigh_row(scores);
                for (key, len) in blocks {
                    let block = head::<T>(inputs.value, index).at(key, 0);
                    let in_place = Panels { first: block.first, row: block.row, panel: width as isize };
                    let b = if packs_values { pack(room.as_mut_ptr(), block, len, value_features) } else { in_place };
                    let (out, a, rows) = (weighted.as_mut_ptr(), scores[key..].as_ptr(), &[Row::default()]);
                    Product { out, a, b, rows, depth: &depth[..len], columns: value_features, start: Start::Output }
                        .run();
                }
                let factor = softmax::reciprocal(sum);
                weighted.iter_mut().for_each(|feature| *feature *= factor);
                copy(head_mut(output, index).at(row, 0), Matrix::rows(weighted.as_ptr(), 0), 1, value_features);
                logsumexp.part(item..item + 1)[0] = greatest + T::of(sum.to_f64().ln());
            }
        }
        Ok(())
    })
}

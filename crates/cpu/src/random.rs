//! Random numbers from Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", 2011).
//!
//! The seed is the key. The counter holds the draw, of which each call of an operator takes one, and the position in
//! the output. So an element's value depends on nothing else, and least of all on which thread made it.

use rushlight_base::{Result, ensure};

use crate::alloc::Buffer;
use crate::number::with_type;
use crate::simd::{Isa, vectorized};
use crate::{Disjoint, Float, Number, Strided, parallel};

/// Elements that are made at a time.
const TILE: usize = 256;

/// The random numbers of one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream {
    /// The generator's seed.
    pub seed: u64,
    /// How many streams the generator gave before this one.
    pub draw: u64,
}

/// What to fill an array with.
#[derive(Clone, Copy, Debug)]
pub enum Distribution {
    /// Floats in `[low, high)`.
    Uniform(f64, f64),
    /// Floats with a mean and a standard deviation.
    Normal(f64, f64),
    /// With a probability a value, else zero.
    Bernoulli(f64, f64),
    /// Integers in `[low, high)`.
    Integers(i64, i64),
    /// The integers below the number of elements, in any order.
    Permutation,
}

#[inline(always)]
fn philox(mut counter: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let (a, b) = (u64::from(counter[0]) * 0xD251_1F53, u64::from(counter[2]) * 0xCD9E_8D57);
        counter = [(b >> 32) as u32 ^ counter[1] ^ key[0], b as u32, (a >> 32) as u32 ^ counter[3] ^ key[1], a as u32];
        key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
    }
    counter
}

#[inline(always)]
fn join(words: &[u32]) -> u64 {
    u64::from(words[0]) << 32 | u64::from(words[1])
}

/// A number in `[0, 1)` from one word for each four bytes of `T`.
#[inline(always)]
fn unit<T: Float>(words: &[u32]) -> T {
    match size_of::<T>() {
        4 => ((words[0] >> 8) as i32 as f32 / (1 << 24) as f32).cast(),
        _ => T::of((join(words) >> 11) as i64 as f64 / (1u64 << 53) as f64),
    }
}

/// A number below `range`. Its bias is at most `range` in 2⁶⁴.
#[inline(always)]
fn below(bits: u64, range: u64) -> u64 {
    ((u128::from(bits) * u128::from(range)) >> 64) as u64
}

impl Stream {
    #[inline(always)]
    fn block(&self, index: u64) -> [u32; 4] {
        let counter = [index as u32, (index >> 32) as u32, self.draw as u32, (self.draw >> 32) as u32];
        philox(counter, [self.seed as u32, (self.seed >> 32) as u32])
    }

    /// Has `convert` make each tile of `output` from its random words, `width` (1 or 2) per element. It is given the
    /// words of an even number of elements.
    fn tiles<T: Number>(
        &self,
        output: &Strided<'_>,
        width: usize,
        convert: &(dyn Fn(&mut [T], &[u32]) + Sync),
    ) -> Result<()> {
        output.write(|output: &mut [T]| {
            let (len, output) = (output.len(), Disjoint::new(output));
            parallel::for_ranges(len.div_ceil(TILE), 16 * TILE, |range| {
                let mut blocks = [[0; 4]; TILE / 2];
                for start in range.map(|tile| tile * TILE) {
                    // SAFETY: each tile belongs to one range.
                    let tile = unsafe { output.part(start..len.min(start + TILE)) };
                    let blocks = &mut blocks[..(tile.len() * width).div_ceil(4)];
                    vectorized!(|_isa| for (index, block) in blocks.iter_mut().enumerate() {
                        *block = self.block((start * width / 4 + index) as u64);
                    });
                    convert(tile, blocks.as_flattened());
                }
            });
            Ok(())
        })
    }

    /// Fills `output`, in row-major order.
    pub fn fill(&self, output: &Strided<'_>, distribution: Distribution) -> Result<()> {
        match distribution {
            Distribution::Uniform(low, high) => with_type!(output.dtype(), floats, T => {
                let (low, high, width) = (T::of(low), T::of(high), size_of::<T>() / 4);
                self.tiles::<T>(output, width, &|tile, words| {
                    for (value, words) in tile.iter_mut().zip(words.chunks_exact(size_of::<T>() / 4)) {
                        // Rounding may reach the upper end, which is not in the range.
                        let drawn = low + unit::<T>(words) * (high - low);
                        *value = if drawn == high { low } else { drawn };
                    }
                })
            }),
            Distribution::Normal(mean, deviation) => with_type!(output.dtype(), floats, T => {
                self.tiles::<T>(output, size_of::<T>() / 4, &|tile, words| {
                    vectorized!(|isa| box_muller(isa, tile, words, T::of(mean), T::of(deviation)))
                })
            }),
            Distribution::Bernoulli(probability, value) => with_type!(output.dtype(), numbers, T => {
                let (threshold, value) = ((probability * (1u64 << 32) as f64) as i64, T::of(value));
                self.tiles::<T>(output, 1, &|tile, words| {
                    vectorized!(|_isa| for (slot, &word) in tile.iter_mut().zip(words) {
                        *slot = if i64::from(word) < threshold { value } else { T::ZERO };
                    })
                })
            }),
            Distribution::Integers(low, high) => with_type!(output.dtype(), numbers, T => {
                self.tiles::<T>(output, 2, &|tile, words| {
                    for (value, words) in tile.iter_mut().zip(words.chunks_exact(2)) {
                        *value = T::of_int(low.wrapping_add_unsigned(below(join(words), high.abs_diff(low))));
                    }
                })
            }),
            Distribution::Permutation => output.write(|output: &mut [i64]| {
                for next in 0..output.len() {
                    output[next] = next as i64;
                    output.swap(next, below(join(&self.block(next as u64)), next as u64 + 1) as usize);
                }
                Ok(())
            }),
        }
    }

    /// Sets `output` `[rows, samples]` to indices drawn in proportion to `weights` `[rows, classes]`.
    pub fn multinomial(&self, output: &Strided<'_>, weights: &Strided<'_>, replacement: bool) -> Result<()> {
        let (samples, classes, weights) = (output.shape()[1], weights.shape()[1], weights.read::<f64>()?);
        let uniform = |index: usize| unit::<f64>(&self.block(index as u64));
        output.write(|output: &mut [i64]| {
            let (mut keys, mut ranked) = (Buffer::<f64>::new(classes)?, Buffer::<i64>::new(classes)?);
            for (row, (output, weights)) in
                output.chunks_exact_mut(samples).zip(weights.chunks_exact(classes)).enumerate()
            {
                let mut total = 0.0;
                for (key, &weight) in keys.iter_mut().zip(weights) {
                    ensure!(
                        weight >= 0.0 && weight.is_finite(),
                        Runtime,
                        "row {row} has the weight {weight}; weights must be finite and not negative"
                    );
                    total += weight;
                    *key = total;
                }
                ensure!(total > 0.0 && total.is_finite(), Runtime, "the weights of row {row} add up to {total}");
                if replacement || samples == 1 {
                    for (sample, index) in output.iter_mut().enumerate() {
                        let point = (uniform(row * samples + sample) * total).min(total.next_down());
                        *index = keys.partition_point(|&sum| sum <= point) as i64;
                    }
                    continue;
                }
                // The first classes to arrive, each after an exponential wait at its own rate.
                for (class, (key, rank)) in keys.iter_mut().zip(ranked.iter_mut()).enumerate() {
                    let wait = -(-uniform(row * classes + class)).ln_1p() / weights[class];
                    (*key, *rank) =
                        (if weights[class] > 0.0 { wait.min(f64::MAX) } else { f64::INFINITY }, class as i64);
                }
                ranked.sort_by(|&a, &b| keys[a as usize].total_cmp(&keys[b as usize]));
                output.copy_from_slice(&ranked[..samples]);
            }
            Ok(())
        })
    }
}

#[inline(always)]
fn box_muller<S: Isa, T: Float>(_: S, tile: &mut [T], words: &[u32], mean: T, deviation: T) {
    let width = size_of::<T>() / 4;
    let mut pairs = [[T::ZERO; 2]; TILE / 2];
    for (pair, words) in pairs.iter_mut().zip(words.chunks_exact(2 * width)) {
        let radius = deviation * (T::of(-2.0) * (T::ONE - unit::<T>(words)).log::<S>()).sqrt();
        let angle = T::of(std::f64::consts::TAU) * unit::<T>(&words[width..]);
        *pair = [mean + radius * angle.cos_reduced::<S>(), mean + radius * angle.sin_reduced::<S>()];
    }
    tile.copy_from_slice(&pairs.as_flattened()[..tile.len()]);
}

#[cfg(test)]
mod tests {
    /// The known answers that the authors of Philox publish with Random123.
    #[test]
    fn philox_gives_the_published_answers() {
        assert_eq!(super::philox([0; 4], [0; 2]), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
        assert_eq!(super::philox([!0; 4], [!0; 2]), [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]);
    }
}

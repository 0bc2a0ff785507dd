//! How one thread computes its part of a product: in blocks that fit the caches, packed only where that pays.

use std::mem::MaybeUninit;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use rushlight_base::Result;
use smallvec::SmallVec;

use super::matrix::{Matrix, copy, pack, prefetch_runs};
use super::problem::Problem;
use super::thin::{add_dots, combine_rows, dot};
use super::tile::{CONSECUTIVE, DEEPEST, HEIGHT, INTERLEAVED, Panels, Product, Row, Start, lanes_and_width};
use crate::Float;
use crate::alloc::Buffer;

/// The bytes in a block of B: half of a small second-level cache.
const BLOCK: usize = 256 << 10;
/// The bytes in a block of B that many rows use. It waits in the third-level cache, so that A is fetched less often.
const WIDE_BLOCK: usize = 2 << 20;
/// The bytes that a first-level cache surely holds.
const NEAR: usize = 32 << 10;
/// The most terms in one dot product. Longer sums add up such parts, which keeps their error small.
pub(super) const LONGEST_DOT: usize = 4096;
/// The rows that go to the micro-kernel at once.
const ROWS: usize = 16 * HEIGHT;

/// What decides the order of the sums. It follows from the whole problem, never from a thread's part of it.
#[derive(Clone, Copy)]
pub(super) enum Method {
    /// Vectors along the sum. `is_single` if there is only one.
    Dots { is_single: bool },
    /// Each row of the output is a combination of B's rows.
    Rows,
    /// The micro-kernel, with chains of `depth` terms.
    Tiles { depth: usize, streams_b: bool },
}

impl Method {
    /// The method for `problem`, and whether to apply it to the transposed problem.
    pub(super) fn choose<T: Float>(problem: &Problem<T>) -> (Self, bool) {
        let lanes = lanes_and_width::<T>().0;
        let transposed = problem.transposed();
        let suits_dots =
            |p: &Problem<T>| p.n <= 4 && p.k >= 4 * lanes * p.n && (p.a.column == 1 || p.m == 1) && p.m >= p.n;
        if suits_dots(problem) || suits_dots(&transposed) {
            return (Self::Dots { is_single: problem.m * problem.n == 1 }, !suits_dots(problem));
        }
        let suits_rows =
            |p: &Problem<T>| (p.m == 1 || p.k == 1) && p.n >= 16 * lanes && p.b.column == 1 && p.out.column == 1;
        if suits_rows(problem) || suits_rows(&transposed) {
            return (Self::Rows, !suits_rows(problem));
        }
        let transposes = cost(&transposed, lanes) < cost(problem, lanes);
        let Problem { m, k, n, a, b, .. } = if transposes { transposed } else { *problem };
        // With few rows B is used too little to repay a copy, and memory is fastest read a few long rows at a time.
        let streams_b = m <= HEIGHT && b.column == 1 && n >= 256 && k * n * size_of::<T>() > BLOCK;
        let deepest = if streams_b {
            16
        } else if m <= 4 * HEIGHT && n > 128 && b.column == 1 && k * n * size_of::<T>() > BLOCK {
            // Packing B is much of the time, and is faster from long rows.
            64
        } else if a.column != 1 {
            // A is packed again for each block of columns, and shallow blocks are wider.
            DEEPEST / 2
        } else {
            DEEPEST
        };
        (Self::Tiles { depth: even_step(k, deepest), streams_b }, transposes)
    }

    /// Computes a part of the problem that this method was chosen for.
    ///
    /// # Safety
    /// The matrices must be valid for the sizes, none of which is zero, and the output be this thread's alone.
    pub(super) unsafe fn run<T: Float>(self, problem: &Problem<T>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Dots { is_single } => dots(problem, is_single),
                Self::Rows => rows(problem),
                Self::Tiles { depth, streams_b } => tiles(problem, depth.min(problem.k), streams_b),
            }
        }
    }
}

/// The step that cuts `len` into the fewest parts of at most `most`, all nearly equal.
#[inline]
pub(crate) fn even_step(len: usize, most: usize) -> usize {
    if len <= most { len } else { len.div_ceil(len.div_ceil(most)) }
}

/// Roughly the cycles that the micro-kernel and the copies around it take.
pub(super) fn cost<T: Float>(&Problem { m, k, n, out, a, b, .. }: &Problem<T>, lanes: usize) -> f32 {
    let vectors = (n + lanes - 1) >> lanes.trailing_zeros();
    let [m, k, n, vectors] = [m, k, n, vectors].map(|size| size as f32);
    let of_copy = |matrix: Matrix<T>, in_order: f32| match (matrix.row, matrix.column) {
        (_, 1) => in_order,
        (1, _) => 0.5,
        _ => 1.0,
    };
    let of_sums = (m + 0.5) * k * (0.5 * vectors).max(0.75);
    // A staged output is cut into blocks of rows, and B is packed again for each.
    let packings = if out.column == 1 { 1.0 } else { (m * n.min(256.0) / (2 * ROWS * 256) as f32).max(1.0) };
    of_sums + packings * k * n * of_copy(b, 0.25) + m * k * of_copy(a, 0.0).min(0.3) + m * n * of_copy(out, 0.0)
}

/// Calls `body` with room for `len` elements, aligned to a cache line: on the stack if they are few, since the
/// allocator's lock would show in the time of a small product.
#[inline(always)]
fn with_scratch<T: Float>(len: usize, body: impl FnOnce(*mut T)) -> Result<()> {
    #[repr(align(64))]
    struct Aligned(MaybeUninit<[u8; NEAR]>);
    let mut stack = Aligned(MaybeUninit::uninit());
    let mut heap = if len * size_of::<T>() > NEAR { Some(Buffer::<T>::new(len)?) } else { None };
    body(heap.as_mut().map_or(stack.0.as_mut_ptr().cast(), |heap| heap.as_mut_ptr()));
    Ok(())
}

unsafe fn dots<T: Float>(&Problem { m, k, n, out, a, b, bias }: &Problem<T>, is_single: bool) -> Result<()> {
    let depth = k.min(LONGEST_DOT);
    let (copies_a, copies_b) = (a.column != 1, b.row != 1);
    let room_for_b = if copies_b { depth * n } else { 0 };
    // SAFETY: each block lies within the problem, and the scratch has room for a block of each operand that is copied.
    with_scratch(room_for_b + if copies_a { depth * m } else { 0 }, |scratch: *mut T| unsafe {
        copy(out, bias.unwrap_or(Matrix::new(&T::ZERO, 0, 0)), m, n);
        for term in (0..k).step_by(depth) {
            let (mut a, mut b, terms) = (a.at(0, term), b.at(term, 0), depth.min(k - term));
            if copies_a {
                let packed = Matrix::rows(scratch.add(room_for_b), depth);
                copy(packed, std::mem::replace(&mut a, packed), m, terms);
            }
            if copies_b {
                let packed = Matrix::rows(scratch, depth).transposed();
                copy(packed, std::mem::replace(&mut b, packed), terms, n);
            }
            if is_single {
                *out.first += dot(from_raw_parts(a.first, terms), from_raw_parts(b.first, terms));
            } else {
                add_dots(out, a, b, [m, terms, n]);
            }
        }
    })
}

unsafe fn rows<T: Float>(&Problem { m, k, n, out, a, b, bias }: &Problem<T>) -> Result<()> {
    let step = even_step(n, NEAR / 2 / size_of::<T>());
    let mut chain = if k > DEEPEST { Some(Buffer::<T>::new(step)?) } else { None };
    for row in 0..m {
        for left in (0..n).step_by(step) {
            // SAFETY: the row and the columns lie within the problem, and the rows of B and the output have no gaps.
            unsafe {
                let sums = from_raw_parts_mut(out.at(row, left).first, step.min(n - left));
                combine_rows(sums, a.at(row, 0), b.at(0, left), k.min(DEEPEST));
                if let Some(chain) = &mut chain {
                    for term in (DEEPEST..k).step_by(DEEPEST) {
                        combine_rows(
                            &mut chain[..sums.len()],
                            a.at(row, term),
                            b.at(term, left),
                            DEEPEST.min(k - term),
                        );
                        sums.iter_mut().zip(&**chain).for_each(|(sum, &term)| *sum += term);
                    }
                }
                if let Some(bias) = bias {
                    sums.iter_mut().enumerate().for_each(|(column, sum)| *sum += *bias.at(row, left + column).first);
                }
            }
        }
    }
    Ok(())
}

unsafe fn tiles<T: Float>(problem: &Problem<T>, depth: usize, streams_b: bool) -> Result<()> {
    let &Problem { m, k, n, out, a, b, .. } = problem;
    let (lanes, width) = lanes_and_width::<T>();
    let spans_little = |step: isize| depth * step.unsigned_abs() * size_of::<T>() <= NEAR;
    // Rows a multiple of a large power of two apart compete for a few sets of the cache.
    let is_used_little = m <= HEIGHT || (m <= 4 * HEIGHT && b.row % 256 != 0 && k * n * size_of::<T>() <= BLOCK);
    let packs_b = b.column != 1 || !(streams_b || is_used_little || (spans_little(b.row) && m <= ROWS / 2));
    let packs_a = a.row == 1 && n > width && !spans_little(a.column);
    let stages_out = out.column != 1;

    let columns_in = |bytes: usize| bytes / size_of::<T>() / depth.max(64).next_power_of_two();
    let is_wide = packs_b && !stages_out && m >= 4 * ROWS && k >= 2 * DEEPEST && n >= 4 * columns_in(BLOCK);
    let block_columns = even_step(n, columns_in(if is_wide { WIDE_BLOCK } else { BLOCK })).next_multiple_of(width);
    // A wide block is used a slice at a time, while some rows of A stay cached: as a copy, whose rows do not collide.
    let slice = if is_wide { columns_in(BLOCK / 2).next_multiple_of(width) } else { block_columns };
    let copies_a = is_wide && !packs_a;
    let a_step = depth + 64 / size_of::<T>();
    let block_rows =
        if stages_out { even_step(m, (BLOCK / 2 / size_of::<T>() / block_columns).max(2 * ROWS)) } else { m };
    // Rows that end within a vector cannot be read in place, so their last panel is packed.
    let room_for_b = depth * if packs_b { block_columns } else { width };
    let room_for_out = if stages_out { block_rows * block_columns } else { 0 };
    let room_for_a = if packs_a || copies_a { a_step * ROWS } else { 0 };

    let out_step = if stages_out { block_columns as isize } else { out.row };
    let mut rows = SmallVec::<[Row; ROWS]>::new();
    rows.extend((0..m.min(ROWS)).map(|row| Row {
        a: if packs_a {
            (row / HEIGHT * HEIGHT * depth + row % HEIGHT) as isize
        } else if copies_a {
            (row * a_step) as isize
        } else {
            row as isize * a.row
        },
        out: row as isize * out_step,
    }));
    let mut strided = SmallVec::<[isize; DEEPEST]>::new();
    let offsets = match if copies_a { 1 } else { a.column } {
        _ if packs_a => &INTERLEAVED[..],
        1 => &CONSECUTIVE[..],
        step => {
            strided.extend((0..depth as isize).map(|term| term * step));
            &strided[..]
        }
    };

    // SAFETY: each block lies within the problem, the scratch has room for one of each kind, the tables describe A and
    // the output as they are packed or lie, and B is read in place only in whole vectors.
    with_scratch(room_for_b + room_for_out + room_for_a, |packed_b: *mut T| unsafe {
        let (staged, packed_a) = (packed_b.add(room_for_b), packed_b.add(room_for_b + room_for_out));
        for left in (0..n).step_by(block_columns) {
            for top in (0..m).step_by(block_rows) {
                let block = problem.part(top..m.min(top + block_rows), 0..k, left..n.min(left + block_columns));
                let out = if stages_out { Matrix::rows(staged, block_columns) } else { block.out };
                let in_place = match block.n % lanes {
                    _ if packs_b => 0,
                    0 => block.n,
                    _ => block.n - block.n % width,
                };
                let bias_row = block.bias.filter(|bias| (bias.row, bias.column) == (0, 1));
                if let (Some(bias), None) = (block.bias, bias_row) {
                    copy(out, bias, block.m, block.n);
                }
                for term in (0..k).step_by(depth) {
                    let (b, terms) = (block.b.at(term, 0), depth.min(k - term));
                    let unpacked = Panels { first: b.first, row: b.row, panel: width as isize };
                    let packed =
                        (in_place < block.n).then(|| pack(packed_b, b.at(0, in_place), terms, block.n - in_place));
                    for row in (0..block.m).step_by(ROWS) {
                        let (a, rows) = (block.a.at(row, term), &rows[..ROWS.min(block.m - row)]);
                        if packs_a {
                            pack_strips(packed_a, a, rows.len(), terms, depth);
                        } else if copies_a {
                            copy(Matrix::rows(packed_a, a_step), a, rows.len(), terms);
                        }
                        let multiply = |b: Panels<T>, column: usize, columns: usize| {
                            let start = match bias_row {
                                Some(bias) if term == 0 => Start::Bias(bias.at(0, column).first),
                                None if term == 0 && block.bias.is_none() => Start::Zero,
                                _ => Start::Output,
                            };
                            let (out, a) =
                                (out.at(row, column).first, if packs_a || copies_a { packed_a } else { a.first });
                            Product { out, a, b, rows, depth: &offsets[..terms], columns, start }.run();
                        };
                        if in_place > 0 {
                            multiply(unpacked, 0, in_place);
                        }
                        if let Some(packed) = packed {
                            for column in (in_place..block.n).step_by(slice) {
                                let first = packed.first.add((column - in_place) * terms);
                                multiply(Panels { first, ..packed }, column, slice.min(block.n - column));
                            }
                        }
                    }
                }
                if stages_out {
                    copy(block.out, out, block.m, block.n);
                }
            }
        }
    })
}

/// Copies a matrix whose columns have no gaps into strips of `HEIGHT` rows, each with room for `depth` columns.
unsafe fn pack_strips<T: Float>(to: *mut T, from: Matrix<T>, rows: usize, columns: usize, depth: usize) {
    const BAND: usize = 8;
    let whole = rows - rows % HEIGHT;
    // SAFETY: the caller vouches for `from`, and for room for the strips that hold `rows` rows.
    unsafe {
        for left in (0..columns).step_by(BAND) {
            prefetch_runs(from.at(0, left + BAND).first, from.column, BAND, rows + 1);
            for top in (0..whole).step_by(HEIGHT) {
                for column in left..columns.min(left + BAND) {
                    to.add(top * depth + column * HEIGHT).copy_from_nonoverlapping(from.at(top, column).first, HEIGHT);
                }
            }
        }
        if whole < rows {
            copy(Matrix::rows(to.add(whole * depth), HEIGHT).transposed(), from.at(whole, 0), rows - whole, columns);
        }
    }
}

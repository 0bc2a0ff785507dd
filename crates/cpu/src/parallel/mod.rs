//! Parallel loops.
//!
//! Which thread runs a task, and how [`for_ranges`] cuts its range, depend on the thread count and on timing. So the
//! items of a loop must be independent: a sum across them is split into parts by shape, and the parts added in order.

mod pool;

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use rushlight_base::{Error, Result, ensure};

use crate::Disjoint;

/// The most threads that can be asked for.
pub const MAX_THREADS: usize = 1024;
/// The work, in simple operations on one element, that repays a task. Waking a thread is cheap; moving data between
/// two cores' caches is not.
const GRAIN: usize = 1 << 15;

/// Zero until it is first read or set.
static THREADS: AtomicUsize = AtomicUsize::new(0);

/// The number of threads that CPU kernels use, the calling one included.
///
/// The default is `OMP_NUM_THREADS` if that is set, else what the affinity mask and the cgroup's CPU quota allow.
#[inline]
pub fn get_num_threads() -> usize {
    #[cold]
    fn default() -> usize {
        let asked = std::env::var("OMP_NUM_THREADS").ok().and_then(|text| text.trim().parse().ok());
        let threads = asked.or_else(|| std::thread::available_parallelism().ok()).map_or(1, usize::from);
        let _ = THREADS.compare_exchange(0, threads.min(MAX_THREADS), Ordering::Relaxed, Ordering::Relaxed);
        THREADS.load(Ordering::Relaxed)
    }
    match THREADS.load(Ordering::Relaxed) {
        0 => default(),
        threads => threads,
    }
}

/// Sets the number of threads that CPU kernels use. No result depends on it.
///
/// # Errors
/// Unless `threads` is from 1 to 1024.
pub fn set_num_threads(threads: usize) -> Result<()> {
    ensure!(
        (1..=MAX_THREADS).contains(&threads),
        Runtime,
        "set_num_threads: expected 1 to {MAX_THREADS}, not {threads}"
    );
    THREADS.store(threads, Ordering::Relaxed);
    Ok(())
}

/// Runs `task` for each index below `tasks`. Each thread starts on its own run of indices, the same one in every
/// loop, so that data tends to stay in one core's cache; then it helps the others. A loop inside a task, or one that
/// starts while another thread's is running, runs on the calling thread.
#[inline]
pub fn for_each(tasks: usize, task: impl Fn(usize) + Sync) {
    pool::run(tasks, get_num_threads().min(tasks), &task);
}

/// As [`for_each`], for tasks that can fail. The error is that of the lowest index.
pub fn try_for_each(tasks: usize, task: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    let first: Mutex<Option<(usize, Error)>> = Mutex::new(None);
    for_each(tasks, |index| {
        if let Err(error) = task(index) {
            let mut first = first.lock().unwrap_or_else(PoisonError::into_inner);
            if first.as_ref().is_none_or(|first| index < first.0) {
                *first = Some((index, error));
            }
        }
    });
    first.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(Ok(()), |first| Err(first.1))
}

/// Into how many tasks to cut `len` items of `cost` simple operations each.
#[inline]
pub fn task_count(len: usize, cost: usize) -> usize {
    let worthwhile = (len.saturating_mul(cost) / GRAIN).min(len);
    if worthwhile < 2 {
        return len.min(1);
    }
    match get_num_threads() {
        1 => 1,
        threads if worthwhile < threads => worthwhile,
        threads => (worthwhile / threads).min(4) * threads,
    }
}

/// Part `index` of `0..len` cut into `parts` that differ in length by at most one.
#[inline]
pub fn part(len: usize, parts: usize, index: usize) -> Range<usize> {
    let start = |index: usize| index * (len / parts) + index.min(len % parts);
    start(index)..start(index + 1)
}

/// Runs `body` on ranges that together make up `0..len`, where an item takes `cost` simple operations.
#[inline]
pub fn for_ranges(len: usize, cost: usize, body: impl Fn(Range<usize>) + Sync) {
    let tasks = task_count(len, cost);
    for_each(tasks, |index| body(part(len, tasks, index)));
}

/// As [`for_ranges`], for a body that can fail.
pub fn try_for_ranges(len: usize, cost: usize, body: impl Fn(Range<usize>) -> Result<()> + Sync) -> Result<()> {
    let tasks = task_count(len, cost);
    try_for_each(tasks, |index| body(part(len, tasks, index)))
}

/// As [`for_ranges`] over `rows`, and hands `body` those rows of each output. An output's rows are of equal length.
#[inline]
pub fn for_rows<T: Send, const N: usize>(
    outputs: [&mut [T]; N],
    rows: usize,
    cost: usize,
    body: impl Fn(Range<usize>, [&mut [T]; N]) + Sync,
) {
    let outputs = outputs.map(|output| (output.len().checked_div(rows).unwrap_or(0), Disjoint::new(output)));
    for_ranges(rows, cost, |range| {
        // SAFETY: the ranges of `for_ranges` are disjoint, and so are their multiples.
        let parts = outputs.each_ref().map(|(width, all)| unsafe { all.part(range.start * width..range.end * width) });
        body(range, parts);
    });
}

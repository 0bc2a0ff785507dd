//! The worker threads. They spin briefly after a job, since the next kernel is usually microseconds away, then park.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

/// How many times a waiting thread polls before it starts to offer its core to other threads.
const SPINS: usize = 2000;
/// How long a worker goes on polling before it parks.
const PATIENCE: Duration = Duration::from_millis(1);

/// The indices that one thread starts on, in a cache line of their own.
#[repr(align(128))]
struct Share {
    next: AtomicUsize,
    end: usize,
}

struct Job<'a> {
    task: &'a (dyn Fn(usize) + Sync),
    shares: &'a [Share],
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Job<'_> {
    fn work(&self, thread: usize) {
        let (before, after) = self.shares.split_at(thread);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            for share in after.iter().chain(before) {
                while share.next.load(Relaxed) < share.end {
                    let index = share.next.fetch_add(1, Relaxed);
                    if index < share.end {
                        (self.task)(index);
                    }
                }
            }
        }));
        if let Err(panic) = outcome {
            *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
        }
    }
}

/// Null when idle, a job's address when one is offered, and `WORKING` from when the worker takes it until it is done.
#[derive(Default)]
#[repr(align(128))]
struct Mailbox {
    job: AtomicPtr<()>,
    parked: AtomicBool,
}

const IDLE: *mut () = std::ptr::null_mut();
const WORKING: *mut () = std::ptr::without_provenance_mut(1);

impl Mailbox {
    fn serve(&self, thread: usize) -> ! {
        loop {
            let job = self.wait();
            if self.job.compare_exchange(job, WORKING, Acquire, Relaxed).is_ok() {
                // SAFETY: `run` keeps an offered job alive until it has withdrawn the offer or seen `IDLE` again.
                unsafe { &*job.cast::<Job<'_>>() }.work(thread);
                self.job.store(IDLE, Release);
            }
        }
    }

    fn wait(&self) -> *mut () {
        let mut polls = 0;
        let mut deadline = None;
        loop {
            let job = self.job.load(Relaxed);
            if job != IDLE {
                return job;
            }
            pause(&mut polls);
            if polls > SPINS && Instant::now() > *deadline.get_or_insert_with(|| Instant::now() + PATIENCE) {
                self.parked.store(true, SeqCst);
                if self.job.load(SeqCst) == IDLE {
                    thread::park();
                }
                self.parked.store(false, Relaxed);
                (polls, deadline) = (0, None);
            }
        }
    }
}

fn pause(polls: &mut usize) {
    *polls += 1;
    if *polls <= SPINS { std::hint::spin_loop() } else { thread::yield_now() }
}

/// Whoever holds the lock has the workers.
type Pool = Mutex<Vec<(Arc<Mailbox>, Thread)>>;

/// Null, or a leaked pool. A child of `fork` has none of the workers, so it forgets the pool and starts its own.
static POOL: AtomicPtr<Pool> = AtomicPtr::new(std::ptr::null_mut());

fn pool() -> &'static Pool {
    if POOL.load(Acquire).is_null() {
        #[cfg(unix)]
        {
            extern "C" fn forget() {
                POOL.store(std::ptr::null_mut(), Relaxed);
            }
            // SAFETY: the handler is a function of this library, which is never unloaded, and only stores an atomic.
            unsafe { libc::pthread_atfork(None, None, Some(forget)) };
        }
        let _ = POOL.compare_exchange(std::ptr::null_mut(), Box::leak(Box::default()), AcqRel, Acquire);
    }
    // SAFETY: the pointer is a leaked box now, and only `fork` resets it, in a child where no call is under way.
    unsafe { &*POOL.load(Acquire) }
}

/// Runs `task` for each index below `tasks`, on up to `threads` threads.
pub(super) fn run(tasks: usize, threads: usize, task: &(dyn Fn(usize) + Sync)) {
    let Some(mut workers) = (threads > 1).then(|| pool().try_lock().ok()).flatten() else {
        return (0..tasks).for_each(task);
    };
    while workers.len() + 1 < threads {
        let (mailbox, index) = (Arc::<Mailbox>::default(), workers.len() + 1);
        let theirs = Arc::clone(&mailbox);
        // If the system refuses a thread, the others take its share.
        let builder = thread::Builder::new().name(format!("rushlight-{index}"));
        let Ok(handle) = builder.spawn(move || theirs.serve(index)) else { break };
        workers.push((mailbox, handle.thread().clone()));
    }
    let shares = (0..threads).map(|thread| super::part(tasks, threads, thread));
    let shares: SmallVec<[Share; 8]> = shares.map(|part| Share { next: part.start.into(), end: part.end }).collect();
    let job = Job { task, shares: &shares, panic: Mutex::new(None) };
    let address = std::ptr::from_ref(&job).cast_mut().cast();

    for (mailbox, thread) in workers.iter().take(threads - 1) {
        mailbox.job.store(address, SeqCst);
        if mailbox.parked.load(SeqCst) {
            thread.unpark();
        }
    }
    job.work(0);
    for (mailbox, _) in workers.iter().take(threads - 1) {
        // A worker that has not started has nothing left to do: withdraw the offer rather than wait for it to wake.
        let _ = mailbox.job.compare_exchange(address, IDLE, Relaxed, Relaxed);
        let mut polls = 0;
        while mailbox.job.load(Acquire) != IDLE {
            pause(&mut polls);
        }
    }
    drop(workers);
    if let Some(panic) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
        resume_unwind(panic);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(tasks: usize, threads: usize) -> Vec<usize> {
        let counts: Vec<AtomicUsize> = (0..tasks).map(|_| 0.into()).collect();
        run(tasks, threads, &|outer| run(2, threads, &|_| _ = counts[outer].fetch_add(1, Relaxed)));
        counts.into_iter().map(AtomicUsize::into_inner).collect()
    }

    #[test]
    fn every_task_runs_once_from_nested_and_concurrent_loops() {
        thread::scope(|scope| {
            for threads in 1..5 {
                scope.spawn(move || (0..300).for_each(|tasks| assert_eq!(counts(tasks, threads), vec![2; tasks])));
            }
        });
    }

    #[test]
    fn a_panic_reaches_the_caller_and_the_pool_survives() {
        assert!(catch_unwind(|| run(64, 3, &|index| assert_ne!(index, 63))).is_err());
        assert_eq!(counts(64, 3), vec![2; 64]);
    }
}

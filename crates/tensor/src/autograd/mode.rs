//! Whether operators are recorded, per thread.

use std::cell::Cell;
use std::marker::PhantomData;

thread_local!(static ENABLED: Cell<bool> = const { Cell::new(true) });

/// Whether operators on this thread record history.
#[inline]
pub fn is_grad_enabled() -> bool {
    ENABLED.get()
}

/// Sets whether operators on this thread record history, and returns whether they did.
pub fn replace_grad_mode(enabled: bool) -> bool {
    ENABLED.replace(enabled)
}

/// Restores the earlier mode when it is dropped. See [`set_grad_enabled`].
#[must_use = "the mode is restored as soon as this is dropped"]
pub struct GradMode {
    before: bool,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl Drop for GradMode {
    fn drop(&mut self) {
        ENABLED.set(self.before);
    }
}

/// Sets whether operators on this thread record history, until the guard is dropped.
pub fn set_grad_enabled(enabled: bool) -> GradMode {
    GradMode { before: ENABLED.replace(enabled), stays_on_its_thread: PhantomData }
}

/// Runs `body` without recording history.
pub fn no_grad<T>(body: impl FnOnce() -> T) -> T {
    let _mode = set_grad_enabled(false);
    body()
}

/// Runs `body` with history recorded, even inside [`no_grad`].
pub fn enable_grad<T>(body: impl FnOnce() -> T) -> T {
    let _mode = set_grad_enabled(true);
    body()
}

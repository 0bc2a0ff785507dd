//! The entry through which every module is run.

use std::cell::Cell;

use rushlight_tensor::Tensor;

use super::Module;

/// A module from one tensor to another. `#[derive(Module)]` implements it from the struct's `forward` method.
pub trait Layer: Module {
    /// Runs the module. Use this, not `forward`: it is what lets an error name the module.
    fn call(&self, input: &Tensor) -> Tensor;
}

/// The outermost and the innermost module whose `call` is running.
type Running = Option<[*const (dyn Module + 'static); 2]>;

thread_local!(static RUNNING: Cell<Running> = const { Cell::new(None) });

/// Runs `forward` as a call of `module`. The `call` that `#[derive(Module)]` writes is this.
pub fn enter<T>(module: &dyn Module, forward: impl FnOnce() -> T) -> T {
    struct Leave(Running);
    impl Drop for Leave {
        fn drop(&mut self) {
            RUNNING.set(self.0);
        }
    }
    rushlight_tensor::describe_panics_with(describe);
    // SAFETY: only the lifetime changes, and `Leave` takes the pointer out of `RUNNING` before the borrow ends.
    let module = unsafe { std::mem::transmute::<*const (dyn Module + '_), *const (dyn Module + 'static)>(module) };
    let outer = Leave(RUNNING.get());
    RUNNING.set(Some([outer.0.map_or(module, |[outermost, _]| outermost), module]));
    forward()
}

/// The running module's path and type, such as `blocks.2.mlp.0 (Linear)`. It is looked up only when there is an error.
fn describe() -> Option<String> {
    // SAFETY: the pointers are in `RUNNING` only while `enter` borrows their modules, further up this thread's stack.
    let [outermost, current] = RUNNING.get()?.map(|module| unsafe { &*module });
    let name = current.type_name();
    let modules = outermost.named_modules();
    let mut paths =
        modules.iter().filter(|&&(_, module)| std::ptr::addr_eq(module, current) && module.type_name() == name);
    // Modules without fields have no address of their own, so two of one type cannot be told apart.
    Some(match (paths.next(), paths.next()) {
        (Some((path, _)), None) => format!("{path} ({name})"),
        _ => name.to_owned(),
    })
}

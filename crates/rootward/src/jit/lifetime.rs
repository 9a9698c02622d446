//! Starts and ends linked modules as the system does a shared library. Destructors are kept by the C
//! library, so that they also run if the program calls `exit`.

use std::ffi::c_int;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use rootward_compiler::jit::{Step, Steps, Table};
use rootward_roots::Registry;

use crate::{Diagnostic, Heap, Result};

type Function = unsafe extern "C-unwind" fn();

unsafe extern "C-unwind" {
    fn __cxa_atexit(handler: Function, argument: *mut u8, handle: *mut u8) -> c_int;
    fn __cxa_finalize(handle: *mut u8);
}

/// What programs expect of the C library, but ORC would replace or not find.
pub fn symbols() -> [(&'static str, usize); 3] {
    [
        ("__cxa_atexit", __cxa_atexit as *const () as usize),
        ("atexit", libc::atexit as *const () as usize),
        ("pthread_atfork", libc::pthread_atfork as *const () as usize),
    ]
}

/// Mirrors a heap's own registry, which would end the process over a module that does not fit.
fn admitted(heap: Heap) -> MutexGuard<'static, Registry> {
    use rootward_roots::Heap::{Counted, External, Tracing};
    static ALL: LazyLock<[Mutex<Registry>; 3]> =
        LazyLock::new(|| [Tracing, Counted, External].map(|heap| Mutex::new(Registry::new(heap))));
    ALL[heap as usize].lock().unwrap_or_else(PoisonError::into_inner)
}

/// Modules that begin and end together.
#[derive(Clone, Debug)]
pub struct Lifetime {
    heap: Heap,
    tables: Vec<*const Table>,
}

// SAFETY: the tables are constant.
unsafe impl Send for Lifetime {}

impl Lifetime {
    /// # Safety
    /// The modules stay loaded until [`Self::end`] returns.
    pub unsafe fn admit(heap: Heap, tables: &[(&str, &Table)]) -> Result<Self> {
        let mut registry = admitted(heap);
        for (index, (file, table)) in tables.iter().enumerate() {
            // SAFETY: the caller's obligation.
            if let Err(mismatch) = unsafe { registry.register(table.module) } {
                tables[..index].iter().for_each(|(_, table)| registry.unregister(table.module));
                let message = mismatch.to_string();
                let (cause, remedy) = message.split_once("; ").unwrap_or((&message, ""));
                return Err(Diagnostic::new("mismatch", cause, remedy).in_file(file).into());
            }
        }
        Ok(Self { heap, tables: tables.iter().map(|&(_, table)| std::ptr::from_ref(table)).collect() })
    }

    fn tables(&self) -> impl DoubleEndedIterator<Item = &Table> {
        // SAFETY: `admit` has this obligation.
        self.tables.iter().map(|&table| unsafe { &*table })
    }

    /// The functions of all modules, by ascending priority.
    fn in_order(&self, which: fn(&Table) -> &Steps) -> impl Iterator<Item = Function> {
        // SAFETY: a table lists so many steps.
        let listed = |steps: &Steps| unsafe { std::slice::from_raw_parts(steps.start, steps.count) };
        let mut steps: Vec<Step> = self.tables().map(which).flat_map(listed).copied().collect();
        steps.sort_by_key(|step| step.priority);
        steps.into_iter().filter_map(|step| step.function)
    }

    /// # Safety
    /// The modules' constructors may run now, and their destructors at [`Self::end`] or at exit.
    pub unsafe fn begin(&self) {
        let Some(first) = self.tables().next() else { return };
        // SAFETY: the caller's obligation. Exit handlers run last to first, so these follow all that
        // the program adds.
        unsafe {
            for destructor in self.in_order(|table| &table.destructors) {
                __cxa_atexit(destructor, std::ptr::null_mut(), first.handle);
            }
            self.in_order(|table| &table.constructors).for_each(|constructor| constructor());
        }
    }

    /// # Safety
    /// The modules' code is no longer in use.
    pub unsafe fn end(self) {
        // SAFETY: the caller's obligation.
        self.tables().rev().for_each(|table| unsafe { __cxa_finalize(table.handle) });
        let mut registry = admitted(self.heap);
        self.tables().for_each(|table| registry.unregister(table.module));
    }
}

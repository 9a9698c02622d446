//! The storage of the modules' thread-local variables.
//!
//! It follows the protocol of libgcc's emulation, but that frees a thread's variables among the destructors of
//! its pthread keys, which may still use them. Here they last until the thread is gone, and a later thread
//! frees them.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use rootward_platform::os::process::keeping_errno;
use rootward_platform::os::threads::ThreadId;

/// What a module has in place of a thread-local variable.
#[repr(C)]
struct Control {
    size: usize,
    alignment: usize,
    /// The variable's place in each thread's table, or zero before its first use.
    index: AtomicUsize,
    /// The initial value, or null for zeros.
    template: *const u8,
}

/// One thread's copy of one variable.
struct Variable(NonNull<u8>, Layout);

impl Variable {
    fn new(control: &Control) -> Self {
        let layout = Layout::from_size_align(control.size.max(1), control.alignment);
        let layout = layout.expect("LLVM laid out the variable");
        // SAFETY: the layout is not empty, and a template has the variable's size.
        unsafe {
            let start = NonNull::new(alloc::alloc_zeroed(layout));
            let start = start.unwrap_or_else(|| alloc::handle_alloc_error(layout));
            if !control.template.is_null() {
                start.as_ptr().copy_from(control.template, control.size);
            }
            Self(start, layout)
        }
    }
}

impl Drop for Variable {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it so.
        unsafe { alloc::dealloc(self.0.as_ptr(), self.1) }
    }
}

type Table = Vec<Option<Variable>>;

/// Owns a thread's table.
struct Owner {
    /// In the child of a `fork`, the thread that forked lives on under another ID.
    process: u32,
    thread: ThreadId,
    table: NonNull<Table>,
}

// SAFETY: another thread touches the table only to free it, once its own thread is gone.
unsafe impl Send for Owner {}

impl Drop for Owner {
    fn drop(&mut self) {
        // SAFETY: `new_table` made the box, and its thread has ended.
        drop(unsafe { Box::from_raw(self.table.as_ptr()) });
    }
}

thread_local!(static TABLE: Cell<Option<NonNull<Table>>> = const { Cell::new(None) });

/// The name and the address of the function that modules call.
pub fn symbol() -> (&'static str, usize) {
    ("__emutls_get_address", address as *const () as usize)
}

extern "C" fn address(control: &Control) -> NonNull<u8> {
    // SAFETY: only this thread uses its table.
    let known = TABLE.get().and_then(|table| unsafe { table.as_ref() }.get(control.index.load(Relaxed)));
    match known {
        Some(Some(variable)) => variable.0,
        _ => keeping_errno(|| first_use(control)),
    }
}

#[cold]
fn first_use(control: &Control) -> NonNull<u8> {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    if control.index.load(Relaxed) == 0 {
        // If another thread is quicker, its number holds.
        _ = control.index.compare_exchange(0, NEXT.fetch_add(1, Relaxed), Relaxed, Relaxed);
    }
    // SAFETY: only this thread uses its table.
    let table = unsafe { TABLE.get().unwrap_or_else(new_table).as_mut() };
    let index = control.index.load(Relaxed);
    table.resize_with(table.len().max(index + 1), || None);
    table[index].get_or_insert_with(|| Variable::new(control)).0
}

fn new_table() -> NonNull<Table> {
    static OWNERS: Mutex<Vec<Owner>> = Mutex::new(Vec::new());
    let (process, table) = (std::process::id(), NonNull::from(Box::leak(Box::default())));
    let mut owners = OWNERS.lock().unwrap_or_else(PoisonError::into_inner);
    // Each test is a system call, so the list is swept only when it is full, and then left half empty.
    if owners.len() == owners.capacity() {
        owners.retain(|owner| owner.process != process || !owner.thread.has_ended());
        let living = owners.len();
        owners.reserve(living);
    }
    owners.push(Owner { process, thread: ThreadId::current(), table });
    TABLE.set(Some(table));
    table
}

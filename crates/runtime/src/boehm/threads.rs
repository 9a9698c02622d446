//! Threads. Each attaches by itself when it first uses the heap, so what is left is to keep a thread's argument
//! and result alive while only the C library has them, and the lock of `GC_call_with_alloc_lock`.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::{Mutex, PoisonError};

use super::give;
use crate::api::{HOSTED, Handle};
use crate::tracing::collector::heap;
use crate::tracing::mutator::{self, running};

type Function = unsafe extern "C-unwind" fn(usize) -> usize;

unsafe extern "C-unwind" {
    #[link_name = "pthread_create"]
    fn create(thread: *mut usize, attributes: *const c_void, start: Function, argument: usize) -> c_int;
    #[link_name = "pthread_join"]
    fn join(thread: usize, result: *mut usize) -> c_int;
    #[link_name = "pthread_exit"]
    fn exit(result: usize) -> !;
    #[link_name = "dl_iterate_phdr"]
    fn iterate_images(callback: usize, data: usize) -> c_int;
    safe fn pthread_self() -> usize;
}

/// A handle of the result of each thread that has ended. That of a detached one lasts until its id is used again.
static RESULTS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());
static ALLOCATION_LOCK: Mutex<()> = Mutex::new(());

fn set_result(thread: usize, result: Option<usize>) {
    // SAFETY: the table has only live handles.
    unsafe {
        let new = result.map(|result| (HOSTED.handle_new)(result) as usize);
        let mut results = RESULTS.lock().unwrap_or_else(PoisonError::into_inner);
        let old = if let Some(new) = new { results.insert(thread, new) } else { results.remove(&thread) };
        old.into_iter().for_each(|old| (HOSTED.handle_free)(old as Handle));
    }
}

/// Lets other threads collect during `work`.
fn blocking<T>(work: impl FnOnce() -> T) -> T {
    unsafe extern "C-unwind" fn call(work: *mut c_void) {
        // SAFETY: it is the closure below.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() };
    }
    let (mut work, mut result) = (Some(work), None);
    let mut once: &mut dyn FnMut() = &mut || result = work.take().map(|work| work());
    // SAFETY: `call` takes this argument.
    unsafe { (HOSTED.call_blocking)(call, (&raw mut once).cast()) };
    result.expect("it has run")
}

unsafe extern "C-unwind" fn start(arguments: usize) -> usize {
    // SAFETY: `pthread_create` made the box and the handle. The function keeps its argument alive by itself.
    mutator::while_running(|_| unsafe {
        let (function, handle) = *Box::from_raw(arguments as *mut (Function, Handle));
        let argument = (HOSTED.handle_get)(handle);
        (HOSTED.handle_free)(handle);
        running().private().arguments.push(argument);
        let result = function(argument);
        set_result(pthread_self(), Some(result));
        result
    })
}

exports! {
    feature = "export-tracing", prefix = "rootward_gc_";

    extern "C" fn pthread_create(thread: *mut usize, attributes: *const c_void, function: Function, argument: usize) -> c_int {
        // SAFETY: the program passes what the C library asks for, and the new thread takes over the box.
        unsafe {
            let arguments = Box::into_raw(Box::new((function, (HOSTED.handle_new)(argument))));
            let error = create(thread, attributes, start, arguments as usize);
            if error != 0 {
                (HOSTED.handle_free)(Box::from_raw(arguments).1);
            }
            error
        }
    }

    extern "C-unwind" fn pthread_join(thread: usize, to: usize) -> c_int {
        let mut result = 0;
        // SAFETY: the program passes a thread, and a place for its result.
        unsafe {
            let error = blocking(|| join(thread, &raw mut result));
            if error == 0 {
                give(to, result);
                // A new thread may have the id by now, and may even have ended.
                let is_own = |&handle: &usize| (HOSTED.handle_get)(handle as Handle) == result;
                let stored = RESULTS.lock().unwrap_or_else(PoisonError::into_inner).get(&thread).copied();
                stored.filter(is_own).into_iter().for_each(|_| set_result(thread, None));
            }
            error
        }
    }

    extern "C-unwind" fn pthread_exit(result: usize) {
        set_result(pthread_self(), Some(result));
        // SAFETY: the program asks for this.
        unsafe { exit(result) }
    }

    // The caller of this or the next has a stack that the walker needs no help with. Both return success.
    extern "C" fn register_my_thread(_: usize) -> c_int {
        running();
        0
    }

    extern "C" fn get_stack_base(to: *mut usize) -> c_int {
        // SAFETY: the program passes a `GC_stack_base`.
        unsafe { to.write(to as usize) };
        0
    }

    extern "C-unwind" fn call_with_stack_base(function: unsafe extern "C-unwind" fn(*const usize, usize) -> usize, data: usize) -> usize {
        let base = (&raw const data) as usize;
        // SAFETY: the program gave this function for this data.
        unsafe { function(&raw const base, data) }
    }

    extern "C-unwind" fn do_blocking(function: Function, data: usize) -> usize {
        // SAFETY: as above.
        blocking(|| unsafe { function(data) })
    }

    extern "C-unwind" fn call_with_gc_active(function: Function, data: usize) -> usize {
        // SAFETY: as above.
        mutator::while_running(|_| unsafe { function(data) })
    }

    // A pause needs the loader's lock, so none may stop a callback that has it.
    extern "C-unwind" fn dl_iterate_phdr(callback: usize, data: usize) -> c_int {
        heap().disabled += 1;
        // SAFETY: the program passes what the C library asks for.
        let result = blocking(|| unsafe { iterate_images(callback, data) });
        heap().enable("dl_iterate_phdr");
        result
    }

    // Programs take the lock to read a disappearing link, so nothing is collected meanwhile.
    extern "C-unwind" fn call_with_alloc_lock(function: Function, data: usize) -> usize {
        let _lock = blocking(|| ALLOCATION_LOCK.lock().unwrap_or_else(PoisonError::into_inner));
        heap().disabled += 1;
        // SAFETY: as above.
        let result = unsafe { function(data) };
        heap().enable("GC_call_with_alloc_lock");
        result
    }
}

//! Handles: roots at fixed addresses. A minor collection visits only those that were given a young
//! reference, so it does not slow down as they accumulate.

use crate::tracing::object::Slot;

const CELLS_PER_PAGE: usize = 512;

/// `rootward_handle`. A free one holds null.
#[derive(Default)]
#[repr(C)]
pub struct Handle {
    pub word: usize,
    /// Whether it is on the list of young handles.
    listed: bool,
}

#[derive(Default)]
pub struct Handles {
    all: Vec<*mut Handle>,
    free: Vec<*mut Handle>,
    young: Vec<*mut Handle>,
    /// So many of `all` have yet to be seen by the marking under way.
    unshaded: usize,
}

impl Handles {
    pub fn allocate(&mut self) -> *mut Handle {
        if self.free.is_empty() {
            let page = Vec::from_iter((0..CELLS_PER_PAGE).map(|_| Handle::default())).leak();
            self.free.extend(page.iter_mut().map(std::ptr::from_mut));
            self.all.extend(&self.free);
        }
        self.free.pop().expect("a page was just added")
    }

    /// # Safety
    /// `handle` came from [`Self::allocate`].
    pub unsafe fn set(&mut self, handle: *mut Handle, word: usize, is_young: bool) {
        // SAFETY: the caller's obligation; pages are never freed.
        let cell = unsafe { &mut *handle };
        cell.word = word;
        if is_young && !std::mem::replace(&mut cell.listed, true) {
            self.young.push(handle);
        }
    }

    /// # Safety
    /// `handle` came from [`Self::allocate`], and has not been freed since.
    pub unsafe fn free(&mut self, handle: *mut Handle) {
        // SAFETY: the caller's obligation.
        unsafe { self.set(handle, 0, false) };
        self.free.push(handle);
    }

    pub fn start_marking(&mut self) {
        self.unshaded = self.all.len();
    }

    /// The words of the handles that the marking has yet to see. The world is stopped.
    pub fn unshaded(&mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(|| {
            self.unshaded = self.unshaded.checked_sub(1)?;
            // SAFETY: pages are never freed.
            Some(unsafe { (*self.all[self.unshaded]).word })
        })
    }

    /// `visit` returns whether it leaves a handle young.
    pub fn visit(&mut self, young_only: bool, mut visit: impl FnMut(Slot) -> bool) {
        // SAFETY: a handle starts with its word, pages are never freed, and the world is stopped.
        unsafe {
            self.young.retain(|&handle| {
                (*handle).listed = visit(Slot::at(handle as usize));
                (*handle).listed
            });
            if !young_only {
                self.all.iter().for_each(|&handle| _ = visit(Slot::at(handle as usize)));
            }
        }
    }
}

//! Handles: words at fixed addresses that own a count. They lie in pages so that a snapshot can find them all.

const WORDS_PER_PAGE: usize = 512;

pub struct Handles {
    /// None is ever freed. A free handle holds null.
    pages: Vec<*mut usize>,
    free: Vec<*mut usize>,
}

impl Handles {
    pub const fn new() -> Self {
        Self { pages: Vec::new(), free: Vec::new() }
    }

    pub fn allocate(&mut self, word: usize) -> *mut usize {
        if self.free.is_empty() {
            let page = vec![0; WORDS_PER_PAGE].leak().as_mut_ptr();
            self.pages.push(page);
            self.free.extend(handles_of(page));
        }
        let handle = self.free.pop().expect("a page was just added");
        // SAFETY: it lies in a page.
        unsafe { handle.write(word) };
        handle
    }

    /// Hands over its word.
    ///
    /// # Safety
    /// `handle` came from [`Self::allocate`], and has not been freed since.
    pub unsafe fn free(&mut self, handle: *mut usize) -> usize {
        self.free.push(handle);
        // SAFETY: the caller's obligation.
        unsafe { handle.replace(0) }
    }

    pub fn words(&self) -> impl Iterator<Item = usize> {
        // SAFETY: each lies in a page.
        self.pages.iter().flat_map(|&page| handles_of(page)).map(|handle| unsafe { handle.read() })
    }
}

fn handles_of(page: *mut usize) -> impl Iterator<Item = *mut usize> {
    (0..WORDS_PER_PAGE).map(move |index| page.wrapping_add(index))
}

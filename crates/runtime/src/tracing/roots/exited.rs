//! The thread-local roots of threads that are running the destructors of their pthread keys.
//!
//! Nothing tells the runtime when the last destructor has run, and the thread's memory may be unmapped
//! right after that. So an exiting thread is detached whenever it is outside compiled code. Its
//! thread-local references wait here meanwhile, and are put back if a destructor uses the heap again.

use rootward_platform::os::threads::ThreadId;
use rootward_roots::{Registry, ThreadLocals};

/// For each thread, the address and the value of each root that was not null, in the order of a visit.
#[derive(Default)]
pub struct Exited(Vec<(ThreadId, Vec<(usize, usize)>)>);

/// Visits the calling thread's roots.
fn visit_own(registry: &Registry, visit: &mut dyn FnMut(&mut usize)) {
    let mut roots = ThreadLocals::new();
    roots.update(registry);
    // SAFETY: it is the same registry, and the roots are the calling thread's own variables.
    unsafe { roots.visit(registry, |root| visit(&mut *root)) };
}

impl Exited {
    /// Keeps the calling thread's references, and returns whether it has any.
    pub fn save(&mut self, registry: &Registry) -> bool {
        let mut values = Vec::new();
        visit_own(registry, &mut |root| {
            if *root != 0 {
                values.push((std::ptr::from_mut(root) as usize, *root));
            }
        });
        let has_any = !values.is_empty();
        if has_any {
            self.forget();
            self.0.push((ThreadId::current(), values));
        }
        has_any
    }

    /// Puts back what the calling thread saved.
    pub fn restore(&mut self, registry: &Registry) {
        let thread = ThreadId::current();
        if let Some((_, values)) = self.0.iter().find(|(owner, _)| *owner == thread) {
            // Each search ends at its first entry, unless a module has been unloaded since.
            let mut rest = &values[..];
            visit_own(registry, &mut |root| {
                let address = std::ptr::from_mut(root) as usize;
                if *root != 0
                    && let Some(index) = rest.iter().position(|saved| saved.0 == address)
                {
                    (*root, rest) = (rest[index].1, &rest[index + 1..]);
                }
            });
        }
        self.forget();
    }

    /// Drops what the calling thread saved.
    pub fn forget(&mut self) {
        self.0.retain(|&(owner, _)| owner != ThreadId::current());
    }

    pub fn visit(&mut self, mut visit: impl FnMut(*mut usize)) {
        // A thread that saved its roots in the last round of destructors gets no chance to drop them.
        self.0.retain(|(owner, _)| !owner.has_ended());
        self.0.iter_mut().flat_map(|(_, values)| values).for_each(|(_, value)| visit(value));
    }
}

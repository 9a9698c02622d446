//! The autorelease pool: objects whose address was returned or stored as an integer or a raw pointer, which
//! has no count. They are held until the next allocation or collection, just as long as a moving heap would
//! leave such an address valid.

use super::Mutator;
use crate::counted::heap::hold;
use crate::counted::object::Object;

/// Only so many are held, or a loop that does not allocate would grow the pool without end.
const POOL_SIZE: usize = 64;

impl Mutator {
    pub fn autorelease(&mut self, object: Object) {
        let heap = self.heap();
        hold(object);
        heap.pool.push_back(object);
        heap.cells.close();
        self.shrink_pool(POOL_SIZE);
    }

    pub(super) fn drain_pool(&mut self) {
        // A destructor that allocates may run between the making of an address and its use, where the
        // program itself allocates nothing.
        if !self.heap().destructors.is_draining {
            self.shrink_pool(0);
        }
    }

    fn shrink_pool(&mut self, newest: usize) {
        let heap = self.heap();
        while heap.pool.len() > newest
            && let Some(oldest) = heap.pool.pop_front()
        {
            heap.release_object(oldest);
        }
        self.run_due();
    }
}

//! The two traces, [`minor`] and [`full`]. Each says what to do with one item of its work list, and
//! [`serial`] is the loop that drains such a list.

mod ephemerons;
pub mod full;
pub mod minor;
mod serial;

pub use self::ephemerons::Ephemerons;
use super::object::{Object, Slot};

/// One pass over the condemned objects, which are the young ones or all.
pub trait Trace {
    /// Reaches what a root refers to, updates it, and returns whether it may still be young. A root
    /// may be visited more than once.
    fn visit_root(&mut self, slot: Slot) -> bool;
    /// The same for a word of an object, which is remembered if need be.
    fn visit_field(&mut self, slot: Slot);
    /// Reaches an object, condemned or not, and returns where it now is.
    fn reach(&mut self, object: Object) -> Object;
    /// Scans reached objects until none is left.
    fn drain(&mut self);
    /// Whether the object survives, as far as is known yet.
    fn is_reached(&self, object: Object) -> bool;
    fn referent(&mut self, word: usize) -> Option<Object>;
    fn ephemerons(&mut self) -> &mut Ephemerons;
}

/// What the loop that drains a work list needs of a trace.
trait Work {
    type Item: Copy;

    fn work_list(&mut self) -> &mut Vec<Self::Item>;
    /// The memory that processing the item reads first.
    fn address_of(&self, item: Self::Item) -> usize;
    /// May add items to the list.
    fn process(&mut self, item: Self::Item);
}

//! The two traces. A [`minor`] collection copies young objects in a pause, and a [`marker`] marks old ones,
//! mostly while the program runs. Each says what to do with one item of its work list. [`batch`] is the loop
//! over such a list, and [`helpers`] are the threads with which the list may be shared.

mod batch;
mod ephemerons;
pub mod helpers;
pub mod marker;
pub mod minor;

pub use self::ephemerons::Ephemerons;

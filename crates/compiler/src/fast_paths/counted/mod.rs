//! The fast paths of the counted heap. Each goes in front of a call of the runtime, which stays as its slow
//! path.

pub mod cells;
pub mod counts;
mod view;

pub use view::forward;

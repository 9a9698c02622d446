//! Independent checks of the plans. Each simulates the code that a plan describes, and shares no logic
//! with the planner, so that one mistake cannot hide in both.

mod ownership;
mod slots;

pub use ownership::{Miscount, Violation, check_ownership};
pub use slots::{LostRoot, check_slots};

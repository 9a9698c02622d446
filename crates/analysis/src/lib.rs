//! What must be known about a function's references before they can be lowered. Internal to Rootward.
//!
//! The compiler copies the references and safepoints of a function into a [`Function`]. From it,
//! [`Roots`] finds the roots at each safepoint, [`Slots`] places them in the frame, and [`ownership`]
//! plans reference counting. [`checker`] checks those plans.
//!
//! Analyses return data and know nothing of LLVM. Their results depend on the graph's order alone.

#![forbid(unsafe_code)]

mod bases;
pub mod checker;
mod dominators;
mod epochs;
mod flow;
mod graph;
mod liveness;
pub mod ownership;
mod roots;
mod set;
mod slots;

pub use bases::Bases;
pub use epochs::{Epoch, Epochs};
pub use flow::Flow;
pub use graph::{Block, Few, Function, Node, NodeData, Op, Safepoint};
pub use index_vec::IndexVec;
pub use liveness::{LiveSet, Liveness};
pub use roots::{Carry, Roots};
pub use slots::{Home, Slots};

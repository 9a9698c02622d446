//! The tables of the objects whose death has an effect: on an ephemeron, or by a destructor.

pub mod destructors;
pub mod ephemerons;

//! The counted heap.

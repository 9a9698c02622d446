//! Transformations that several stages share. They use the analyses of [`crate::ir`], and no stage.

pub mod aggregates;
mod atomics;
pub mod attributes;
pub mod derived_pointers;
pub mod edges;
pub mod exposure;
pub mod funclets;
pub mod landing_pads;
pub mod placeholders;
pub mod promotion;
pub mod regions;
pub mod rooted;
pub mod stack_roots;
pub mod tags;
pub mod tail_calls;
pub mod undefined;

//! Lets a caller tell at run time whether a function pointer leads to managed code.
//!
//! A function with a GC map already has [`MARKER_MAGIC`] just before its entry. Other functions that ask
//! for it get [`NO_MAP`] there, which the stack walker ignores. A managed function with neither word is
//! taken for foreign code, which is slower but still right.

use rootward_map::record::{MARKER_BYTES, MARKER_MAGIC};

use super::is_jump;
use crate::llvm::{Builder, EQ, Module, Position, ULT, Value, op};

const REQUEST: &str = "rootward-managed";
/// It differs from [`MARKER_MAGIC`] only in the lowest bit, so that one comparison accepts both.
const NO_MAP: u32 = MARKER_MAGIC ^ 1;
const MAGIC_BYTES: u64 = size_of::<u32>() as u64;
/// The smallest page of any target.
const PAGE: u64 = 4096;

/// Has [`add`] mark a function.
pub fn request(module: &Module, function: Value) {
    function.add_attribute(Position::Function, module.text_attribute(REQUEST, ""));
}

/// Runs after the markers of GC maps have been added.
pub fn add(module: &Module) {
    for function in module.emitted_functions().into_iter().filter(|it| it.has_attribute(REQUEST)) {
        let padding = u64::from(function.alignment()).saturating_sub(MARKER_BYTES as u64);
        // The program may expect a function with a section of its own to start that section.
        if !function.has_prefix() && !function.has_section() {
            function.set_prefix(
                module.record(&[module.int(8).array(padding + MAGIC_BYTES).zero(), module.i32(NO_MAP)]),
            );
        }
        // It is the marker that LLVM aligns. So the entry cannot start a page, where the test would miss it
        // and slow down a whole chain of tail calls.
        if padding == 0 && function.instructions().into_iter().any(is_jump) {
            function.aligned(2 * MARKER_BYTES as u32);
        }
    }
}

/// Builds the test of whether `callee` has either word before its entry.
pub fn is_managed(builder: &Builder, callee: Value) -> Value {
    let module = builder.module;
    let callee = builder.opaque_copy(callee);
    // The previous page may not be mapped, so at the start of a page this reads the code itself.
    let in_page = builder.binary(op::And, builder.bits(callee), module.usize(PAGE - 1));
    let starts_page = builder.compare(ULT, in_page, module.usize(MAGIC_BYTES));
    let address = builder.select(starts_page, callee, builder.offset(callee, MAGIC_BYTES.wrapping_neg()));
    let word = builder.binary(op::Or, builder.load(module.int(32), address).aligned(1), module.i32(1u32));
    builder.compare(EQ, word, module.i32(MARKER_MAGIC | 1))
}

//! Makes roots of all the words of a plain module's stack memory and variables, whatever their type.
//!
//! - Needs: the function has a safepoint, and its slots are in the block of roots.
//! - Ensures: each alloca and `byval` parameter of a word or more is in that block, or on its list of dynamic
//!   allocations.
//!
//! ```diff
//! -%buffer = alloca [16 x i8]
//! +%buffer.root = getelementptr i8, ptr %roots, i64 0
//! ```

use rootward_map::abi::{Run, WORD};

use crate::diagnostic::{Fallible, refuse};
use crate::llvm::{Builder, Module, Position, Value, op};
use crate::lower::frame::Frame;
use crate::lower::{memory, thunks};
use crate::transform::stack_roots;
use crate::unit::Unit;

/// Larger memory is not cleared. What earlier frames left there may keep an object alive, and does no other harm.
const MAX_CLEARED_BYTES: u64 = 256;

pub fn gather(unit: &Unit, frame: &mut Frame, mark: Option<Value>) -> Fallible {
    let (module, function) = (&unit.module, frame.function);
    for (index, parameter) in function.parameters().into_iter().enumerate() {
        if function.attribute(Position::Parameter(index), "byval").is_some() && parameter.is_used() {
            stack_roots::copy_argument(module, parameter);
        }
    }
    let mut fixed = Vec::new();
    for alloca in function.instructions().into_iter().filter(|&at| at.is(op::Alloca) && at != frame.block) {
        if alloca.users().any(|user| {
            user.is_call() && thunks::swift_error(user).is_some_and(|at| user.operand(at) == alloca)
        }) {
            let remedy = "return the error as a result, or through an ordinary alloca";
            return refuse(alloca, "a `swifterror` slot may hold a pointer to an object", remedy);
        }
        match memory::static_size(module, alloca) {
            Some(..WORD) => {}
            Some(bytes) => fixed.push((alloca, bytes)),
            None => _ = stack_roots::make_ambiguous(module, alloca),
        }
    }
    // What lies before the mark counts as part of the native frames, so only the slots should.
    fixed.sort_by_key(|&(alloca, bytes)| (Some(alloca) != mark, bytes > MAX_CLEARED_BYTES));
    let (cleared, uncleared) =
        fixed.split_at(fixed.partition_point(|&(_, bytes)| bytes <= MAX_CLEARED_BYTES));
    cleared.iter().for_each(|&(alloca, bytes)| add(module, frame, alloca, bytes));
    memory::gather_dynamic(module, frame)?;
    frame.stop_clearing();
    uncleared.iter().for_each(|&(alloca, bytes)| add(module, frame, alloca, bytes));
    Ok(())
}

fn add(module: &Module, frame: &mut Frame, alloca: Value, bytes: u64) {
    memory::end_lifetimes(module, alloca, Some(bytes).filter(|&bytes| bytes <= MAX_CLEARED_BYTES));
    // Clamping is harmless, as a frame of this size is refused.
    let words = Run { offset: 0, count: (bytes / WORD).min(u32::MAX.into()) as u32, stride: 1 };
    let first = frame.add_memory(bytes, alloca.alignment().max(WORD as u32), &[words]);
    let builder = Builder::before(module, frame.function.entry().first_point());
    let address = builder.convert(frame.variable(&builder, first), alloca.ty());
    alloca.replace(address.named_after(alloca, ".root"));
}

/// Aligns the variables that could hold a pointer, so that their words can be registered as roots.
pub fn align_globals(module: &Module) {
    for variable in module.variables() {
        let is_own = !(variable.is_declaration() || variable.is_read_only() || variable.has_section());
        let is_wide = module.size_of(variable.value_type()).is_some_and(|bytes| bytes >= WORD);
        let is_unaligned = || u64::from(module.alignment_of(variable)) < WORD;
        if is_own && is_wide && is_unaligned() && !variable.name().starts_with("llvm.") {
            // LLVM gives a large variable with no alignment that of two words, and the optimizer has relied on it.
            variable.aligned(2 * WORD as u32);
        }
    }
}

//! Keeps the values of `deopt` bundles, for `--deopt`.
//!
//! A reference in a bundle is an ordinary root, so the map names its slot and the call costs no store for it.
//! Numbers stay in the bundle, and the back end reports where it has put them.

use rootward_analysis::Slots;
use rootward_map::abi::symbol;

use super::frame::Frame;
use crate::ir::calls;
use crate::ir::place::Place;
use crate::llvm::{Builder, Call, Module, Value, word_bytes};
use crate::transform::edges;
use crate::transform::rooted::Rooted;

/// The function that LLVM's own back end calls for the intrinsic.
const HANDLER: &str = "__llvm_deoptimize";

/// Turns `llvm.experimental.deoptimize` into a call of the program's handler, whose result is the function's.
///
/// - Needs: the inliner has run, since the intrinsic returns from the function that it ends up in.
/// - Ensures: only ordinary calls have `deopt` bundles.
///
/// ```diff
/// -%result = call i64 (...) @llvm.experimental.deoptimize.i64(i32 %why) [ "deopt"(i32 7) ]
/// +%result = call i64 @__llvm_deoptimize(i32 %why) [ "deopt"(i32 7) ]
/// ```
pub fn call_handler(module: &Module) {
    for call in Vec::from_iter(calls::deoptimize_intrinsics(module).flat_map(Value::users)) {
        let ty = call.ty().function(&Vec::from_iter(call.arguments().map(Value::ty)));
        Call { ty, callee: module.declare(HANDLER, ty), ..Call::of(call) }.replace(module, call);
    }
}

/// Makes the references in each bundle live over its call.
///
/// - Needs: only safepoints have a bundle.
/// - Ensures: those references will be roots there.
///
/// ```diff
///  call void @work() [ "deopt"(ptr addrspace(1) %a) ]
/// +call void @rootward_keep_alive(ptr addrspace(1) %a)
/// ```
pub fn keep_references(module: &Module, function: Value) {
    let sites = calls_with_state(function);
    edges::isolate_returns(module, &sites);
    for call in sites {
        let (builder, state) = (Builder::after(module, call), calls::deopt_state(call).unwrap_or_default());
        for reference in state.into_iter().filter(|value| value.is_reference() && !value.is_constant()) {
            builder.call_named(symbol::KEEP_ALIVE, module.void(), &[reference]);
        }
    }
}

/// The root that a value of a bundle follows.
#[derive(Clone, Copy)]
pub struct Root {
    /// Its word in the block of roots.
    pub word: u32,
    /// The value's distance from it, if that is constant.
    offset: Option<i64>,
}

/// The root of each value of a bundle.
pub fn roots(state: &[Value], rooted: &Rooted, slots: &Slots, frame: &Frame) -> Vec<Option<Root>> {
    let root_of = |value: &Value| {
        let node = *rooted.nodes.get(value)?;
        let root = rooted.roots.root_of(node)?;
        let [place, base] = [*value, rooted.values[root]].map(|it| Place::of(rooted.module, it));
        let offset = place.offset.zip(base.offset).filter(|_| place.root == base.root);
        let offset = if root == node { Some(0) } else { offset.map(|(far, near)| far.wrapping_sub(near)) };
        Some(Root { word: frame.slot_word(slots.of(&rooted.roots, root).start), offset })
    };
    state.iter().map(root_of).collect()
}

/// The word that the back end must report for each value: its distance from its root, or else its bits.
pub fn numbers(module: &Module, call: Value, roots: &[Option<Root>], frame: &Frame) -> Vec<Value> {
    let builder = Builder::before(module, call);
    let number = |(value, root): (Value, &Option<Root>)| match *root {
        Some(Root { offset: Some(offset), .. }) => module.usize(offset as u64),
        Some(Root { word, .. }) => {
            let base = builder.load(module.reference(), frame.word(&builder, word.into()));
            builder.distance(value, base.aligned(word_bytes() as u32))
        }
        None => match value.ty().float_bits() {
            Some(bits) => builder.bits(builder.bit_cast(value, module.int(bits))),
            None => builder.bits(value),
        },
    };
    calls::deopt_state(call).into_iter().flatten().zip(roots).map(number).collect()
}

/// Drops the bundles of calls that are no safepoints. Nothing that those reach could read the state.
///
/// - Needs: `is_safepoint` is final for the calls that the function has now.
/// - Ensures: only safepoints have a bundle. Returns whether any does.
///
/// ```diff
/// -call void @never_collects() [ "deopt"(i32 7) ]
/// +call void @never_collects()
/// ```
pub fn drop_unreadable(module: &Module, function: Value, is_safepoint: impl Fn(Value) -> bool) -> bool {
    let (kept, dropped): (Vec<_>, Vec<_>) =
        calls_with_state(function).into_iter().partition(|&call| is_safepoint(call));
    for call in dropped {
        let mut plain = Call::of(call);
        plain.take_bundle("deopt");
        plain.replace(module, call);
    }
    !kept.is_empty()
}

fn calls_with_state(function: Value) -> Vec<Value> {
    function.instructions().into_iter().filter(|&call| calls::deopt_state(call).is_some()).collect()
}

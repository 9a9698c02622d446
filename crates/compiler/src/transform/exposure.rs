//! Exposes the objects whose bytes a function copies through a raw pointer.
//!
//! A generic swap moves a reference in pieces, which no barrier can test. A caller that passes the raw
//! pointer exposes the object. But once the swap is inlined there is no call, and
//! [`super::derived_pointers`] then removes the raw pointer too.
//!
//! - Needs: `derived_pointers` has not yet run on this code.
//! - Ensures: each such store follows a call of [`PLACEHOLDER`] for its object, with no safepoint between
//!   them.
//!
//! ```diff
//!  %raw = addrspacecast ptr addrspace(1) %object to ptr
//! +call void @rootward.expose(ptr addrspace(1) %object)
//!  store i8 %loaded, ptr %raw
//! ```

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::addresses::{self, Addresses};
use crate::ir::calls::Calls;
use crate::ir::contents::{self, AliasTag, Holds};
use crate::ir::place::Place;
use crate::ir::timeline::Timeline;
use crate::llvm::{Builder, Memory, Module, Value, op};

/// Lowering replaces each call of this by a barrier that remembers the whole object.
pub const PLACEHOLDER: &str = "rootward.expose";

pub fn run(module: &Module, calls: &Calls, function: Value) {
    let mut stores = function.instructions();
    stores.retain(|&store| store.is(op::Store) && !store.operand(1).is_reference() && moves_piece(store));
    if stores.is_empty() {
        return;
    }
    let addresses = Addresses::new(module, function, |_| false);
    stores.retain(|store| addresses.is_raw(store.operand(1)));
    if stores.is_empty() {
        return;
    }
    let timeline = Timeline::new(function, |call| calls.may_collect(call));
    let (mut exposed, mut casts_of) = (FxHashSet::default(), FxHashMap::default());
    for store in stores {
        let casts: &Vec<Value> = casts_of.entry(store.operand(1)).or_insert_with(|| {
            let ancestors = addresses.ancestors(std::iter::once(store.operand(1)));
            let may_hold_references = |cast: &Value| {
                addresses::exposes(module, *cast)
                    && contents::by_layout(module, &Place::of(module, cast.operand(0)).anywhere(), None)
                        != Holds::No
            };
            addresses
                .values
                .iter()
                .copied()
                .filter(|cast| ancestors.contains(cast))
                .filter(may_hold_references)
                .collect()
        });
        // An exposure lasts until the next collection. So it can go at the casts only if no safepoint
        // follows them before the store.
        if casts.iter().all(|&cast| timeline.before(cast) == timeline.before(store)) {
            for &cast in casts.iter().filter(|&&cast| exposed.insert(cast)) {
                expose(&Builder::after(module, cast), cast.operand(0));
            }
        } else {
            let builder = Builder::before(module, store);
            expose(&builder, builder.convert(store.operand(1), module.reference()));
        }
    }
}

/// Whether a store's value may be part of a word that was loaded.
fn moves_piece(store: Value) -> bool {
    let value = store.operand(0);
    let is_moved = matches!(
        value.opcode(),
        Some(
            op::Load
                | op::Phi
                | op::Select
                | op::Freeze
                | op::BitCast
                | op::ShuffleVector
                | op::ExtractElement
        )
    );
    is_moved
        && !value.is_reference()
        && !contents::is_wide(value.ty().lane())
        && AliasTag::of(store) != AliasTag::Number
}

fn expose(builder: &Builder, object: Value) {
    let placeholder = builder.call_named(PLACEHOLDER, builder.module.void(), &[object]).callee();
    builder.module.mark(placeholder, &["nounwind", "willreturn"]);
    builder.module.set_memory(placeholder, Memory::Inaccessible);
}

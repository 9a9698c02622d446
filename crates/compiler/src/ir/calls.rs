//! Which calls may collect.

use rootward_map::abi::symbol;
use rustc_hash::FxHashMap;

use super::call_graph;
use super::library::{self, Behavior};
use crate::llvm::{Convention, Kind, Module, Position, Tail, Value, op, word_bytes};

/// The prefix of placeholders: functions that exist only between two of our passes. They never collect.
pub const PLACEHOLDER_PREFIX: &str = "rootward.";
pub const LEAF: &str = "gc-leaf-function";
/// The attribute of a call that is not assumed to go to the C library, whatever its callee's name.
pub const NOT_LIBRARY: &str = "rootward-not-library";
/// The attribute of a definition that the dynamic linker may override. What is inferred from its body is
/// trusted, but not certain.
pub const INTERPOSABLE: &str = "rootward-interposable";
/// The attribute of a function whose first three arguments give an array, its length and the size of an
/// element. The words of that array are ambiguous roots during its calls.
pub const SORTS: &str = "rootward-sorts";
pub const STATEPOINT: &str = "llvm.experimental.gc.statepoint";
pub const DEOPTIMIZE: &str = "llvm.experimental.deoptimize";
pub const BASE_OF: &str = "llvm.experimental.gc.get.pointer.base";
pub const OFFSET_OF: &str = "llvm.experimental.gc.get.pointer.offset";

/// Intrinsics that run other code.
const CALLING_INTRINSICS: [&str; 7] = [
    STATEPOINT,
    DEOPTIMIZE,
    "llvm.experimental.patchpoint",
    "llvm.coro.resume",
    "llvm.coro.destroy",
    "llvm.coro.suspend",
    "llvm.coro.await.suspend",
];

/// Whether a call may collect, and why. A function has the greatest effect of any call that it makes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum GcEffect {
    Intrinsic,
    Inferred,
    /// This and the next are trusted not to collect. The caller still gets a map, so that the program stops
    /// with a message if they do.
    Library,
    DeclaredLeaf,
    /// This and the next may collect.
    Collects,
    Unknown,
}

impl GcEffect {
    pub fn may_collect(self) -> bool {
        self >= Self::Collects
    }

    pub fn is_trusted(self) -> bool {
        matches!(self, Self::Library | Self::DeclaredLeaf)
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::Intrinsic => "intrinsics, inline assembly and barriers never collect",
            Self::Inferred => "nothing that the callee reaches collects",
            Self::Library => "a C library function, or one that calls only those",
            Self::DeclaredLeaf => "marked \"gc-leaf-function\", or calls only what is",
            Self::Collects => "the callee allocates or collects, or reaches a call that may",
            Self::Unknown => "the callee's body is not in this module, or the linker may pick another",
        }
    }
}

/// The effect of every function of a module. Functions that are added later count as unknown.
pub struct Calls {
    effects: FxHashMap<Value, GcEffect>,
    /// Whether library functions are recognized as LLVM's own statepoint pass recognizes them.
    is_like_llvm: bool,
}

impl Calls {
    /// Looks only at declarations and attributes.
    pub fn declared(module: &Module, threads: bool) -> Self {
        Self::new(module, threads, false)
    }

    /// Like [`Self::declared`], for `rewrite`. As in LLVM, `exit` and `operator new` are leaves, and a call
    /// that may be of the user's own function is not.
    pub fn like_llvm(module: &Module, threads: bool) -> Self {
        Self::new(module, threads, true)
    }

    fn new(module: &Module, threads: bool, is_like_llvm: bool) -> Self {
        let of_function = |function: Value| {
            let name = function.name();
            let is_library = || match library::behavior(function) {
                Some(Behavior::Leaf) => true,
                Some(Behavior::Blocks) => !threads,
                Some(Behavior::CallsBack) => is_like_llvm,
                None => false,
            };
            match () {
                () if CALLING_INTRINSICS.iter().any(|prefix| name.starts_with(prefix)) => GcEffect::Collects,
                () if never_collects(function) => GcEffect::Intrinsic,
                () if function.has_attribute(LEAF) => GcEffect::DeclaredLeaf,
                () if name.starts_with(symbol::PREFIX) && function.is_declaration() => GcEffect::Collects,
                // A language may have its own `log` or `free`, which would take references.
                () if is_library() && (name.starts_with("mem") || !passes_references(function)) => {
                    GcEffect::Library
                }
                () => GcEffect::Unknown,
            }
        };
        Self {
            effects: module
                .functions()
                .into_iter()
                .map(|function| (function, of_function(function)))
                .collect(),
            is_like_llvm,
        }
    }

    /// Also follows the bodies of the module's functions, in time linear in its calls.
    pub fn inferred(module: &Module, threads: bool) -> Self {
        let mut calls = Self::declared(module, threads);
        // A header may give a library function a body. It may be inlined, so its calls count too.
        let has_known_body = |function: &Value| match calls.effects[function] {
            GcEffect::Unknown => function.is_exact_definition(),
            effect => effect == GcEffect::Library && !function.is_declaration(),
        };
        let defined: Vec<Value> = module.functions().into_iter().filter(has_known_body).collect();
        calls.effects.extend(defined.iter().map(|&function| (function, GcEffect::Inferred)));
        let own_effect = |function: Value| {
            let least = match () {
                () if function.has_attribute(INTERPOSABLE) => GcEffect::DeclaredLeaf,
                () if function.is_exact_definition() => GcEffect::Inferred,
                () => GcEffect::Library,
            };
            let own_calls = function.instructions().into_iter().filter(|instruction| instruction.is_call());
            own_calls.map(|call| calls.effect(call).min(GcEffect::Collects)).fold(least, GcEffect::max)
        };
        let own = defined.into_iter().map(|function| (function, own_effect(function))).collect();
        calls.effects.extend(call_graph::propagate_to_callers(own, |call| !call.has_attribute(LEAF)));
        calls
    }

    pub fn of_function(&self, function: Value) -> GcEffect {
        self.effects
            .get(&function)
            .copied()
            .unwrap_or_else(|| if never_collects(function) { GcEffect::Intrinsic } else { GcEffect::Unknown })
    }

    pub fn effect(&self, call: Value) -> GcEffect {
        let callee = call.callee();
        let mut effect = match () {
            () if callee.is_inline_assembly() => GcEffect::Intrinsic,
            () if callee.is_function() => self.of_function(callee),
            () => GcEffect::Unknown,
        };
        if effect == GcEffect::Library && self.may_be_users_own(call) {
            effect = GcEffect::Collects;
        }
        if effect.may_collect() && call.own_attribute(Position::Function, LEAF).is_some() {
            GcEffect::DeclaredLeaf
        } else {
            effect
        }
    }

    fn may_be_users_own(&self, call: Value) -> bool {
        match self.is_like_llvm {
            true => {
                library::may_be_user_defined(call)
                    || call.has_attribute("nobuiltin") && !call.has_attribute("builtin")
            }
            false => is_not_library(call),
        }
    }

    pub fn may_collect(&self, instruction: Value) -> bool {
        instruction.is_call() && self.effect(instruction).may_collect()
    }
}

pub fn is_not_library(call: Value) -> bool {
    call.own_attribute(Position::Function, NOT_LIBRARY).is_some()
}

/// Intrinsics, placeholders, and the runtime's functions that never collect.
fn never_collects(function: Value) -> bool {
    let name = function.name();
    name.starts_with("llvm.")
        || name.starts_with(PLACEHOLDER_PREFIX) && function.is_declaration()
        || [symbol::IGNORE_SAFEPOINTS, symbol::WROTE_INDIRECTLY].contains(&&*name)
        || [symbol::DIRTY_CARDS, symbol::DISTRUST_BARRIERS, symbol::CALLS_NATIVE].contains(&&*name)
        || [symbol::KEEP_ALIVE, symbol::REMEMBER, symbol::REMEMBER_RANGE, symbol::LEAVE, symbol::ESCAPE]
            .contains(&&*name)
}

/// Whether a function takes or returns a reference, or a call passes or gets one, also in memory
/// that belongs to the call.
pub fn passes_references(function_or_call: Value) -> bool {
    let (result, values) = match function_or_call.is_function() {
        true => (function_or_call.value_type().result(), function_or_call.parameters()),
        false => (function_or_call.ty(), function_or_call.arguments().collect()),
    };
    let in_memory = |index| {
        let types = ["byval", "sret"]
            .into_iter()
            .filter_map(|name| function_or_call.attribute(Position::Parameter(index), name));
        types.map(|attribute| attribute.ty()).any(|ty| ty.holds_references())
    };
    result.holds_references()
        || values.iter().enumerate().any(|(index, value)| {
            value.ty().holds_references() || value.ty().kind() == Kind::Pointer && in_memory(index)
        })
}

/// Whether a function is managed: any of its values, or its stack memory, holds a reference.
pub fn handles_references(function: Value) -> bool {
    let handles = |instruction: Value| {
        instruction.ty().holds_references()
            || instruction.is(op::Alloca) && instruction.allocated_type().holds_references()
    };
    passes_references(function)
        || function.blocks().into_iter().any(|block| block.instructions().any(handles))
}

/// Whether a call may return a second time, like `setjmp`.
pub fn returns_twice(instruction: Value) -> bool {
    let is_known = || {
        ["setjmp", "_setjmp", "sigsetjmp", "__sigsetjmp", "llvm.eh.sjlj.setjmp"]
            .iter()
            .any(|name| instruction.calls_exactly(name))
    };
    instruction.is_call() && (instruction.has_attribute("returns_twice") || is_known())
}

/// The `ret` that follows a call at once and returns its result, perhaps through a jump and a phi.
pub fn return_after(call: Value) -> Option<Value> {
    let mut next = call.next()?;
    let mut result = call;
    if next.is(op::Br) && next.operand_count() == 1 {
        let takes_result = |phi: &Value| phi.incoming().any(|edge| edge == (call, call.block()));
        result = next.successor(0).phis().into_iter().find(takes_result).unwrap_or(call);
        next = next.successor(0).first_point();
    }
    let returns_it =
        || next.operands().next().map_or(call.ty().kind() == Kind::Void, |value| value == result);
    (next.is(op::Ret) && returns_it()).then_some(next)
}

/// Whether the IR guarantees that a call reuses its caller's frame.
pub fn is_guaranteed_tail_call(call: Value) -> bool {
    let convention = || Some(call.convention()).filter(|convention| convention.guarantees_tail_calls());
    match call.tail() {
        Tail::Must => true,
        Tail::May => convention() == Some(call.function().convention()) && return_after(call).is_some(),
        Tail::No => false,
    }
}

/// A copy of memory: its destination, source and length are its first three arguments.
pub fn is_copy(instruction: Value) -> bool {
    let is_library = || {
        ["memcpy", "memmove"].iter().any(|name| instruction.calls_exactly(name))
            && instruction.argument_count() == 3
    };
    instruction.calls("llvm.memcpy") || instruction.calls("llvm.memmove") || is_library()
}

/// Whether a value is a new object from the runtime, at its untagged address.
pub fn is_allocation(value: Value) -> bool {
    value.calls(symbol::ALLOC) && value.callee().is_declaration() && value.ty().kind() == Kind::Reference
}

/// A call of one of the three allocators in `docs/input-rules.md`, with the prototype that is given there.
#[derive(Clone, Copy)]
pub enum Allocation {
    Record { bytes: Value, mask: Value },
    Refs { count: Value },
    Bytes { bytes: Value },
}

impl Allocation {
    pub fn of(call: Value) -> Option<Self> {
        is_allocation(call).then(|| Self::of_any_type(call))?
    }

    /// The same for a call of a declaration that may return a plain pointer.
    pub fn of_any_type(call: Value) -> Option<Self> {
        let is_word = |(index, argument): (usize, Value)| match index {
            0 => argument.ty().is_word(),
            _ => argument.ty().kind() == Kind::Integer(64),
        };
        if !call.arguments().enumerate().all(is_word) {
            return None;
        }
        match (&*call.callee().name(), &call.arguments().collect::<Vec<_>>()[..]) {
            (symbol::ALLOC, &[bytes, mask]) => Some(Self::Record { bytes, mask }),
            (symbol::ALLOC_REFS, &[count]) => Some(Self::Refs { count }),
            (symbol::ALLOC_BYTES, &[bytes]) => Some(Self::Bytes { bytes }),
            _ => None,
        }
    }

    /// The payload's size, if it is constant.
    pub fn bytes(self) -> Option<i64> {
        match self {
            Self::Record { bytes, .. } | Self::Bytes { bytes } => bytes.integer(),
            Self::Refs { count } => count.integer()?.checked_mul(word_bytes() as i64),
        }
    }
}

/// A store of some lanes of a vector: its value, address and mask are its three arguments.
pub fn is_masked_store(call: Value) -> bool {
    ["llvm.masked.store", "llvm.masked.scatter", "llvm.masked.compressstore"]
        .iter()
        .any(|name| call.calls(name))
}

/// Whether a callee may overwrite the frame register without saving it.
pub fn may_lose_frame_register(call: Value) -> bool {
    let convention = call.convention();
    !convention.keeps_frame_registers() && convention != Convention::PRESERVE_NONE
        || call.has_attribute("no_callee_saved_registers")
}

/// Whether a callee may overwrite the frame register or the base register without saving it.
pub fn may_lose_registers(call: Value) -> bool {
    may_lose_frame_register(call) || call.convention() == Convention::PRESERVE_NONE
}

/// The declarations of [`DEOPTIMIZE`], of which there is one for each type of result.
pub fn deoptimize_intrinsics(module: &Module) -> impl Iterator<Item = Value> {
    module.functions().into_iter().filter(|function| function.name().starts_with(DEOPTIMIZE))
}

/// The values of a call's `deopt` bundle.
pub fn deopt_state(instruction: Value) -> Option<Vec<Value>> {
    instruction.is_call().then(|| instruction.bundle("deopt"))?
}

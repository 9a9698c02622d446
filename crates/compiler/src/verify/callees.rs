//! What each callee does, and which calls may collect.

use rootward_map::abi::{hook, symbol};

use crate::ir::library::{self, Behavior};
use crate::llvm::{Position, Value};

pub const LEAF: &str = "gc-leaf-function";

/// What the rules need to know of a callee.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Other,
    /// An intrinsic whose result is made of its operands.
    Computes,
    /// Copies memory: `(to, from, bytes)`.
    Copies,
    /// Fills memory: `(to, byte, bytes)`.
    Fills,
    /// An intrinsic that stores one operand where another points.
    Stores {
        address: u8,
        value: u8,
    },
    /// Any other intrinsic that may write through its arguments.
    Writes,
    Allocates,
    Refills,
    Enters,
    /// Polls, suspends the thread or resumes it.
    Synchronizes,
    Remembers,
    /// The barriers that only the user's collector has: `(address, value or bytes, object)`.
    SeesOverwrite,
    SeesRead,
    Loads,
    Exposes,
    ChecksEscape,
    Releases,
    CountsCopy,
    /// A thunk makes one call for its caller. The rules for arguments and results apply to that caller.
    Thunk,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Collects {
    #[default]
    Never,
    Maybe,
    /// The callee collects if a call in its body does.
    ByBody,
}

#[derive(Clone, Copy, Default)]
pub struct Callee {
    pub role: Role,
    pub collects: Collects,
    pub returns_twice: bool,
    /// Whether a `memory` attribute says that the callee leaves some memory alone.
    pub has_memory_attribute: bool,
}

const INTRINSICS: [(&str, Role); 14] = [
    ("llvm.memcpy", Role::Copies),
    ("llvm.memmove", Role::Copies),
    ("llvm.memset", Role::Fills),
    ("llvm.masked.store", Role::Stores { address: 1, value: 0 }),
    ("llvm.masked.scatter", Role::Stores { address: 1, value: 0 }),
    ("llvm.masked.compressstore", Role::Stores { address: 1, value: 0 }),
    ("llvm.experimental.memset.pattern", Role::Stores { address: 0, value: 1 }),
    ("llvm.ptrmask", Role::Computes),
    ("llvm.launder.invariant.group", Role::Computes),
    ("llvm.strip.invariant.group", Role::Computes),
    ("llvm.ptr.annotation", Role::Computes),
    ("llvm.threadlocal.address", Role::Computes),
    ("llvm.vector.", Role::Computes),
    ("llvm.experimental.vector.", Role::Computes),
];

/// The runtime's functions that never collect.
const LEAVES: [&str; 12] = [
    symbol::CALLS_NATIVE,
    symbol::DIRTY_CARDS,
    symbol::DISTRUST_BARRIERS,
    symbol::IGNORE_SAFEPOINTS,
    symbol::KEEP_ALIVE,
    symbol::REMEMBER,
    symbol::REMEMBER_RANGE,
    symbol::LEAVE,
    symbol::ESCAPE,
    symbol::REGISTER,
    symbol::UNREGISTER,
    symbol::WROTE_INDIRECTLY,
];
const RETURNING_TWICE: [&str; 5] = ["setjmp", "_setjmp", "sigsetjmp", "__sigsetjmp", "llvm.eh.sjlj.setjmp"];
/// The bit of the `memory` attribute for writes through arguments.
const WRITES_ARGUMENTS: u64 = 0b10;

impl Callee {
    pub fn of(callee: Value, threads: bool) -> Self {
        if !callee.is_function() {
            let collects = if callee.is_inline_assembly() { Collects::Never } else { Collects::Maybe };
            return Self { collects, ..Self::default() };
        }
        let name = &*callee.name();
        let is_library = || {
            let takes_references = || callee.parameters().iter().any(|parameter| parameter.is_reference());
            let is_leaf = match library::behavior(callee) {
                Some(Behavior::Leaf) => true,
                Some(Behavior::Blocks) => !threads,
                Some(Behavior::CallsBack) | None => false,
            };
            is_leaf && (name.starts_with("mem") || !takes_references())
        };
        let collects = match () {
            () if name.starts_with("llvm.") || LEAVES.contains(&name) || callee.has_attribute(LEAF) => {
                Collects::Never
            }
            () if callee.is_exact_definition() => Collects::ByBody,
            () if callee.is_declaration() && name.starts_with("rootward.") || is_library() => Collects::Never,
            () => Collects::Maybe,
        };
        let returns_twice = RETURNING_TWICE.contains(&name) || callee.has_attribute("returns_twice");
        Self {
            role: role(callee, name),
            collects,
            returns_twice,
            has_memory_attribute: callee.has_attribute("memory"),
        }
    }
}

fn role(callee: Value, name: &str) -> Role {
    match name {
        _ if name.starts_with("llvm.") => {
            let known = INTRINSICS.iter().find(|(prefix, _)| name.starts_with(prefix));
            let memory = callee.attribute(Position::Function, "memory");
            let writes = memory.is_none_or(|memory| memory.number() & WRITES_ARGUMENTS != 0);
            known.map_or(if writes { Role::Writes } else { Role::Other }, |known| known.1)
        }
        symbol::ENTER => Role::Enters,
        symbol::POLL | symbol::WAIT | symbol::SUSPEND | symbol::RESUME => Role::Synchronizes,
        symbol::REFILL => Role::Refills,
        symbol::REMEMBER | symbol::REMEMBER_RANGE => Role::Remembers,
        hook::AFTER_STORE | hook::AFTER_WRITE => Role::Remembers,
        hook::BEFORE_STORE | hook::BEFORE_WRITE => Role::SeesOverwrite,
        hook::BEFORE_READ => Role::SeesRead,
        hook::LOAD => Role::Loads,
        hook::EXPOSE => Role::Exposes,
        hook::ALLOC | hook::ALLOC_REFS | hook::ALLOC_BYTES => Role::Allocates,
        symbol::ESCAPE => Role::ChecksEscape,
        symbol::RELEASE => Role::Releases,
        symbol::COUNTED_COPY => Role::CountsCopy,
        _ if name.starts_with(symbol::ALLOC) && callee.is_declaration() => Role::Allocates,
        _ if is_thunk(callee) => Role::Thunk,
        _ => Role::Other,
    }
}

pub fn is_thunk(function: Value) -> bool {
    function.is_local() && function.name().starts_with("rootward.thunk")
}

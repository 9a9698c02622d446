//! The C library's functions that call none of the program's code.
//!
//! A name alone is weak evidence, since a language may have its own `log` or `puts`. [`may_be_user_defined`]
//! tells the calls for which it is all that there is.

mod table;

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use crate::llvm::{Kind, Linkage, Type, Value};

/// The back end calls these for copies and comparisons, so even a freestanding program keeps their meaning.
const REQUIRED: [&str; 5] = ["memcpy", "memmove", "memset", "memcmp", "bcmp"];
/// The back end also calls routines whose names start like this, for atomics, thread-locals and profiling.
const SUPPORT_PREFIXES: [&str; 6] =
    ["__atomic_", "__aarch64_", "__arm_", "__tls_get_addr", "__cyg_profile_func_", "__fentry__"];
/// The names of its arithmetic routines end in one of these, for the type, and usually in a digit.
const MACHINE_MODES: [&str; 9] = ["si", "di", "ti", "hf", "bf", "sf", "df", "xf", "tf"];

/// What a program defines to replace the C library's allocator.
const ALLOCATOR: &str =
    "malloc calloc realloc reallocarray free posix_memalign aligned_alloc memalign valloc pvalloc";

/// How a library function matters to a collector.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Behavior {
    Leaf,
    /// It may wait, while another thread wants to collect.
    Blocks,
    /// It may run the program's code, though LLVM takes it for a leaf.
    CallsBack,
}

struct Entry {
    behavior: Behavior,
    /// In the letters of [`table`].
    prototype: String,
}

static ENTRIES: LazyLock<FxHashMap<String, Entry>> = LazyLock::new(|| {
    let mut entries = FxHashMap::default();
    for (behavior, rows) in table::GROUPS {
        for &(prototype, names) in rows {
            let is_family = prototype.contains('F');
            let members = [("", "d"), ("f", "f"), ("l", "x")];
            for &(suffix, letter) in &members[..if is_family { 3 } else { 1 }] {
                for name in names.split_whitespace() {
                    let name = match name.contains('%') {
                        true => name.replace('%', suffix),
                        false => format!("{name}{suffix}"),
                    };
                    entries.insert(name, Entry { behavior, prototype: prototype.replace('F', letter) });
                }
            }
        }
    }
    entries
});

/// C's headers give some functions a body for inlining, which stands for the library's.
fn entry(function: Value) -> Option<&'static Entry> {
    let is_elsewhere =
        function.is_declaration() || function.linkage() == Linkage::LLVMAvailableExternallyLinkage;
    is_elsewhere.then(|| ENTRIES.get(&*function.name())).flatten()
}

impl Entry {
    /// The letters of the result and the fixed parameters.
    fn letters(&self) -> &[u8] {
        self.prototype.trim_end_matches('.').as_bytes()
    }

    fn fits(&self, ty: Type) -> bool {
        let fits = |(letter, ty): (&u8, Type)| match letter {
            b'v' => ty.kind() == Kind::Void,
            b's' => ty.kind() == Kind::Integer(16),
            b'i' => ty.kind() == Kind::Integer(32),
            b'l' => ty.is_address_integer(),
            b'f' => ty.float_bits() == Some(32),
            b'd' => ty.float_bits() == Some(64),
            b'x' => ty.float_bits() >= Some(64),
            b'?' => !ty.holds_references(),
            _ => matches!(ty.kind(), Kind::Pointer | Kind::Reference),
        };
        self.prototype == table::ANY
            || ty.is_variadic() == self.prototype.ends_with('.')
                && ty.parameter_count() + 1 == self.letters().len()
                && self.letters().iter().zip([ty.result()].into_iter().chain(ty.parameters())).all(fits)
    }
}

/// The behavior of the library function with this name, unless the module defines its own.
pub fn behavior(function: Value) -> Option<Behavior> {
    entry(function).map(|entry| entry.behavior)
}

/// Whether a definition may be called where no safepoint is expected: by the back end, by the C library
/// itself, or by a module that takes it for the library's.
pub fn is_called_implicitly(definition: Value) -> bool {
    let name = &*definition.name();
    let is_library_leaf = || {
        let ty = definition.value_type();
        ENTRIES.get(name).is_some_and(|entry| entry.behavior == Behavior::Leaf && entry.fits(ty))
            && !ty.parameters().into_iter().chain([ty.result()]).any(Type::holds_references)
    };
    REQUIRED.contains(&name) || is_support_routine(name) || !definition.is_local() && is_library_leaf()
}

/// Whether a definition replaces a part of the C library's allocator, which the runtime uses too.
pub fn is_allocator(definition: Value) -> bool {
    let name = definition.name();
    ALLOCATOR.split(' ').any(|known| known == name) && is_called_implicitly(definition)
}

/// Whether the back end may emit calls of this name, such as `__udivti3` for a division.
fn is_support_routine(name: &str) -> bool {
    let is_arithmetic = |name: &str| {
        let stem = name.strip_suffix(['2', '3', '4']);
        let stem = stem.or((name.starts_with("fix") || name.starts_with("float")).then_some(name));
        !name.contains('_') && stem.is_some_and(|stem| MACHINE_MODES.iter().any(|mode| stem.ends_with(mode)))
    };
    SUPPORT_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || name.strip_prefix("__").is_some_and(is_arithmetic)
}

/// Whether the library has a function of this name, whatever the module makes of it.
pub fn has_name(name: &str) -> bool {
    ENTRIES.contains_key(name)
}

/// Whether a call of a function with a library name may be meant for the user's own function. It may if the
/// prototype is not C's, or if the front end says that the name is not a builtin.
pub fn may_be_user_defined(call: Value) -> bool {
    let Some(callee) = call.called_function() else { return true };
    let name = callee.name();
    let is_no_builtin = || {
        let attributes = ["no-builtins", &format!("no-builtin-{name}")];
        call.has_attribute("nobuiltin")
            || attributes.iter().any(|name| call.has_attribute(name) || call.function().has_attribute(name))
    };
    !entry(callee).is_some_and(|entry| entry.fits(callee.value_type()))
        || !REQUIRED.contains(&&*name) && !call.has_attribute("builtin") && is_no_builtin()
}

/// Whether a call may write a reference through an argument. Text and numbers do not count.
pub fn may_write_through(call: Value, argument: usize) -> bool {
    let known = call.called_function().and_then(entry).filter(|entry| {
        entry.behavior != Behavior::CallsBack && entry.prototype != table::ANY && !may_be_user_defined(call)
    });
    known.is_none_or(|entry| entry.letters().get(argument + 1) == Some(&b'w'))
}

/// Whether an instruction is a call with a used result that points into its first argument.
pub fn returns_into_first_argument(call: Value) -> bool {
    call.called_function().and_then(entry).is_some_and(|entry| entry.prototype.starts_with('r'))
        && call.ty().kind() == Kind::Pointer
        && call.is_used()
        && call.argument_count() > 0
}

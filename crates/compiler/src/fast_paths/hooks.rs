//! The fast paths of the user's own collector: *hooks*, which the module defines as functions.
//!
//! A hook handles no reference and never collects. So it is an ordinary leaf call while roots are placed and
//! verified, and is inlined only afterwards, when nothing can mistake its code for the program's.

use rootward_map::abi::{flag, hook, symbol};
use rustc_hash::FxHashSet;

use crate::diagnostic::{Diagnostic, Fallible};
use crate::ir::calls::{self, LEAF};
use crate::llvm::{Builder, Linkage, Module, Position, Value};
use crate::options::Heap;
use crate::target::Target;
use crate::transform::{rooted, tags};
use crate::unit::Unit;

const TYPES: [(&str, &str); 11] = [
    (hook::ALLOC, "ptr (i64, i64)"),
    (hook::ALLOC_REFS, "ptr (i64)"),
    (hook::ALLOC_BYTES, "ptr (i64)"),
    (hook::POLL, "i1 ()"),
    (hook::BEFORE_STORE, "void (ptr, ptr, ptr)"),
    (hook::AFTER_STORE, "void (ptr, ptr, ptr)"),
    (hook::LOAD, "ptr (ptr, ptr, ptr)"),
    (hook::BEFORE_WRITE, "void (ptr, i64, ptr)"),
    (hook::AFTER_WRITE, "void (ptr, i64, ptr)"),
    (hook::BEFORE_READ, "void (ptr, i64, ptr)"),
    (hook::EXPOSE, "void (ptr)"),
];

/// A barrier has a hook for one reference, and one for any other access. It also needs [`hook::EXPOSE`].
#[derive(Clone, Copy)]
pub struct Barrier {
    flag: u32,
    one: &'static str,
    range: &'static str,
}

pub const BEFORE_WRITES: Barrier =
    Barrier { flag: flag::BARRIER_BEFORE_WRITES, one: hook::BEFORE_STORE, range: hook::BEFORE_WRITE };
pub const AFTER_WRITES: Barrier =
    Barrier { flag: flag::BARRIER_AFTER_WRITES, one: hook::AFTER_STORE, range: hook::AFTER_WRITE };
pub const ON_READS: Barrier =
    Barrier { flag: flag::BARRIER_ON_READS, one: hook::LOAD, range: hook::BEFORE_READ };
const BARRIERS: [Barrier; 3] = [BEFORE_WRITES, AFTER_WRITES, ON_READS];

pub fn find(unit: &Unit, name: &str) -> Option<Value> {
    let is_external = unit.options.heap == Heap::External;
    is_external.then(|| unit.module.function(name))?.filter(|hook| !hook.is_declaration())
}

/// The flags of the barriers that the module defines.
pub fn barrier_flags(unit: &Unit) -> u32 {
    BARRIERS.iter().filter(|barrier| barrier.is_defined(unit)).map(|barrier| barrier.flag).sum()
}

/// The hook that is tried before this call of an allocator.
pub fn for_allocation(unit: &Unit, call: Value) -> Option<Value> {
    find(unit, &call.callee().name().replacen(symbol::PREFIX, hook::PREFIX, 1))
}

pub fn call(builder: &Builder, hook: Value, arguments: &[Value]) -> Value {
    let call = builder.call(hook, arguments);
    call.set_convention(hook.convention());
    call
}

/// The untagged base of an address, or null if it is a raw pointer.
fn object_of(unit: &Unit, builder: &Builder, address: Value) -> Value {
    let pointer = unit.module.pointer();
    if !address.is_reference() {
        return pointer.zero();
    }
    let bits = builder.bits(rooted::base_of(builder, address));
    builder.convert(tags::strip(builder, &unit.tags, bits), pointer)
}

pub fn expose(unit: &Unit, builder: &Builder, object: Value) {
    let hook = find(unit, hook::EXPOSE).expect("every barrier comes with it");
    call(builder, hook, &[object_of(unit, builder, object)]);
}

impl Barrier {
    pub fn is_defined(self, unit: &Unit) -> bool {
        find(unit, self.one).is_some()
    }

    /// Calls the hook for an access at `address`. `extent` is the one reference that is moved, or else a
    /// number of bytes.
    pub fn call(self, unit: &Unit, builder: &Builder, address: Value, extent: Value) -> Value {
        let raw = |value| builder.convert(value, unit.module.pointer());
        let (name, extent) =
            if extent.is_reference() { (self.one, raw(extent)) } else { (self.range, builder.bits(extent)) };
        let hook = find(unit, name).expect("a barrier has both its hooks");
        call(builder, hook, &[raw(address), extent, object_of(unit, builder, address)])
    }
}

fn refusal(cause: impl Into<String>, remedy: impl Into<String>) -> Diagnostic {
    Diagnostic::new("fast-paths", cause, remedy)
}

/// Links in the module of `--fast-paths`, and checks the hooks.
///
/// - Needs: no other pass has run.
/// - Ensures: each hook has its type, is a leaf, and keeps its name and its parameters through the optimizer.
///
/// ```diff
/// -define internal i1 @rootward_fast_poll() noinline {
/// +define hidden i1 @rootward_fast_poll() "gc-leaf-function" {
/// ```
pub fn admit(unit: &Unit) -> Fallible {
    let module = &unit.module;
    if let Some((name, bytes)) = &unit.options.fast_paths {
        link(unit, name, bytes)?;
    }
    let is_hook = |function: &Value| function.name().starts_with(hook::PREFIX);
    let hooks = Vec::from_iter(module.definitions().into_iter().filter(is_hook));
    if let (Some((name, _)), []) = (&unit.options.fast_paths, &hooks[..]) {
        let remedy = "define them without `static`, and in C++ as `extern \"C\"`";
        return Err(refusal(format!("{name} defines no fast path"), remedy).into());
    }
    for &hook in hooks.iter().filter(|_| unit.options.heap == Heap::External) {
        check(unit, hook).map_err(|error| error.at(hook))?;
        hook.set_linkage(Linkage::LLVMExternalLinkage);
        hook.hide();
        hook.remove_attributes(Position::Function, &["noinline", "optnone"]);
        hook.add_attribute(Position::Function, module.text_attribute(LEAF, ""));
    }
    Ok(())
}

fn link(unit: &Unit, name: &str, bytes: &[u8]) -> Fallible {
    if unit.options.heap != Heap::External {
        return Err(refusal("Rootward's heaps have their own fast paths", "add --gc=external").into());
    }
    let unusable = |cause: String| {
        let remedy = "give valid LLVM IR for the same target, that defines nothing that the module does";
        refusal(format!("cannot use the fast paths of {name}: {}", cause.trim_end()), remedy)
    };
    let other =
        Module::parse(bytes, name).and_then(|other| other.verify().map(|()| other)).map_err(unusable)?;
    if !other.triple().is_empty() && Target::parse(&other.triple()).ok() != Some(unit.target) {
        return Err(unusable(format!("they are for {}", other.triple())).into());
    }
    Ok(unit.module.link(other).map_err(unusable)?)
}

fn check(unit: &Unit, hook: Value) -> Fallible {
    let name = hook.name();
    let Some(&(_, ty)) = TYPES.iter().find(|known| known.0 == name) else {
        let names = TYPES.map(|known| &known.0[hook::PREFIX.len()..]).join(", ");
        return Err(refusal(
            "no fast path has this name",
            format!("after {}, write one of {names}", hook::PREFIX),
        )
        .into());
    };
    if hook.value_type().to_string() != ty {
        return Err(refusal("the fast path has the wrong type", format!("give it the type `{ty}`")).into());
    }
    let barrier = BARRIERS.iter().find(|barrier| [barrier.one, barrier.range].contains(&&*name));
    let mut needed = barrier.into_iter().flat_map(|barrier| [barrier.one, barrier.range, hook::EXPOSE]);
    if let Some(missing) = needed.find(|name| find(unit, name).is_none()) {
        return Err(refusal("some accesses would have no barrier", format!("define @{missing} too")).into());
    }
    let (mut reached, mut pending) = (FxHashSet::from_iter([hook]), vec![hook]);
    while let Some(function) = pending.pop() {
        let name = function.name();
        if name.starts_with(symbol::ALLOC) || name.starts_with("rootward_collect") {
            let remedy = "have an allocation's fast path return null, and Rootward makes that call";
            return Err(refusal(format!("the fast path reaches @{name}, which may collect"), remedy).into());
        } else if calls::handles_references(function) {
            let cause = format!("the fast path reaches @{name}, which handles references");
            return Err(refusal(cause, "use a plain `ptr` there, which gets no barrier itself").into());
        }
        let callees = function.instructions().into_iter().filter_map(Value::called_function);
        pending.extend(callees.filter(|&callee| reached.insert(callee)));
    }
    Ok(())
}

/// Inlines the hooks. The inliner folds their constant arguments, and changes nothing else in the caller.
///
/// - Needs: the verifier and the optimizer have finished.
/// - Ensures: the module has no symbol for a hook.
///
/// ```diff
/// -%stop = call i1 @rootward_fast_poll()
/// +%stop = load i1, ptr @flag
/// ```
pub fn inline(unit: &Unit) -> Fallible {
    let (module, hooks) =
        (&unit.module, Vec::from_iter(TYPES.iter().filter_map(|known| find(unit, known.0))));
    if hooks.is_empty() {
        return Ok(());
    }
    // No function may be inlined once it has its map.
    for function in module.definitions() {
        let calls = function.instructions().into_iter().filter(|call| call.is_call());
        calls.chain([function]).for_each(|it| it.remove_attributes(Position::Function, &["alwaysinline"]));
    }
    for hook in hooks {
        // The copy has no debug information, which not every call has a location to go with.
        let copy = module.copy_function(hook, ".inline");
        module.mark(copy, &["alwaysinline"]);
        hook.replace_uses(copy);
        hook.erase_global();
    }
    Ok(unit.machine.optimize(module, "always-inline").map_err(Diagnostic::from_llvm)?)
}

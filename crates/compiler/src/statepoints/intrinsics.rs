//! Expands the intrinsics that stand for a call of the runtime, or that need a base.
//!
//! - Needs: nothing.
//! - Ensures: deoptimizations and element-wise atomic copies are plain calls, and `get.pointer.offset` is
//!   gone.
//!
//! ```diff
//! -%offset = call i64 @llvm.experimental.gc.get.pointer.offset(ptr addrspace(1) %a)
//! +%base = call ptr addrspace(1) @llvm.experimental.gc.get.pointer.base(ptr addrspace(1) %a)
//! +%offset = sub i64 %a.bits, %base.bits
//! ```

use crate::ir::calls::{BASE_OF, DEOPTIMIZE, LEAF, OFFSET_OF};
use crate::llvm::{Builder, Call, Module, Position, Value};
use crate::transform::rooted::base_of;

/// Returns whether the function now asks for the base of some reference.
pub fn expand(module: &Module, function: Value) -> bool {
    let mut has_queries = false;
    for call in Vec::from_iter(function.instructions().into_iter().filter(|call| call.calls("llvm."))) {
        if call.calls(BASE_OF) {
            has_queries = true;
        } else if call.calls(OFFSET_OF) {
            call.replace(base_and_offset(&Builder::before(module, call), call.operand(0))[1]);
            has_queries = true;
        } else if call.calls(DEOPTIMIZE) {
            deoptimize(module, call);
        } else if let Some(name) = atomic_copy(call).filter(|_| !call.has_attribute(LEAF)) {
            copy_with_safepoints(module, call, name);
        }
    }
    has_queries
}

fn base_and_offset(builder: &Builder, pointer: Value) -> [Value; 2] {
    let base = if pointer.is_reference() { base_of(builder, pointer) } else { pointer };
    [base, builder.distance(pointer, base)]
}

/// Calls `name` before `call`, with its bundles, convention and function attributes.
fn call_instead(builder: &Builder, call: Value, name: &str, arguments: &[Value]) -> Value {
    let module = builder.module;
    let ty = module.void().function(&Vec::from_iter(arguments.iter().map(|argument| argument.ty())));
    let new =
        builder.emit(&Call { bundles: call.bundles(), ..Call::new(ty, module.declare(name, ty), arguments) });
    new.set_convention(call.convention());
    new.copy_attributes(call, Position::Function, Position::Function);
    new
}

/// The runtime goes on in another frame, so the return that follows is never reached.
fn deoptimize(module: &Module, call: Value) {
    let (builder, end) = (Builder::before(module, call), call.block().terminator());
    let new = call_instead(&builder, call, "__llvm_deoptimize", &Vec::from_iter(call.arguments()));
    (0..call.argument_count()).map(Position::Parameter).for_each(|at| new.copy_attributes(call, at, at));
    builder.unreachable();
    end.erase();
    call.erase();
}

fn atomic_copy(call: Value) -> Option<&'static str> {
    let callee = call.callee();
    let name = callee.name();
    let (operation, rest) = name.strip_prefix("llvm.")?.split_once('.')?;
    ["memcpy", "memmove"]
        .into_iter()
        .find(|&known| known == operation && rest.starts_with("element.unordered.atomic"))
}

/// The runtime may collect in the middle of such a copy, so it is given bases and offsets.
fn copy_with_safepoints(module: &Module, call: Value, operation: &str) {
    let builder = Builder::before(module, call);
    let element = call.operand(3).integer().unwrap_or(1);
    let sides = [0, 1].into_iter().flat_map(|side| base_and_offset(&builder, call.operand(side)));
    let arguments = Vec::from_iter(sides.chain([call.operand(2)]));
    call_instead(
        &builder,
        call,
        &format!("__llvm_{operation}_element_unordered_atomic_safepoint_{element}"),
        &arguments,
    );
    call.erase();
}

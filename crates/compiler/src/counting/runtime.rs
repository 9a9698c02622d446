//! Emits and recognizes calls of the counted heap's runtime.

use rootward_map::abi::counted::Kept;
use rootward_map::abi::symbol;

use crate::llvm::{Builder, Kind, Memory, Tail, Value, op};

/// Calls the runtime, which does not unwind.
pub fn call_runtime(builder: &Builder, name: &str, arguments: &[Value]) -> Value {
    let call = builder.call_named(name, builder.module.void(), arguments);
    builder.module.mark(call, &["nounwind"]);
    call
}

/// A reference, or each lane of a vector of them.
pub fn lanes(builder: &Builder, references: Value) -> Vec<Value> {
    let count = references.ty().lanes();
    (0..count).map(|lane| builder.lane(references, lane)).collect()
}

pub fn retain(builder: &Builder, references: Value) {
    for reference in lanes(builder, references) {
        builder.module.set_memory(call_runtime(builder, symbol::RETAIN, &[reference]), Memory::Inaccessible);
    }
}

pub fn release(builder: &Builder, references: Value) {
    for reference in lanes(builder, references) {
        call_runtime(builder, symbol::RELEASE, &[reference]);
    }
}

pub fn copy(builder: &Builder, to: Value, from: Value, bytes: Value) {
    let raw = |pointer| builder.convert(pointer, builder.module.pointer());
    call_runtime(builder, symbol::COUNTED_COPY, &[raw(to), raw(from), builder.bits(bytes)]);
}

/// Puts a value in stack memory that owns nothing.
pub fn spill(builder: &Builder, value: Value) -> Value {
    let memory = Builder::at_entry(builder.module, builder.block().function()).alloca(value.ty());
    builder.store(value, memory);
    memory
}

/// A call that only changes counts, whether the compiler or the program makes it.
#[derive(Clone, Copy)]
pub enum Count {
    Retain,
    Release,
    ReleaseKeeping(Kept),
}

impl Count {
    pub fn of(call: Value) -> Option<Self> {
        let is_plain = call.is(op::Call)
            && call.calls(symbol::PREFIX)
            && call.callee().is_declaration()
            && call.ty().kind() == Kind::Void
            && call.tail() != Tail::Must
            && call
                .arguments()
                .next()
                .is_some_and(|word| matches!(word.ty().kind(), Kind::Reference | Kind::Pointer));
        match (&*is_plain.then(|| call.callee())?.name(), call.argument_count()) {
            (symbol::RETAIN, 1) => Some(Self::Retain),
            (symbol::RELEASE, 1) => Some(Self::Release),
            (symbol::RELEASE_KEEPING, 2) => {
                Some(Self::ReleaseKeeping(Kept::from_bits(call.operand(1).integer()? as u32)))
            }
            _ => None,
        }
    }
}

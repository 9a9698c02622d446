//! Describes memory that holds roots to the runtime, as an [`rootward_map::abi::Region`].

use rootward_map::abi::Run;

use crate::diagnostic::Fallible;
use crate::ir::layout;
use crate::llvm::{Builder, Module, Type, Value, op, word_bytes};

/// The words of a region.
pub const WORDS: u64 = (size_of::<rootward_map::abi::Region>() / size_of::<usize>()) as u64;

/// The fields of the region of `count` values of type `ty` at `start`. `owner` is for messages.
pub fn fields(module: &Module, start: Value, count: Value, ty: Type, owner: Value) -> Fallible<[Value; 5]> {
    let runs = layout::runs(module, ty, owner)?;
    let stride = module.size_of(ty).unwrap_or(0) / word_bytes();
    Ok([start, count, module.usize(stride), table(module, &runs), module.usize(runs.len() as u64)])
}

/// The fields of a region whose words may or may not be references.
pub fn ambiguous(builder: &Builder, start: Value, bytes: Value) -> [Value; 5] {
    let module = builder.module;
    let words = builder.binary(op::LShr, bytes, module.usize(word_bytes().ilog2().into()));
    [start, words, module.usize(1), module.pointer().zero(), module.usize(0)]
}

/// A constant array of runs.
pub fn table(module: &Module, runs: &[Run]) -> Value {
    let numbers = runs.iter().flat_map(|run| [run.offset, run.count, run.stride]);
    let numbers = Vec::from_iter(numbers.map(|number| module.i32(number)));
    module.add_constant("rootward.runs", module.int(32).array_of(&numbers))
}

/// Stores words at consecutive addresses.
pub fn store(builder: &Builder, words: &[Value], to: Value) {
    for (index, &word) in (0..).zip(words) {
        builder.store(word, builder.offset(to, index * word_bytes()));
    }
}

/// Calls a runtime function with a pointer to a region.
pub fn call_with(builder: &Builder, name: &str, fields: &[Value; 5]) {
    let module = builder.module;
    let region = Builder::at_entry(module, builder.block().function()).alloca(module.word().array(WORDS));
    store(builder, fields, region);
    let call = builder.call_named(name, module.void(), &[region]);
    module.mark(call, &["nounwind"]);
}

//! The write barrier of `--references=all`: a store to the card table, with no test and no slow path.

use rootward_map::abi::{EXPOSED, WORD, cards, symbol};

use super::thread_state;
use crate::llvm::{Builder, Linkage, Module, NE, Odds, UGT, Value, op};
use crate::unit::Unit;

/// The module's own copy of the table's address, which a constructor sets.
pub const TABLE: &str = "rootward.cards";

/// Also shows the linker that the module is plain.
pub fn table(module: &Module) -> Value {
    module.variable(TABLE).unwrap_or_else(|| {
        let variable = module.add_variable(TABLE, module.pointer());
        variable.set_initializer(module.pointer().zero());
        variable.set_linkage(Linkage::LLVMPrivateLinkage);
        let constructor = module.add_function("rootward.find_cards", module.void().function(&[]));
        let builder = Builder::at_end(module, constructor.add_block());
        builder.store(builder.call_named(symbol::CARD_TABLE, module.pointer(), &[]), variable);
        builder.ret(None);
        let first = module.record(&[module.i32(0), constructor, module.pointer().zero()]);
        let others = module.take_array("llvm.global_ctors");
        module.append_to_array("llvm.global_ctors", &[&[first], &others[..]].concat());
        variable
    })
}

fn load_table(builder: &Builder) -> Value {
    let start = builder.load(builder.module.pointer(), table(builder.module));
    start.set_metadata("invariant.load", Some(builder.module.empty_node()));
    start
}

/// Builds the test of [`cards::HAS_TYPED_MODULES`].
pub fn has_typed_modules(builder: &Builder) -> Value {
    let byte = builder.module.int(8);
    let flag = builder.load(byte, builder.offset(load_table(builder), cards::HAS_TYPED_MODULES));
    builder.compare(NE, flag, byte.zero())
}

/// Marks the card of one address.
pub fn mark(builder: &Builder, address: Value) {
    let (module, start) = (builder.module, load_table(builder));
    let low = builder.convert(address, module.int((cards::COUNT * cards::BYTES).ilog2()));
    let index = builder.binary(op::LShr, low, low.ty().constant(cards::BYTES.ilog2().into()));
    builder.store(module.int(8).constant(1), builder.advance(start, builder.bits(index)));
}

/// Marks the cards of so many bytes from an address that has this alignment, before `write`.
pub fn mark_bytes(module: &Module, write: Value, address: Value, bytes: Value, alignment: u32) {
    let builder = &Builder::before(module, write);
    match bytes.integer().map(|bytes| bytes as u64) {
        Some(0) => {}
        Some(bytes @ ..=cards::BYTES) => {
            mark(builder, address);
            if bytes > alignment.into() {
                mark(builder, builder.offset(address, bytes - 1));
            }
        }
        _ => {
            let arguments @ [_, length] = [builder.bits(address), builder.bits(bytes)];
            if !bytes.is_constant() {
                // Most copies are short, and have no card between their ends.
                mark(builder, address);
                mark(builder, builder.advance(address, length));
                builder.only_if(
                    write,
                    builder.compare(UGT, length, module.i64(cards::BYTES)),
                    Odds::Unlikely,
                );
            }
            module.mark(builder.call_named(symbol::DIRTY_CARDS, module.void(), &arguments), &["nounwind"]);
        }
    }
}

/// Has the next pause read all of the object that any address points into. The builder is just before `next`, and
/// is left there.
pub fn expose(unit: &Unit, builder: &Builder, address: Value, next: Value) {
    // Most addresses that native code is given lead to the stack, or to memory of its own.
    let [lowest, highest] = [0, WORD].map(|offset| {
        builder.load(unit.module.word(), builder.offset(load_table(builder), cards::BOUNDS + offset))
    });
    let [is_above, is_below] = [(builder.bits(address), lowest), (highest, builder.bits(address))]
        .map(|(high, low)| builder.compare(UGT, high, low));
    builder.only_if(next, builder.binary(op::And, is_above, is_below), Odds::Unlikely);
    let word = builder.binary(op::Or, builder.bits(address), unit.module.i64(EXPOSED));
    let call = thread_state::call_cold(unit, builder, symbol::REMEMBER, unit.module.void(), &[word]);
    unit.module.mark(call, &["nounwind"]);
    builder.go_before(next);
}

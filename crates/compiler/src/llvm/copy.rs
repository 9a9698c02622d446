//! Copies of whole functions, which the C API cannot make.

use llvm_sys::core::*;
use rustc_hash::FxHashMap;

use super::{Block, Builder, Linkage, Module, Position, UNNAMED, Value, op};

impl Value {
    /// Whether a `blockaddress` names a block of this function. It would not name the block of a copy.
    pub fn has_block_addresses(self) -> bool {
        self.blocks().into_iter().any(|block| block.as_value().users().any(|user| !user.is_instruction()))
    }
}

impl Module {
    /// A copy of a function with no block addresses. It is internal, and has no debug info.
    pub fn copy_function(&self, function: Value, suffix: &str) -> Value {
        let copy = self.add_function(&format!("{}{suffix}", function.name()), function.value_type());
        copy.set_convention(function.convention());
        let parameters = (0..function.parameters().len()).map(Position::Parameter);
        for position in [Position::Function, Position::Result].into_iter().chain(parameters) {
            copy.copy_attributes(function, position, position);
        }
        if unsafe { LLVMHasPersonalityFn(function.0) } != 0 {
            unsafe { LLVMSetPersonalityFn(copy.0, LLVMGetPersonalityFn(function.0)) }
        }
        let mut values = FxHashMap::from_iter(function.parameters().into_iter().zip(copy.parameters()));
        let mut blocks = FxHashMap::<Block, Block>::default();
        for block in function.blocks() {
            let builder = Builder::at_end(self, copy.add_block());
            blocks.insert(block, builder.block());
            values.insert(block.as_value(), builder.block().as_value());
            for old in block.instructions() {
                // The blocks of a phi are no operands, and cannot be changed afterwards.
                let new = if old.is(op::Phi) { builder.phi(old.ty()) } else { builder.copy(old) };
                unsafe { llvm_sys::debuginfo::LLVMInstructionSetDebugLoc(new.0, std::ptr::null_mut()) };
                new.set_metadata("DIAssignID", None);
                values.insert(old, new);
            }
        }
        let mapped = |value: Value| values.get(&value).copied().unwrap_or(value);
        for old in function.instructions() {
            let new = values[&old];
            if old.is(op::Phi) {
                old.incoming().for_each(|(value, from)| new.add_incoming(mapped(value), blocks[&from]));
            } else {
                old.operands().enumerate().for_each(|(index, value)| new.set_operand(index, mapped(value)));
            }
        }
        copy
    }

    /// A name for this module's body of a function, whichever definition the linker picks for its symbol.
    pub fn private_alias(&self, function: Value) -> Value {
        let alias =
            Value(unsafe { LLVMAddAlias2(self.raw, function.value_type().0, 0, function.0, UNNAMED) });
        alias.set_linkage(Linkage::LLVMPrivateLinkage);
        alias
    }
}

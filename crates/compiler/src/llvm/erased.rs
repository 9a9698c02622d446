//! Erased instructions. They are kept until their module dies, so a stale handle never names freed
//! memory or a newer value, and a use of one fails an assertion.

use std::cell::RefCell;

use llvm_sys::core::*;

use super::{Kind, Module, Value};

thread_local! {
    /// Of all the modules of this thread.
    static ERASED: RefCell<Vec<Value>> = const { RefCell::new(Vec::new()) };
}

impl Value {
    /// Takes an instruction that nothing else uses out of its function.
    #[track_caller]
    pub fn erase(self) {
        assert!(self.is_instruction(), "only an instruction can be erased");
        assert!(self.live().users().all(|user| user == self), "an erased instruction still has users");
        unsafe {
            // Debug records refer to an instruction without being its users.
            if self.ty().kind() != Kind::Void {
                LLVMReplaceAllUsesWith(self.0, self.ty().poison().0);
            }
            if self.has_metadata() {
                self.set_metadata("DIAssignID", None);
            }
            LLVMInstructionRemoveFromParent(self.0);
            (0..self.operand_count())
                .for_each(|index| LLVMSetOperand(self.0, index as u32, std::ptr::null_mut()));
        }
        ERASED.with_borrow_mut(|erased| erased.push(self));
    }

    /// This value, which must not have been erased.
    #[track_caller]
    pub(super) fn live(self) -> Self {
        let is_erased = self.is_instruction() && unsafe { LLVMGetInstructionParent(self.0) }.is_null();
        assert!(!is_erased, "an erased instruction is used");
        self
    }
}

impl Module {
    /// Catches the uses that were made without [`Value::live`], before LLVM reads the module.
    #[track_caller]
    pub(super) fn assert_no_erased_operand(&self) {
        let is_used = |value: &Value| value.is_used() && value.context() == self.context;
        assert!(!ERASED.with_borrow(|erased| erased.iter().any(is_used)), "an erased instruction is used");
    }

    pub(super) fn free_erased(&self) {
        ERASED.with_borrow_mut(|erased| {
            for value in erased.extract_if(.., |value| value.context() == self.context) {
                // One with users is leaked, as they will unlink themselves from it.
                if !value.is_used() {
                    unsafe { LLVMDeleteInstruction(value.0) }
                }
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use crate::llvm::{Builder, Module, Value, op};

    /// Runs `misuse` on a module and the instructions of its function, of which the second is erased.
    fn after_erasing(misuse: impl FnOnce(&Module, &[Value])) {
        let text = "define i32 @f(i32 %a) { %b = add i32 %a, 1 %c = add i32 %a, 2 ret i32 %b }";
        let module = Module::parse(text.as_bytes(), "").unwrap();
        let instructions = module.definitions()[0].instructions();
        instructions[1].erase();
        module.verify().unwrap();
        misuse(&module, &instructions);
    }

    #[test]
    #[should_panic = "still has users"]
    fn what_is_used_cannot_be_erased() {
        after_erasing(|_, at| at[0].erase());
    }

    #[test]
    #[should_panic = "an erased instruction is used"]
    fn what_is_erased_cannot_be_set_as_an_operand() {
        after_erasing(|_, at| at[2].set_operand(0, at[1]));
    }

    #[test]
    #[should_panic = "an erased instruction is used"]
    fn what_is_erased_has_no_place() {
        after_erasing(|module, at| drop(Builder::before(module, at[1])));
    }

    #[test]
    #[should_panic = "an erased instruction is used"]
    fn a_module_with_an_erased_operand_is_not_written() {
        after_erasing(|module, at| {
            Builder::before(module, at[2]).binary(op::Add, at[0], at[1]);
            module.to_bitcode();
        });
    }
}

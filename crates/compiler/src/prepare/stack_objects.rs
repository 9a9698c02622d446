//! Moves objects that are allocated on the stack into the default address space, where LLVM's passes expect
//! an alloca.
//!
//! - Needs: nothing.
//! - Ensures: no alloca is a reference.
//!
//! ```diff
//! -%object = alloca i64, addrspace(1)
//! +%memory = alloca i64
//! +%object = addrspacecast ptr %memory to ptr addrspace(1)
//! ```

use crate::llvm::{Builder, Module, Value, op};

pub fn run(module: &Module, function: Value) {
    for object in function.instructions().into_iter().filter(|at| at.is(op::Alloca) && at.is_reference()) {
        object
            .users()
            .filter(|user| user.calls("llvm.lifetime"))
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(Value::erase);
        let builder = Builder::before(module, object);
        let memory =
            builder.array_alloca(object.allocated_type(), object.operand(0)).aligned(object.alignment());
        object.replace(builder.convert(memory, object.ty()));
    }
}

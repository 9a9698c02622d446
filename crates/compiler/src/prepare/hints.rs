//! Three small passes that tell the optimizer what it should know about the heap.
//!
//! - Needs: the optimizer runs next.
//! - Ensures: the optimizer may remove an unused allocation, but it removes no store that a collection would
//!   read.
//!
//! ```diff
//! -declare ptr addrspace(1) @rootward_alloc(i64, i64)
//! +declare noalias nonnull ptr addrspace(1) @rootward_alloc(i64, i64) allockind("alloc,zeroed")
//! -store ptr addrspace(1) null, ptr addrspace(1) %cache
//! +store volatile ptr addrspace(1) null, ptr addrspace(1) %cache
//!  call void @may_collect()
//! +@llvm.compiler.used = appending global [1 x ptr] [ptr @root]
//! ```

use crate::ir::calls::{Allocation, Calls};
use crate::ir::place::Place;
use crate::llvm::{Module, Position, Value, op};

/// `allockind("alloc,zeroed")`.
const ZEROED_ALLOCATION: u64 = 0b1_0001;

/// Tells the optimizer that new objects are fresh, zeroed and removable. It is not told their size, or it
/// would turn some of them into untyped globals. An allocator gets no `memory` attribute, because it may
/// read every root and run the out-of-memory hook.
pub fn describe_allocators(module: &Module) {
    for function in module
        .functions()
        .into_iter()
        .filter(|function| function.users().any(|call| Allocation::of(call).is_some()))
    {
        function.add_attribute(Position::Function, module.attribute("allockind", ZEROED_ALLOCATION));
        function.add_attribute(Position::Function, module.text_attribute("alloc-family", "rootward"));
        for (name, number) in [("noalias", 0), ("nonnull", 0), ("align", 8)] {
            function.add_attribute(Position::Result, module.attribute(name, number));
        }
    }
}

/// Keeps the stores that clear a reference before a call that may collect. The optimizer assumes that no
/// call reads an object or a local array whose address has not escaped, but a collection does.
///
/// ```c
/// cache->table = 0;                 // or the old table would be live during the allocation
/// cache->table = allocate_table();
/// ```
pub fn keep_null_stores(module: &Module, calls: &Calls, function: Value) {
    for block in function.blocks() {
        let (mut newest, mut pending) = (None, Vec::<Value>::new());
        for instruction in block.instructions() {
            if calls.may_collect(instruction) {
                pending.drain(..).for_each(|store| _ = store.volatile(true));
                newest = Some(instruction);
            } else if instruction.is(op::Store)
                && instruction.operand(0).is_reference()
                && instruction.operand(0).is_zero()
            {
                let place = Place::of(module, instruction.operand(1));
                // A new object holds nothing yet, and a variable with no index will be in registers.
                let is_needless = Some(place.root) == newest || place.is_fixed() && place.offset.is_some();
                pending.extend((!is_needless).then_some(instruction));
            }
        }
    }
}

/// Lists the module's private roots in `llvm.compiler.used`. Otherwise the optimizer could split, retype or
/// drop such a variable, although a store to it keeps an object alive.
pub fn keep_global_roots(module: &Module) {
    let is_root = |variable: &Value| {
        variable.is_local() && !variable.is_read_only() && variable.value_type().holds_references()
    };
    let roots =
        module.variables().into_iter().filter(is_root).map(|root| root.constant_cast(module.pointer()));
    module.append_to_array("llvm.compiler.used", &Vec::from_iter(roots));
}

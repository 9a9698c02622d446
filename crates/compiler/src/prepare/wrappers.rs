//! Wraps the C library's functions that move references where the compiler cannot see it. All uses go to the
//! wrapper, so a call through a function pointer also runs compiled code.
//!
//! - Needs: nothing.
//! - Ensures: on the counted heap, no address of `memcpy` or its relatives is taken. On the tracing heap,
//!   only a wrapper with the attribute [`SORTS`] calls `qsort`.
//!
//! ```diff
//! -call void @qsort(ptr %array, i64 %n, i64 8, ptr %compare)
//! +call void @rootward.wrapped.qsort(ptr %array, i64 %n, i64 8, ptr %compare)
//! ```

use crate::ir::calls::SORTS;
use crate::llvm::{Builder, Kind, Linkage, Module, Position, Value, op};

/// A call through a pointer to `memcpy` would copy references without counting them.
pub fn wrap_indirect_copies(module: &Module) {
    for function in declared(module, &["memcpy", "memmove", "mempcpy", "bcopy", "memset", "bzero"]) {
        let calls =
            Vec::from_iter(function.users().filter(|user| user.is(op::Call) && user.callee() == function));
        if calls.len() < function.users().count() {
            wrap(module, function);
            calls.into_iter().for_each(|call| call.set_callee(function));
        }
    }
}

/// `qsort` keeps copies of elements while the comparison runs, and the comparison may collect. So the
/// objects that the array refers to must be pinned, wherever the array is.
pub fn wrap_sorts(module: &Module) {
    for function in declared(module, &["qsort", "qsort_r"]) {
        let types = Vec::from_iter(function.parameters().into_iter().take(3).map(Value::ty));
        if types == [module.pointer(), module.word(), module.word()] {
            let wrapper = wrap(module, function);
            module.mark(wrapper, &["noinline"]);
            wrapper.add_attribute(Position::Function, module.text_attribute(SORTS, ""));
        }
    }
}

fn declared(module: &Module, names: &[&str]) -> Vec<Value> {
    let is_plain = |function: &Value| {
        function.is_declaration()
            && function.is_used()
            && !function.value_type().is_variadic()
            && function.linkage() == Linkage::LLVMExternalLinkage
    };
    names.iter().filter_map(|name| module.function(name)).filter(is_plain).collect()
}

/// Redirects all uses of a function to a new function that calls it.
fn wrap(module: &Module, function: Value) -> Value {
    // All modules share one wrapper, so that pointers to it compare equal.
    let name = format!("rootward.wrapped.{}", function.name());
    let wrapper = module.declare(&name, function.value_type());
    wrapper.set_linkage(Linkage::LLVMLinkOnceODRLinkage);
    wrapper.set_comdat(module, &name);
    wrapper.set_convention(function.convention());
    function.replace_uses(wrapper);
    let builder = Builder::at_end(module, wrapper.add_block());
    let result = builder.call(function, &wrapper.parameters());
    result.set_convention(function.convention());
    builder.ret(Some(result).filter(|result| result.ty().kind() != Kind::Void));
    wrapper
}

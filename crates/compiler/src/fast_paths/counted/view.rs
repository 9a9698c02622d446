//! How compiled code finds the counted heap: through its module's own [`View`].
//!
//! The view starts empty, which sends every fast path to its slow one, and that has the runtime fill it. So
//! the only symbols involved are functions, which lead to the right heap in any library and in the JIT.

use std::mem::offset_of;

use rootward_map::abi::counted::View;
use rootward_map::abi::symbol;

use crate::llvm::{Builder, Call, EQ, Kind, Linkage, Module, Odds, Tail, Type, Value, in_words};

const NAME: &str = "rootward.view";

fn variable(module: &Module) -> Value {
    module.variable(NAME).unwrap_or_else(|| {
        let (zero, null) = (module.usize(0), module.pointer().zero());
        let view = module.add_variable(NAME, module.record(&[zero, zero, null, null]).ty());
        view.set_initializer(module.record(&[zero, zero, null, view]));
        view.set_linkage(Linkage::LLVMInternalLinkage);
        view
    })
}

/// Loads the field at this offset.
pub fn load(builder: &Builder, ty: Type, offset: usize) -> Value {
    builder.load(ty, builder.offset(variable(builder.module), in_words(offset)))
}

pub fn is_empty(builder: &Builder) -> Value {
    let module = builder.module;
    builder.compare(EQ, load(builder, module.word(), offset_of!(View, size)), module.usize(0))
}

/// Makes a call of the runtime a slow path, which goes through a function that fills the view if need be.
pub fn make_slow_path(module: &Module, call: Value) {
    let (callee, ty) = (call.callee(), call.call_type());
    let name = format!("{}.slow", callee.name().replacen('_', ".", 1));
    call.set_callee(module.function(&name).filter(|known| known.value_type() == ty).unwrap_or_else(|| {
        let wrapper = module.add_function(&name, ty);
        let inner = forward(module, wrapper, callee, &wrapper.parameters());
        let builder = Builder::before(module, inner);
        builder.only_if(inner, is_empty(&builder), Odds::Rare);
        builder.call_named(symbol::OPEN_VIEW, module.void(), &[variable(module)]);
        wrapper
    }));
}

/// Gives a new function a body that only makes a tail call, and returns that call.
pub fn forward(module: &Module, function: Value, callee: Value, arguments: &[Value]) -> Value {
    let (builder, result) = (Builder::at_end(module, function.add_block()), function.value_type().result());
    let ty = result.function(&Vec::from_iter(arguments.iter().map(|argument| argument.ty())));
    let call = builder.emit(&Call::new(ty, callee, arguments));
    call.set_tail(Tail::May);
    builder.ret(Some(call).filter(|_| result.kind() != Kind::Void));
    call
}

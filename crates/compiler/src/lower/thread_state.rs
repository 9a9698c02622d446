//! How compiled code reaches the runtime: its thread's [`Thread`], and the cold calls.

use rootward_map::abi::{Thread, WORD, symbol};

use crate::llvm::{Builder, Call, Convention, Type, Value};
use crate::options::Destination;
use crate::unit::Unit;

/// The address of the field at this offset.
pub fn field(unit: &Unit, builder: &Builder, offset: usize) -> Value {
    let module = &unit.module;
    if let Destination::Jit { thread_offset, .. } = unit.options.destination {
        let thread = builder.call(module.intrinsic("llvm.thread.pointer", &[module.pointer()]), &[]);
        return builder.offset(thread, (thread_offset + offset as isize) as u64);
    }
    let variable = module.variable(symbol::THREAD).unwrap_or_else(|| {
        let variable =
            module.add_variable(symbol::THREAD, module.word().array(size_of::<Thread>() as u64 / WORD));
        variable.set_thread_local(unit.options.destination == Destination::Executable);
        variable
    });
    let thread = builder.call(module.intrinsic("llvm.threadlocal.address", &[module.pointer()]), &[variable]);
    builder.offset(thread, offset as u64)
}

pub fn load(unit: &Unit, builder: &Builder, ty: Type, offset: usize) -> Value {
    builder.load(ty, field(unit, builder, offset))
}

/// Calls one of the runtime's functions that keep the caller's registers.
pub fn call_cold(unit: &Unit, builder: &Builder, name: &str, result: Type, arguments: &[Value]) -> Value {
    let module = &unit.module;
    let ty = result.function(&Vec::from_iter(arguments.iter().map(|argument| argument.ty())));
    let function = module.declare(name, ty);
    if !function.is_used() {
        function.set_convention(Convention::PRESERVE_MOST);
        match unit.options.destination {
            Destination::Executable => function.bind_directly(),
            _ => module.mark(function, &["nonlazybind"]),
        }
    }
    let call = builder.emit(&Call::new(ty, function, arguments));
    call.set_convention(Convention::PRESERVE_MOST);
    call
}

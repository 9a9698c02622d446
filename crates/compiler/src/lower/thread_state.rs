//! How compiled code reaches the runtime: its thread's [`Thread`], and the cold calls.

use rootward_map::abi::{Thread, WORD, symbol};

use crate::llvm::{Builder, Call, Convention, Type, Value};
use crate::options::Destination;
use crate::target::Target;
use crate::unit::Unit;

/// The running thread's state, good until the next safepoint.
pub struct State<'a> {
    unit: &'a Unit,
    builder: &'a Builder<'a>,
    /// `None` if LLVM finds the address at each use, which lets it fold that into the access.
    address: Option<Value>,
}

impl<'a> State<'a> {
    pub fn new(unit: &'a Unit, builder: &'a Builder<'a>) -> Self {
        // A fiber may wake on another thread. On AArch64, LLVM would keep the old one's address in a register.
        let may_change = unit.options.threads && unit.target == Target::AArch64;
        Self { unit, builder, address: may_change.then(|| find_afresh(unit, builder)) }
    }

    /// The address of the field at this offset.
    pub fn field(&self, offset: usize) -> Value {
        self.builder.offset(self.address.unwrap_or_else(|| find(self.unit, self.builder)), offset as u64)
    }

    pub fn load(&self, ty: Type, offset: usize) -> Value {
        self.builder.load(ty, self.field(offset))
    }
}

fn find(unit: &Unit, builder: &Builder) -> Value {
    let module = &unit.module;
    if let Destination::Jit { thread_offset, .. } = unit.options.destination {
        let thread = builder.call(module.intrinsic("llvm.thread.pointer", &[module.pointer()]), &[]);
        return builder.offset(thread, thread_offset as u64);
    }
    let variable = module.variable(symbol::THREAD).unwrap_or_else(|| {
        let variable =
            module.add_variable(symbol::THREAD, module.word().array(size_of::<Thread>() as u64 / WORD));
        variable.set_thread_local(unit.options.destination == Destination::Executable);
        variable
    });
    builder.call(module.intrinsic("llvm.threadlocal.address", &[module.pointer()]), &[variable])
}

fn find_afresh(unit: &Unit, builder: &Builder) -> Value {
    let (module, name) = (&unit.module, symbol::THREAD);
    let offset = match unit.options.destination {
        Destination::Jit { thread_offset, .. } => module.i64(thread_offset as u64),
        _ => {
            let text = format!("adrp $0, :gottprel:{name}\nldr $0, [$0, :gottprel_lo12:{name}]");
            builder.assembly(module.word(), &text, "=r", &[])
        }
    };
    builder.advance(builder.assembly(module.pointer(), "mrs $0, tpidr_el0", "=r", &[]), offset)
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

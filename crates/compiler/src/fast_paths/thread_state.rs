//! How compiled code reaches its thread's [`Thread`], and calls the runtime on a slow path.

use rootward_map::abi::{THREAD_BYTES, Thread, symbol};

use crate::llvm::{Builder, Call, Convention, Linkage, Type, Value, in_words};
use crate::options::Destination;
use crate::target::{self, Target};
use crate::unit::Unit;

/// Access to the running thread's state, valid until the next safepoint.
pub struct State<'a> {
    unit: &'a Unit,
    builder: &'a Builder<'a>,
    /// `None` if LLVM finds the address at each use, which lets it fold that into the access.
    address: Option<Value>,
}

impl<'a> State<'a> {
    pub fn new(unit: &'a Unit, builder: &'a Builder<'a>) -> Self {
        // A fiber may wake on another thread, so an address that was found before a call may be wrong after
        // it.
        let afresh = unit.target.thread_state_afresh().filter(|_| unit.options.threads && !is_imported(unit));
        let address =
            afresh.map(|afresh| afresh(builder, known_offset(unit).map(|it| unit.module.usize(it))));
        Self { unit, builder, address }
    }

    /// The address of the field at this offset.
    pub fn field(&self, offset: usize) -> Value {
        self.builder.offset(self.address.unwrap_or_else(|| find(self.unit, self.builder)), in_words(offset))
    }

    pub fn load(&self, ty: Type, offset: usize) -> Value {
        self.builder.load(ty, self.field(offset))
    }
}

/// The state's offset from the thread pointer, which only the JIT knows.
fn known_offset(unit: &Unit) -> Option<u64> {
    let Destination::Jit { thread_offset, .. } = unit.options.destination else { return None };
    Some(thread_offset as u64)
}

/// Whether the state may lie in another image, which has no way to export a thread-local variable.
fn is_imported(unit: &Unit) -> bool {
    unit.target == Target::Windows && unit.options.destination != Destination::Executable
}

fn find(unit: &Unit, builder: &Builder) -> Value {
    if is_imported(unit) {
        return target::windows_imported_thread_state(builder);
    }
    let module = &unit.module;
    if let Some(offset) = known_offset(unit) {
        let thread = builder.call(module.intrinsic("llvm.thread.pointer", &[module.pointer()]), &[]);
        return builder.offset(thread, offset);
    }
    builder.call(module.intrinsic("llvm.threadlocal.address", &[module.pointer()]), &[variable(unit)])
}

fn variable(unit: &Unit) -> Value {
    let module = &unit.module;
    module.variable(symbol::THREAD).unwrap_or_else(|| {
        let bytes = if unit.target.is_portable() { THREAD_BYTES } else { size_of::<Thread>() };
        let variable =
            module.add_variable(symbol::THREAD, module.word().array((bytes / size_of::<usize>()) as u64));
        variable.set_thread_local(unit.options.destination == Destination::Executable);
        variable
    })
}

/// The address by which the runtime tells the running thread from the others.
pub fn identity(unit: &Unit, builder: &Builder) -> Value {
    if unit.target.is_portable() {
        return find(unit, builder);
    }
    builder.call(unit.module.intrinsic("llvm.thread.pointer", &[unit.module.pointer()]), &[])
}

/// Defines the state and the function through which a portable runtime finds it. The linker keeps one copy.
pub fn define(unit: &Unit) {
    let module = &unit.module;
    let state = variable(unit);
    state.set_initializer(state.value_type().zero());
    let finder = module.add_function(symbol::THREAD_STATE, module.pointer().function(&[]));
    let builder = Builder::at_end(module, finder.add_block());
    builder.ret(Some(find(unit, &builder)));
    for (global, name) in [(state, symbol::THREAD), (finder, symbol::THREAD_STATE)] {
        global.set_linkage(Linkage::LLVMWeakODRLinkage);
        global.set_comdat(module, name);
    }
}

/// Calls a function of the runtime in the `preserve_most` convention, so that the fast path keeps its
/// registers. A portable runtime has only C's convention.
pub fn call_cold(unit: &Unit, builder: &Builder, name: &str, result: Type, arguments: &[Value]) -> Value {
    let module = &unit.module;
    if unit.target.is_portable() {
        return builder.call_named(name, result, arguments);
    }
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

//! Adapts a module for the JIT, as the last step before code generation.
//!
//! ORC only links. So thread-local variables become calls of an emulation, `atexit` records which
//! module a handler belongs to, and no declaration assumes that its definition is nearby.

use rootward_map::abi::symbol;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::diagnostic::{Diagnostic, Fallible, refuse};
use crate::llvm::{Builder, Linkage, Module, Position, Value, op};
use crate::target::{self, Target};
use crate::unit::Unit;

pub use crate::llvm::{Group, Loader};

/// The local symbol by which the JIT finds the descriptor that a module will register.
pub const DESCRIPTOR: &str = "rootward.jit.module";

/// A loader for the host's processor.
pub fn loader() -> Result<Loader, String> {
    target::initialize_back_ends();
    Loader::new()
}

pub(crate) fn adapt(unit: &Unit) -> Fallible {
    let module = &unit.module;
    if unit.target != Target::HOST {
        let cause = format!("the JIT cannot run code for {}", unit.target.triple());
        return Err(Diagnostic::new("target", cause, "use `build`, and an emulator such as qemu").into());
    }
    emulate_thread_locals(module)?;
    define_atexit(module);
    reach_far(module);

    // With --gc=external these references are weak. They would be null in a host that has the `roots`
    // library but does not export it, and global roots would be lost. A strong reference is an error there.
    let hooks = [symbol::REGISTER, symbol::UNREGISTER].into_iter().filter_map(|name| module.function(name));
    hooks.for_each(|hook| hook.set_linkage(Linkage::LLVMExternalLinkage));
    let registration =
        module.function(symbol::REGISTER).and_then(|register| register.users().find(|user| user.is_call()));
    let descriptor = registration.expect("every module registers itself").operand(0);
    descriptor.set_name(DESCRIPTOR);
    descriptor.set_linkage(Linkage::LLVMInternalLinkage);
    Ok(())
}

/// Gives the module an `atexit` that passes its `__dso_handle`, so that unloading runs its handlers.
fn define_atexit(module: &Module) {
    if let Some(declared) = module.function("atexit").filter(|atexit| atexit.is_declaration()) {
        let handle = module
            .variable("__dso_handle")
            .unwrap_or_else(|| module.add_variable("__dso_handle", module.word()));
        let atexit = module.add_function("own_atexit", module.int(32).function(&[module.pointer()]));
        let builder = Builder::at_end(module, atexit.add_block());
        let arguments = [atexit.parameters()[0], module.pointer().zero(), handle];
        builder.ret(Some(builder.call_named("__cxa_atexit", module.int(32), &arguments)));
        supersede(declared, atexit);
    }
}

/// A symbol of the host or of another module may lie further off than `dso_local` code can address.
/// The C API cannot clear `dso_local`, so each such declaration is replaced with a new one.
fn reach_far(module: &Module) {
    for old in module.variables().into_iter().chain(module.functions()).filter(|it| it.is_declaration()) {
        let text = old.to_string();
        if ![" dso_local ", " hidden ", " protected "].iter().any(|mark| text.contains(mark)) {
            continue;
        }
        let name = old.name().into_owned();
        old.set_name("");
        let new = if old.is_function() {
            let new = module.declare(&name, old.value_type());
            new.set_convention(old.convention());
            let parameters = (0..old.parameters().len()).map(Position::Parameter);
            for position in [Position::Function, Position::Result].into_iter().chain(parameters) {
                old.attributes(position)
                    .into_iter()
                    .for_each(|attribute| new.add_attribute(position, attribute));
            }
            new
        } else {
            module.add_variable(&name, old.value_type())
        };
        new.set_linkage(old.linkage());
        supersede(old, new);
    }
}

fn supersede(old: Value, new: Value) {
    old.replace_uses(new.constant_cast(old.ty()));
    old.erase_global();
}

/// Turns each thread-local variable into a control block for `__emutls_get_address`, which the JIT defines.
fn emulate_thread_locals(module: &Module) -> Fallible {
    for variable in module.variables().into_iter().filter(|variable| variable.is_thread_local()) {
        let control = control_block(module, variable);
        let (expressions, mut users) = dependents(variable);
        let mut made = FxHashMap::default();
        while let Some(user) = users.pop() {
            if user.calls("llvm.threadlocal.address") {
                let address = address(&Builder::before(module, user), control, user);
                user.replace(address);
                continue;
            }
            for (index, operand) in user.operands().enumerate().filter(|(_, it)| expressions.contains(it)) {
                let point = user.point_of_operand(index);
                let builder = Builder::before(module, point);
                // A phi must have one value for all edges from a block.
                let value = match made.get(&(user, point, operand)) {
                    Some(&value) => value,
                    None if operand == variable => address(&builder, control, variable),
                    None => unfold(&builder, operand, user, &mut users)?,
                };
                made.insert((user, point, operand), value);
                user.set_operand(index, value);
            }
        }
        supersede(variable, control);
    }
    Ok(())
}

fn control_block(module: &Module, variable: Value) -> Value {
    let ty = module.structure(&[module.word(), module.word(), module.pointer(), module.pointer()]);
    let control = module.add_variable(&format!("__emutls_v.{}", variable.name()), ty);
    if let Some(value) = variable.initializer() {
        let (null, size) = (module.pointer().zero(), module.size_of(value.ty()).unwrap_or(0));
        let template = if value.is_zero() { null } else { module.add_constant("template", value) };
        let alignment = module.usize(u64::from(variable.alignment()).max(MAX_NATURAL_ALIGNMENT));
        control.set_initializer(module.record(&[module.usize(size), alignment, null, template]));
    }
    let is_common = variable.linkage() == Linkage::LLVMCommonLinkage;
    control.set_linkage(if is_common { Linkage::LLVMWeakAnyLinkage } else { variable.linkage() });
    control
}

/// The alignment of the widest vector, which is enough for a variable that states none.
const MAX_NATURAL_ALIGNMENT: u64 = 64;

fn address(builder: &Builder, control: Value, like: Value) -> Value {
    builder.convert(builder.call_named("__emutls_get_address", control.ty(), &[control]), like.ty())
}

/// Gives the set of a variable and the constants made from it, and the instructions that use any of those.
fn dependents(variable: Value) -> (FxHashSet<Value>, Vec<Value>) {
    let (mut seen, mut pending, mut instructions) =
        (FxHashSet::from_iter([variable]), vec![variable], Vec::new());
    while let Some(constant) = pending.pop() {
        for user in constant.users().filter(|&user| !user.is_variable() && seen.insert(user)) {
            if user.is_instruction() { instructions.push(user) } else { pending.push(user) }
        }
    }
    seen.retain(|value| !value.is_instruction());
    (seen, instructions)
}

/// Turns a constant expression into instructions. Its operands pass through `freeze`, so that the builder
/// does not fold it back. Each `freeze` is added to `pending`, as its operand may need unfolding too.
fn unfold(builder: &Builder, constant: Value, user: Value, pending: &mut Vec<Value>) -> Fallible<Value> {
    let mut open = |index| {
        pending.push(builder.freeze(constant.operand(index)));
        pending[pending.len() - 1]
    };
    Ok(match constant.opcode() {
        Some(op::Gep) => {
            builder.index(constant.indexed_type(), open(0), &Vec::from_iter(constant.operands().skip(1)))
        }
        Some(opcode @ (op::Add | op::Sub | op::Xor)) => builder.binary(opcode, open(0), open(1)),
        Some(op::PtrToInt | op::IntToPtr | op::AddrSpaceCast) => builder.convert(open(0), constant.ty()),
        _ => {
            let cause = "the JIT cannot follow a thread-local variable's address through this constant";
            return refuse(user, cause, "take the address with llvm.threadlocal.address");
        }
    })
}

//! WebAssembly, whose words have 32 bits.

use llvm_sys::target;
use rootward_map::abi::symbol;

use super::Processor;
use crate::diagnostic::{Diagnostic, Fallible};
use crate::llvm::{Builder, Call, Kind, Module, ULT, Value};

pub(super) static PROCESSOR: Processor = Processor {
    names: &["wasm32"],
    back_end: &[
        target::LLVMInitializeWebAssemblyTargetInfo,
        target::LLVMInitializeWebAssemblyTarget,
        target::LLVMInitializeWebAssemblyTargetMC,
        target::LLVMInitializeWebAssemblyAsmPrinter,
        target::LLVMInitializeWebAssemblyAsmParser,
    ],
    baseline_features: "+tail-call",
    avoid_back_end_faults,
    ..Processor::PORTABLE
};

/// Makes a module fit the target, before any other pass.
///
/// - Needs: valid IR.
/// - Ensures: no function unwinds, since nothing can throw. The allocators take their sizes as words, also if the
///   module declares them with the `i64` of other targets.
pub fn admit(module: &Module) {
    module.functions().into_iter().for_each(|function| module.mark(function, &["nounwind"]));
    let allocators =
        [symbol::ALLOC, symbol::ALLOC_REFS, symbol::ALLOC_BYTES].map(|name| module.function(name));
    for old in allocators.into_iter().flatten().filter(|old| old.is_declaration()) {
        let mut parameters = old.value_type().parameters();
        let is_called =
            |user: Value| user.called_function() == Some(old) && user.call_type() == old.value_type();
        if parameters.first().is_none_or(|size| size.kind() != Kind::Integer(64))
            || !old.users().all(is_called)
        {
            continue;
        }
        let name = old.name().into_owned();
        old.set_name("");
        parameters[0] = module.word();
        let ty = old.value_type().result().function(&parameters);
        let callee = module.declare(&name, ty);
        module.mark(callee, &["nounwind"]);
        for call in Vec::from_iter(old.users()) {
            let (builder, size, most) =
                (Builder::before(module, call), call.operand(0), module.i64(u32::MAX.into()));
            let mut narrow = Call { ty, callee, ..Call::of(call) };
            // A size that does not fit must stay too large.
            narrow.arguments[0] = builder.bits(builder.select(builder.compare(ULT, size, most), size, most));
            narrow.replace(module, call);
        }
        old.erase_global();
    }
}

fn avoid_back_end_faults(_: &Module, function: Value) -> Fallible {
    // A call must have its callee's exact type, so the C library calls `main` by a name that says which that is.
    if function.name() == "main" && !function.is_local() {
        let name = if function.parameters().is_empty() { "__main_void" } else { "__main_argc_argv" };
        if !function.users().any(Value::is_alias) {
            function.set_name(name);
        }
    }
    Ok(())
}

/// The same module with plain pointers for references. To the back end, address space 1 holds a module's
/// variables, and a load through it is fatal.
///
/// The C API cannot change a value's type, so this edits the text.
pub fn without_references(module: &Module) -> Fallible<Module> {
    let mut text = String::new();
    // Names and strings may hold anything, and a quotation mark within one is escaped by its number.
    for line in module.to_text().lines().filter(|line| !line.starts_with(';')) {
        for (index, part) in line.split('"').enumerate() {
            text += if index > 0 { "\"" } else { "" };
            match index % 2 {
                0 => text += &part.replace(" addrspace(1)", "").replace("addrspacecast ", "bitcast "),
                _ => text += part,
            }
        }
        text.push('\n');
    }
    Ok(Module::parse(text.as_bytes(), "").map_err(Diagnostic::from_llvm)?)
}

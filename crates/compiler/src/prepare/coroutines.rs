//! Splits coroutines before the optimizer can, and registers their frames as roots.
//!
//! - Needs: every address that lives over a suspension has reference type (`derived_pointers`).
//! - Ensures: no coroutine is left to split. A frame is cleared and registered when it begins, and
//!   unregistered when it ends. It holds only base pointers: a derived pointer is kept as its base and an
//!   offset.
//!
//! ```diff
//! -%handle = call ptr @llvm.coro.begin(token %id, ptr %memory)
//! +call void @llvm.memset(ptr %memory, i8 0, i64 32, i1 false)
//! +call void @rootward_abi_add_region(ptr %region)       ; describes %f.Frame at %memory
//!  ...
//! +call void @rootward_abi_remove_region(ptr %memory)
//!  call void @free(ptr %memory)
//! ```

mod lifetime;

use rootward_analysis::{Carry, Op, Safepoint};
use rootward_map::abi::{WORD, symbol};

use self::lifetime::{BEGIN, END};
use crate::diagnostic::{Diagnostic, Fallible, refuse};
use crate::ir::calls;
use crate::ir::graph::Graph;
use crate::llvm::{Builder, Machine, Module, Value, op};
use crate::transform::rooted::Rooted;
use crate::transform::{edges, regions};

/// In a plain module any word of such a frame counts, and a derived pointer may stay what it is.
pub fn split(module: &Module, machine: &Machine, is_plain: bool) -> Fallible {
    if !module.functions().iter().any(|function| function.name().starts_with("llvm.coro.")) {
        return Ok(());
    }
    let is_managed = |function: &Value| {
        function.has_attribute("presplitcoroutine") && calls::handles_references(*function)
    };
    let coroutines: Vec<Value> = module.definitions().into_iter().filter(is_managed).collect();
    let frame_names: Vec<String> =
        coroutines.iter().map(|function| format!("{}.Frame", function.name())).collect();
    for ((number, &function), frame_name) in (0..).zip(&coroutines).zip(&frame_names) {
        if module.named_type(frame_name).is_some() {
            return refuse(
                function,
                format!("the type %{frame_name} has the name of this coroutine's frame"),
                "rename the type",
            );
        }
        if !is_plain {
            carry_only_bases(module, function);
        }
        lifetime::delimit(module, function, number)?;
    }
    machine.optimize(module, "coro-early,cgscc(coro-split),coro-cleanup").map_err(Diagnostic::from_llvm)?;
    for placeholder in [BEGIN, END].into_iter().filter_map(|name| module.function(name)) {
        for call in placeholder.users().collect::<Vec<_>>() {
            let name = &frame_names[call.operand(1).integer().unwrap_or(0) as usize];
            let (builder, frame) = (Builder::before(module, call), call.operand(0));
            // If a coroutine never suspends, LLVM makes its frame an alloca, which is a root anyway.
            let is_variable = |ty| frame.is(op::Alloca) && frame.allocated_type() == ty;
            let scanned = |ty| match module.size_of(ty).filter(|_| is_plain) {
                Some(bytes) => module.reference().array(bytes / WORD),
                None => ty,
            };
            let ty = module.named_type(name).filter(|&ty| !is_variable(ty)).map(scanned);
            match ty.filter(|ty| ty.holds_references()) {
                Some(ty) if placeholder.name() == BEGIN => {
                    regions::call_with(
                        &builder,
                        symbol::ADD_REGION,
                        &regions::fields(module, frame, module.usize(1), ty, call)?,
                    );
                }
                Some(_) => module
                    .mark(builder.call_named(symbol::REMOVE_REGION, module.void(), &[frame]), &["nounwind"]),
                None => {}
            }
            call.erase();
        }
        placeholder.erase_global();
    }
    module.definitions().into_iter().try_for_each(|function| edges::remove_unreachable(module, function))
}

fn carry_only_bases(module: &Module, function: Value) {
    edges::isolate_reference_edges(module, function);
    let graph = Graph::new(function, &Default::default(), |call| {
        call.calls("llvm.coro.suspend").then_some(Safepoint::Hot)
    });
    let mut rooted = Rooted::new(module, graph, Carry::Bases);
    let base = |rooted: &Rooted, node| rooted.roots.root_of(node).map(|base| rooted.values[base]);
    for node in rooted.roots.function.nodes() {
        if let Some(base) = base(&rooted, node).filter(|_| rooted.needs_distance(node)) {
            rooted.measure(&Builder::after(module, rooted.values[node]), node, base);
        }
    }
    for (user, index, value) in rooted.roots.function.uses().collect::<Vec<_>>() {
        if let Some(base) = base(&rooted, value).filter(|_| rooted.roots.is_stale(user, index)) {
            let at = match rooted.roots.function[user].op {
                Op::Phi => rooted.blocks[rooted.roots.function.block_of_use(user, index)].terminator(),
                _ => rooted.values[user],
            };
            rooted.set_operand(user, index, rooted.rematerialize(&Builder::before(module, at), value, base));
        }
    }
    rooted.finish(&mut |rooted, root, _| rooted.values[root]);
}

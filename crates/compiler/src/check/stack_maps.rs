//! Roots that `compile` keeps, but that standard stack maps have no place for.

use super::findings::{Findings, Loss, Rule, name_or};
use super::function_info::FunctionInfo;
use crate::ir::{calls, statepoint};
use crate::llvm::{Module, Position, Value, op};

const NO_STRATEGY: Rule = Rule {
    code: "no-strategy",
    remedy: "mark the function `gc \"statepoint-example\"`, or use `rootward compile`, which needs no attribute",
};
const OTHER_STRATEGY: Rule =
    Rule { code: "no-strategy", remedy: "mark the function `gc \"statepoint-example\"` instead" };
const STACK_ROOT: Rule = Rule {
    code: "stack-root",
    remedy: "promote it with `opt -passes=sroa` first, or use `rootward compile`, which makes it a root",
};
const GLOBAL_ROOT: Rule = Rule {
    code: "global-root",
    remedy: "register it with your runtime, or use `rootward compile`, which lists it as a root",
};
const COROUTINE: Rule = Rule {
    code: "coroutine",
    remedy: "have your runtime scan coroutine frames, or use `rootward compile` before they are split",
};
const SETJMP: Rule = Rule {
    code: "setjmp",
    remedy: "unwind with `invoke`, or use `rootward compile`, which keeps references over `longjmp`",
};
const NO_UNWIND_TABLE: Rule = Rule {
    code: "no-unwind-table",
    remedy: "mark the function `uwtable`, or use `rootward compile`, which does so",
};

pub fn check(module: &Module, infos: &[FunctionInfo], findings: &mut Findings) {
    let is_root = |variable: &Value| {
        !variable.is_declaration() && !variable.is_read_only() && variable.value_type().holds_references()
    };
    if infos.iter().any(|info| info.function.has_statepoint_strategy()) {
        for variable in module.variables().into_iter().filter(is_root) {
            findings.add(&GLOBAL_ROOT, Loss::InStackMaps, variable, || {
                format!(
                    "{} holds a reference, and `rewrite` lists no globals",
                    name_or(variable, "a variable")
                )
            });
        }
    }
    for info in infos.iter().filter(|info| !info.safepoints.is_empty()) {
        if info.function.has_statepoint_strategy() {
            check_memory(info, findings);
            check_frame(info, findings);
        } else if let Some(user) = first_stale_use(info).or_else(|| root_memory(info).next()) {
            let (rule, loss, function) = match info.function.has_strategy() {
                true => (&OTHER_STRATEGY, Loss::Certain, "whose GC strategy Rootward does not stand in for"),
                false => (&NO_STRATEGY, Loss::InStackMaps, "that `rewrite` leaves alone"),
            };
            findings.add(rule, loss, user, || {
                format!("a reference is held over a call that may collect, in a function {function}")
            });
        }
    }
}

fn first_stale_use(info: &FunctionInfo) -> Option<Value> {
    let is_stale = |user: Value, index| {
        let value = user.operand(index);
        !value.is_constant() && value.ty().holds_references() && info.timeline().is_stale(user, index)
    };
    info.instructions().find(|&user| (0..user.operand_count()).any(|index| is_stale(user, index)))
}

/// The allocas that hold references, and that no statepoint lists.
fn root_memory(info: &FunctionInfo) -> impl Iterator<Item = Value> {
    let is_listed = |alloca: Value| {
        alloca
            .users()
            .any(|user| statepoint::is_statepoint(user) && statepoint::listed_memory(user).contains(&alloca))
    };
    info.having(&[op::Alloca]).filter(move |&alloca| {
        alloca.allocated_type().holds_references() && alloca.is_used() && !is_listed(alloca)
    })
}

fn check_memory(info: &FunctionInfo, findings: &mut Findings) {
    let function = info.function;
    for alloca in root_memory(info) {
        findings.add(&STACK_ROOT, Loss::InStackMaps, alloca, || {
            format!("{} holds a reference, and `rewrite` lists no stack memory", name_or(alloca, "an alloca"))
        });
    }
    for (index, parameter) in function.parameters().into_iter().enumerate() {
        let holds = |name: &&str| {
            function
                .attribute(Position::Parameter(index), name)
                .is_some_and(|memory| memory.ty().holds_references())
        };
        if let Some(passing) = ["sret", "byval"].into_iter().find(holds) {
            findings.add(&STACK_ROOT, Loss::InStackMaps, function, || {
                let name = name_or(parameter, "a parameter");
                format!(
                    "the `{passing}` memory of {name} holds a reference, and `rewrite` lists no stack memory"
                )
            });
        }
    }
}

fn check_frame(info: &FunctionInfo, findings: &mut Findings) {
    let function = info.function;
    let has_frame_pointer =
        function.attribute(Position::Function, "frame-pointer").is_some_and(|kept| kept.text() != "none");
    if function.has_attribute("nounwind") && !function.has_attribute("uwtable") && !has_frame_pointer {
        findings.add(&NO_UNWIND_TABLE, Loss::InStackMaps, function, || {
            "the function may collect but has neither an unwind table nor a frame pointer, so a stack walk may stop at it".to_owned()
        });
    }
    let find = |wanted: fn(Value) -> bool| {
        info.safepoints.iter().copied().find(|&call| wanted(call)).filter(|_| first_stale_use(info).is_some())
    };
    if let Some(suspend) = find(|call| call.calls("llvm.coro.suspend")) {
        findings.add(&COROUTINE, Loss::InStackMaps, suspend, || {
            "references that live over a suspension go to the coroutine's frame, which no stack map lists"
                .to_owned()
        });
    }
    if let Some(call) = find(calls::returns_twice) {
        findings.add(&SETJMP, Loss::InStackMaps, call, || {
            "`rewrite` does not relocate references on the way from a `longjmp` to this call's second return".to_owned()
        });
    }
}

//! Compiles a program on the guess that all its numbers are integers.

use crate::interpreter::{Op, REGISTERS};

const PRELUDE: &str = "
%cell = type { REF, i64, i64 }
declare REF @rootward_alloc(i64, i64)
declare void @llvm.experimental.guard(i1, ...)
";

/// The module with `@compiled`, which takes the registers and returns the result.
pub fn compile(program: &[Op]) -> String {
    let each =
        |spell: &dyn Fn(usize) -> String, between| Vec::from_iter((0..REGISTERS).map(spell)).join(between);
    let mut text = format!(
        "{PRELUDE}define REF @compiled({}) {{
           %steps = alloca i64
           store i64 0, ptr %steps
           {}
           br label %op0\n",
        each(&|r| format!("REF %first{r}"), ", "),
        each(&|r| format!("%r{r} = alloca REF\n store REF %first{r}, ptr %r{r}"), "\n"),
    );
    for (pc, &op) in program.iter().enumerate() {
        // The state is the fields of `State`, in their order.
        let state = format!("i32 {pc}, i64 %steps.#, {}", each(&|r| format!("REF %r{r}.#"), ", "));
        let block = format!(
            "op#:
               {}
               %steps.# = load i64, ptr %steps
               %counted.# = add i64 %steps.#, 1
               store i64 %counted.#, ptr %steps
               {}\n",
            each(&|r| format!("%r{r}.# = load REF, ptr %r{r}"), "\n"),
            instructions(op, &state, pc + 1),
        );
        text += &block.replace('#', &pc.to_string());
    }
    (text + "}").replace("REF", "ptr addrspace(1)")
}

/// `#` stands for the number of the operation.
fn instructions(op: Op, state: &str, next: usize) -> String {
    let integer = |name: &str, list: usize| {
        format!(
            "%{name}.cell.# = load %cell, REF %r{list}.#
             %{name}.is_real.# = extractvalue %cell %{name}.cell.#, 1
             %{name}.fits.# = icmp eq i64 %{name}.is_real.#, 0
             call void (i1, ...) @llvm.experimental.guard(i1 %{name}.fits.#) [ \"deopt\"({state}) ]
             %{name}.# = extractvalue %cell %{name}.cell.#, 2"
        )
    };
    match op {
        Op::PushSum { to, from } => format!(
            "{}
             {}
             %sum.# = add i64 %left.#, %right.#
             %new.# = call REF @rootward_alloc(i64 24, i64 1)
             %bits.# = getelementptr %cell, REF %new.#, i32 0, i32 2
             store i64 %sum.#, REF %bits.#
             store REF %r{to}.#, REF %new.#
             store REF %new.#, ptr %r{to}
             br label %op{next}",
            integer("left", to),
            integer("right", from),
        ),
        Op::Pop(list) => format!(
            "%rest.# = load REF, REF %r{list}.#
             store REF %rest.#, ptr %r{list}
             br label %op{next}"
        ),
        Op::JumpIfAny(list, target) => format!(
            "%any.# = icmp ne REF %r{list}.#, null
             br i1 %any.#, label %op{target}, label %op{next}"
        ),
        Op::Return(list) => format!("ret REF %r{list}.#"),
    }
}

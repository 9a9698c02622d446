//! What gdb shows of a program whose objects have moved.

mod support;

use support::{STRESS, Scratch};

const PROGRAM: &str = r"#include <rootward.h>
typedef ROOTWARD_GC struct { volatile long number; } box;
__attribute__((noinline)) long inner(box *argument) {
  rootward_collect();
  return argument->number;
}
__attribute__((noinline)) long outer(void) {
  box *local = (box *)rootward_alloc_bytes(8);
  local->number = 21;
  long first = inner(local);
  return first + local->number;
}
int main(void) { return outer() - 42; }
";

#[test]
fn lines_backtrace_and_moved_variables() {
    let scratch = Scratch::new();
    if scratch.tool("gdb", &["--version"]).status != 0 {
        return support::skip("gdb is not installed");
    }
    let module = scratch.write("program.c", PROGRAM).managed_c("program.c", &["-g"]);
    for level in ["-O0", "-O2"] {
        scratch.rootward(&["build", level, &module, "-o", "program"]).ok();
        let steps = [
            "break program.c:4",
            "break program.c:5",
            "run",
            "print (long)argument",
            "print argument->number",
            "continue",
            "backtrace",
            "print (long)argument",
            "print argument->number",
            "up",
            "print local->number",
        ];
        let mut gdb = scratch.command("gdb");
        gdb.args(["-nx", "-batch", "program"]).args(steps.iter().flat_map(|step| ["-ex", step]));
        let shown = support::Ended::of(gdb.envs(STRESS.iter().copied())).ok();

        let values = Vec::from_iter(
            shown.lines().filter_map(|line| Some(line.strip_prefix('$')?.split_once(" = ")?.1)),
        );
        assert!(
            matches!(values[..], [before, "21", after, "21", "21"] if before != after),
            "{level}: {shown}"
        );
        for (frame, line) in
            [("inner (", "program.c:5"), ("outer (", "program.c:10"), ("main (", "program.c:13")]
        {
            let is_it = |text: &str| text.starts_with('#') && text.contains(frame) && text.ends_with(line);
            assert!(shown.lines().any(is_it), "{level}: {shown}");
        }
    }
}

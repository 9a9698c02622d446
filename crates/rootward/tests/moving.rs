//! What the other suites rest on: under stress objects do move, and a lost root does show.

mod support;

use support::{STRESS, Scratch};

/// Exits with 1 if the object moved and kept its contents, and with 0 if it stayed.
const MOVES: &str = r#"
declare ptr addrspace(1) @rootward_alloc_bytes(i64)
@before = global i64 0
define i32 @main() {
  %object = call ptr addrspace(1) @rootward_alloc_bytes(i64 8)
  store volatile i32 1, ptr addrspace(1) %object
  %old = ptrtoint ptr addrspace(1) %object to i64
  %old.hash = mul i64 %old, 31
  store volatile i64 %old.hash, ptr @before
  call void @allocate()
  %new = ptrtoint ptr addrspace(1) %object to i64
  %new.hash = mul i64 %new, 31
  %first = load volatile i64, ptr @before
  %moved = icmp ne i64 %first, %new.hash
  %contents = load volatile i32, ptr addrspace(1) %object
  %status = select i1 %moved, i32 %contents, i32 0
  ret i32 %status
}
declare void @allocate() ATTRIBUTES
"#;
const ALLOCATE: &str = r"
declare ptr addrspace(1) @rootward_alloc_bytes(i64)
define void @allocate() {
  %other = call ptr addrspace(1) @rootward_alloc_bytes(i64 8)
  store volatile i64 0, ptr addrspace(1) %other
  ret void
}
";

fn build(attributes: &str, level: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("main.ll", MOVES.replace("ATTRIBUTES", attributes)).write("allocate.ll", ALLOCATE);
    scratch.rootward(&["build", level, "main.ll", "allocate.ll", "-o", "program"]).ok();
    scratch
}

#[test]
fn stress_moves_objects() {
    for level in ["-O0", "-O2"] {
        let scratch = build("", level);
        scratch.run("program", &[], &[]).exits(0);
        scratch.run("program", &[], STRESS).exits(1);
    }
}

#[test]
fn a_call_that_breaks_its_promise_not_to_collect_stops_the_program() {
    for level in ["-O0", "-O2"] {
        let ended = build("\"gc-leaf-function\"", level).run("program", &[], STRESS);
        assert!(ended.status > 1 && ended.stderr.contains("gc-leaf-function"), "{ended:?}");
    }
}

#[test]
fn a_dropped_root_reads_poison() {
    // To a native function, a reference is a plain pointer that no map lists.
    let native = r#"
        #include <rootward.h>
        int main(void) {
          volatile long *object = rootward_alloc_bytes(8);
          *object = 42;
          rootward_alloc_bytes(8);
          return *object != 42;
        }"#;
    let scratch = Scratch::new();
    let object = scratch.write("native.c", native).native_c("native.c", &[]);
    scratch.write("allocate.ll", ALLOCATE).rootward(&["build", &object, "allocate.ll", "-o", "program"]).ok();
    scratch.run("program", &[], &[]).exits(0);
    assert_ne!(scratch.run("program", &[], STRESS).status, 0);
}

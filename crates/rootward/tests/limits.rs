//! The command works under resource limits, says so when it meets one, and leaves no partial file.

mod support;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use support::{Ended, ROOTWARD, Scratch};

const PROGRAM: &str = "declare ptr addrspace(1) @rootward_alloc_bytes(i64)
    define i32 @main() {
      %box = call ptr addrspace(1) @rootward_alloc_bytes(i64 4)
      store volatile i32 42, ptr addrspace(1) %box
      %status = load volatile i32, ptr addrspace(1) %box
      ret i32 %status
    }\n";

/// Runs a line of the shell in which `rootward` is the command.
fn shell(scratch: &Scratch, line: &str) -> Ended {
    scratch.tool("bash", &["-c", &format!("rootward() {{ \"$0\" \"$@\"; }}; {line}"), ROOTWARD])
}

fn file_names(scratch: &Scratch) -> Vec<String> {
    let entries = fs::read_dir(scratch.path("")).unwrap();
    let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn commands_work_in_little_memory() {
    let scratch = Scratch::new();
    scratch.write("main.ll", PROGRAM).write("other.ll", "define void @other() { ret void }");
    scratch.write("plain.ll", "define i32 @main() { ret i32 7 }");
    for limit in ["-v 500000", "-d 100000"] {
        for command in
            ["check main.ll", "compile main.ll", "rewrite main.ll -S", "explain main.ll", "diff main.ll"]
        {
            shell(&scratch, &format!("ulimit {limit}; rootward {command}")).ok();
        }
        shell(&scratch, &format!("ulimit {limit}; rootward build -j8 main.ll other.ll")).ok();
        scratch.run("a.out", &[], &[]).exits(42);
        shell(&scratch, &format!("ulimit {limit}; rootward run --gc=external plain.ll")).exits(7);
    }
}

#[test]
fn running_out_of_memory_is_not_blamed_on_the_module() {
    let scratch = Scratch::new();
    // The first fills LLVM's buffer for the object, and the second is too large to read.
    scratch.write(
        "data.ll",
        "@large = global { i8, [400000000 x i8] } { i8 1, [400000000 x i8] zeroinitializer }",
    );
    fs::File::create(scratch.path("long.ll")).unwrap().set_len(400 << 20).unwrap();
    for input in ["data.ll", "long.ll"] {
        shell(&scratch, &format!("ulimit -d 100000; rootward compile {input}"))
            .refused(&["error[memory]", "ulimit"]);
    }
    assert_eq!(file_names(&scratch), ["data.ll", "long.ll"]);
}

#[test]
fn an_output_is_whole_or_as_it_was() {
    let scratch = Scratch::new();
    let padding = "@padding = global { i8, [30000000 x i8] } { i8 1, [30000000 x i8] zeroinitializer }";
    let text = format!("@text = constant [3000 x i8] c\"{}\"\n", "x".repeat(3000));
    scratch.write("main.ll", PROGRAM.to_owned() + &text).write("large.ll", padding);
    scratch.rootward(&["compile", "large.ll"]).ok();
    // The last limit leaves room for the linker's inputs, but not for its output.
    for (kilobytes, command) in [
        (1, "compile main.ll"),
        (1, "compile -S main.ll"),
        (1, "rewrite -S main.ll"),
        (1, "explain --html main.ll"),
        (1, "build main.ll"),
        (20_000, "build main.ll large.o -Wl,-u,padding"),
    ] {
        scratch.write("old", "as it was");
        for output in ["old", "new"] {
            let line = format!("ulimit -f {kilobytes}; rootward {command} -o {output}");
            shell(&scratch, &line).refused(&["ulimit -f"]);
        }
        assert_eq!(scratch.read("old"), b"as it was");
        assert_eq!(file_names(&scratch), ["large.ll", "large.o", "main.ll", "old"]);
    }
    shell(&scratch, "ulimit -f 1; rootward compile main.ll -o - > old").refused(&["<stdout>"]);
    assert_eq!(scratch.read("old"), b"");
}

#[test]
fn devices_descriptors_and_links_are_written_through() {
    let scratch = Scratch::new();
    scratch.write("main.ll", PROGRAM);
    for command in ["compile", "build"] {
        scratch.rootward(&[command, "main.ll", "-o", "expected"]).ok();
        scratch.rootward(&[command, "main.ll", "-o", "/dev/null"]).ok();
        scratch.rootward(&[command, "main.ll", "-o", "/dev/full"]).refused(&["/dev/full", "No space"]);
        for redirection in ["| cat > copy", "> copy"] {
            shell(&scratch, &format!("rootward {command} main.ll -o /dev/stdout {redirection}")).ok();
            assert!(scratch.read("copy") == scratch.read("expected"), "{command} {redirection}");
        }
    }
    symlink("private", scratch.path("link")).unwrap();
    fs::set_permissions(scratch.write("private", "").path("private"), fs::Permissions::from_mode(0o600))
        .unwrap();
    scratch.rootward(&["compile", "main.ll", "-o", "link"]).ok();
    assert!(scratch.path("link").is_symlink() && scratch.read("private").starts_with(b"\x7fELF"));
    assert_eq!(scratch.path("private").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_program_in_the_jit_meets_limits_as_an_executable_does() {
    let scratch = Scratch::new();
    let source = r#"#include <cstdio>
        #include <new>
        int main() {
          try { void *volatile memory = operator new(1ul << 60); } catch (std::bad_alloc &) { fputs("caught", stderr); }
          for (int count = 0; count < 9000; count++) putchar('x');
        }"#;
    let module = scratch.write("greedy.cpp", source).managed_c("greedy.cpp", &[]);
    let ended = shell(&scratch, &format!("ulimit -f 1 -c 0; rootward run {module} > output"));
    assert!(ended.exits(128 + libc::SIGXFSZ).stderr.starts_with("caught"));
}

#[test]
fn a_program_that_the_system_refuses_memory_ends_with_one_line() {
    let scratch = Scratch::new();
    // Handles fill the runtime's own tables, and a list fills the heap.
    let source = "#include <rootward.h>
        typedef void ROOTWARD_GC *ROOTWARD_GC *Link;
        int main(int count, char **words) {
          for (Link list = rootward_alloc_refs(1);;) {
            if (count > 1) { rootward_handle_new(list); continue; }
            Link next = rootward_alloc_refs(1000);
            *next = list, list = next;
            rootward_keep_alive(list);
          }
        }";
    let module = scratch.write("greedy.c", source).managed_c("greedy.c", &[]);
    let ends = |line: String, phrase| {
        let message = shell(&scratch, &line).refused(&["rootward: out of memory", phrase]);
        assert_eq!(message.lines().count(), 1, "{message}");
    };
    for heap in ["--gc=tracing", "--gc=rc"] {
        scratch.rootward(&["build", heap, &module]).ok();
        ["-v", "-d"]
            .iter()
            .for_each(|limit| ends(format!("ulimit {limit} 60000; ./a.out handles"), "ulimit"));
        ends(format!("ulimit -d 100000; rootward run {heap} {module} -- handles"), "ulimit");
    }
    ends("ulimit -d 60000; ROOTWARD_MAX_HEAP=1G ./a.out".into(), "ulimit");
    ends("ulimit -d 60000; ROOTWARD_MAX_HEAP=8M ./a.out".into(), "ROOTWARD_MAX_HEAP");
}

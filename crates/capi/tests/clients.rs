//! C programs use the shared library.

use std::path::Path;
use std::process::Command;

#[track_caller]
fn output(command: &mut Command) -> String {
    let ended = command.env("ROOTWARD_STRESS", "1").output().unwrap();
    assert!(
        ended.status.success(),
        "{command:?}: {}\n{}",
        ended.status,
        String::from_utf8_lossy(&ended.stderr)
    );
    String::from_utf8(ended.stdout).unwrap()
}

/// Compiles a program into `folder`, and gives the command that runs it there.
fn client(source: &str, folder: &Path) -> Command {
    let (here, library) = (Path::new(env!("CARGO_MANIFEST_DIR")), folder.join("librootward.so.0"));
    let built = std::env::current_exe().unwrap().with_file_name("librootward_capi.so");
    std::os::unix::fs::symlink(built, &library).unwrap();
    let llvm = output(Command::new("llvm-config-22").args(["--cflags", "--ldflags", "--libs"]));
    let mut cc = Command::new("cc");
    cc.args(["-Wall", "-Wextra", "-Werror", "-Wl,-rpath,$ORIGIN", "-I"]).arg(here.join("include"));
    output(
        cc.arg(here.join(source))
            .arg(library)
            .args(llvm.split_whitespace())
            .arg("-o")
            .arg(folder.join("client")),
    );
    let mut client = Command::new(folder.join("client"));
    client.current_dir(folder);
    client
}

#[test]
fn the_example_runs_in_the_jit_and_as_an_executable() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(
        output(client("../../examples/c-client/client.c", folder.path()).arg("box")),
        "the host got 42\n"
    );
    assert_eq!(output(&mut Command::new(folder.path().join("box"))), "it held 42\n");
}

#[test]
fn errors_are_values() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(output(&mut client("tests/errors.c", folder.path())), "");
}

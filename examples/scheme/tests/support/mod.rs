use std::io::{Seek, Write};
use std::process::Command;

pub const HEAPS: [&str; 2] = ["tracing", "rc"];

pub fn scheme(heap: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_scheme"));
    command.args(["--gc", heap]);
    command
}

/// The status, or -1 after a signal, then standard output and standard error.
pub fn run(command: &mut Command, input: &str) -> (i32, String, String) {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_bytes()).and_then(|()| file.rewind()).unwrap();
    // The runtime warns of settings that it does not know, such as those of the build.
    command.env_remove("ROOTWARD_SHARED").env_remove("ROOTWARD_CROSS_RUST");
    let ended = command.stdin(file).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (ended.status.code().unwrap_or(-1), text(ended.stdout), text(ended.stderr))
}

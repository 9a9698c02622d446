//! The example gives the right sums while its boxes move.

use std::process::Command;

#[test]
fn runs_in_the_jit_and_as_an_executable() {
    let folder = tempfile::tempdir().unwrap();
    let (executable, stress) = (folder.path().join("sum"), [("ROOTWARD_STRESS", "1")]);
    let ended =
        Command::new(env!("CARGO_BIN_EXE_inkwell-client")).arg(&executable).envs(stress).output().unwrap();
    assert!(ended.status.success(), "{ended:?}");
    assert_eq!(ended.stdout, b"sum(100) = 5050\n");
    assert_eq!(Command::new(executable).envs(stress).status().unwrap().code(), Some(55));
}

//! The runtime where the C library, the loader or the kernel makes trouble. The programs are in
//! `platform/`, and check themselves.

mod support;

use support::{AARCH64, Scratch, checkout, for_each, has_aarch64};

const STRESS: &[(&str, &str)] = &[("ROOTWARD_STRESS", "1"), ("ROOTWARD_VERIFY", "1")];
const THREAD_SCENES: [&str; 3] = ["jumps", "loader_lock", "late_destructors"];

fn build(source: &str, c_flags: &[&str], options: &[&str]) -> Scratch {
    let (folder, path) = (Scratch::new(), |name| checkout(&format!("crates/rootward/tests/platform/{name}")));
    let inputs = [folder.managed_c(path(source), c_flags), folder.native_c(path("library.c"), c_flags)];
    folder.rootward(&[&["build", &inputs[0], &inputs[1], "-o", "program"], options].concat()).ok();
    folder
}

#[track_caller]
fn passes(folder: &Scratch, scene: &str) {
    for settings in [&[], STRESS] {
        assert_eq!(folder.run("program", &[scene], settings).ok(), "ok\n");
    }
}

#[test]
fn threads_survive_jumps_the_loaders_lock_and_late_destructors() {
    let builds: [(&[&str], _); 3] = [(&[], "-O0"), (&["-D_FORTIFY_SOURCE=2"], "-O2"), (&[], "--static")];
    for_each(&builds, |(c_flags, option)| {
        let folder = build("threads.c", c_flags, &["--threads", option]);
        THREAD_SCENES.iter().for_each(|scene| passes(&folder, scene));
    });
}

#[test]
fn the_runtime_may_call_functions_that_the_program_defines() {
    passes(&build("threads.c", &["-DINTERPOSE"], &["--threads"]), "own_functions");
}

#[test]
fn both_heaps_cope_with_small_stacks_locked_pages_and_limits() {
    for heap in ["--gc=tracing", "--gc=rc"] {
        // Lazy binding takes kilobytes of stack of its own.
        let folder = build("memory.c", &[], &[heap, "-Wl,-z,now"]);
        ["small_stack", "locked_pages"].iter().for_each(|scene| passes(&folder, scene));
        for limit in ["--data=100000000", "--as=150000000"] {
            assert_eq!(folder.tool("prlimit", &[limit, "./program", "long_list"]).ok(), "ok\n");
        }
    }
}

#[test]
fn a_library_that_takes_the_place_of_another_is_decoded_afresh() {
    let folder = build("memory.c", &[], &[]);
    folder
        .write("call.c", "void call(void (*f)(void)) { char frame[N]; f(); __asm__(\"\" :: \"r\"(frame)); }");
    for (size, name) in [("-DN=1024", "small.so"), ("-DN=2048", "large.so")] {
        folder
            .tool("cc", &["-O2", "-fomit-frame-pointer", "-shared", "-fPIC", size, "call.c", "-o", name])
            .ok();
    }
    passes(&folder, "replaced_library");
}

#[test]
fn aarch64_does_the_same() {
    if has_aarch64() {
        for (source, scenes) in [("threads.c", &THREAD_SCENES[..]), ("memory.c", &["small_stack"])] {
            let folder = build(source, &["-target", AARCH64], &["--threads", "--target", AARCH64]);
            scenes
                .iter()
                .for_each(|scene| assert_eq!(folder.emulate("program", &[scene], STRESS).ok(), "ok\n"));
        }
    }
}

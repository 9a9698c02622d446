//! The copies of the runtime in a process use one heap, however each library was linked.

mod support;

use support::{AARCH64, MINOR_STRESS, STRESS, Scratch, checkout, for_each, has_aarch64};

/// The flags that keep the loader from sending a library's calls to another image.
const HIDING: [&str; 4] =
    ["-Wl,-Bsymbolic", "-Wl,-Bsymbolic-functions", "-Wl,--exclude-libs,ALL", "-Wl,--version-script=own.map"];

fn sources(flags: &[&str]) -> Scratch {
    let (folder, path) = (Scratch::new(), |name| checkout(&format!("crates/rootward/tests/sharing/{name}")));
    folder.managed_c(path("plugin.c"), &[&["-fPIC"], flags].concat());
    folder.managed_c(path("program.c"), flags);
    folder.tool("cc", &[&path("host.c"), "-o", "host"]).ok();
    folder.write("own.map", "{ global: swap; keep; look; collections; local: *; };");
    folder
}

fn plugin(folder: &Scratch, name: &str, options: &[&str]) {
    folder.rootward(&[&["build", "--shared", "plugin.ll", "-o", name], options].concat()).ok();
}

#[test]
fn a_library_shares_the_programs_heap_whatever_hides_its_symbols() {
    for_each(&["-O2", "--threads", "--gc=rc"], |&mode| {
        let folder = sources(&[]);
        folder.rootward(&["build", mode, "program.ll", "-o", "program"]).ok();
        folder.rootward(&["build", mode, "--fuse-ld=gold", "program.ll", "-o", "gold"]).ok();
        for (linker, flag) in ["bfd", "gold", "lld"].into_iter().flat_map(|it| HIDING.map(|flag| (it, flag)))
        {
            plugin(&folder, "plugin.so", &[mode, "--fuse-ld", linker, flag]);
            for program in ["program", "gold"] {
                assert_eq!(folder.run(program, &[], STRESS).ok(), "42\n", "{linker} {flag}");
            }
        }
        assert_eq!(folder.jit(&[mode, "program.ll"], STRESS).ok(), "42\n");
    });
}

#[test]
fn programs_and_libraries_that_are_linked_by_hand_share_too() {
    let folder = sources(&[]);
    folder.rootward(&["runtime", "sdk"]).ok();
    ["program.ll", "plugin.ll"].iter().for_each(|input| _ = folder.rootward(&["compile", input]).ok());
    let runtime = "sdk/lib/librootward_tracing.a";
    folder.tool("cc", &["program.o", runtime, "-o", "program"]).ok();
    for flag in HIDING {
        folder.tool("cc", &["-shared", "plugin.o", runtime, flag, "-o", "plugin.so"]).ok();
        assert_eq!(folder.run("program", &[], STRESS).ok(), "42\n", "{flag}");
    }
}

#[test]
fn a_hidden_library_that_does_not_fit_stops_the_program() {
    let folder = sources(&[]);
    folder.rootward(&["build", "program.ll", "-o", "program"]).ok();
    for mode in ["--threads", "--gc=rc"] {
        plugin(&folder, "plugin.so", &[mode, HIDING[3]]);
        folder.run("program", &[], &[]).refused(&["compile all of them alike"]);
    }
}

#[test]
fn a_native_program_loads_any_number_of_libraries() {
    let ways =
        [["bfd", "-O2"], ["bfd", HIDING[3]], ["gold", HIDING[2]], ["lld", HIDING[0]], ["lld", HIDING[3]]];
    for_each(&ways, |[linker, flag]| {
        let folder = sources(&[]);
        plugin(&folder, "plugin.so", &["--fuse-ld", linker, flag]);
        let names = Vec::from_iter((0..40).map(|index| format!("./{index}.so")));
        names.iter().for_each(|name| _ = folder.write(name, folder.read("plugin.so")));
        assert_eq!(
            folder.run("host", &Vec::from_iter(names.iter().map(String::as_str)), STRESS).ok(),
            "40\n"
        );
    });
}

#[test]
fn a_native_program_loads_any_number_of_counted_libraries() {
    for_each(&["-O2", HIDING[0], HIDING[3]], |flag| {
        let folder = sources(&[]);
        plugin(&folder, "plugin.so", &["--gc=rc", flag]);
        let names = Vec::from_iter((0..40).map(|index| format!("./{index}.so")));
        names.iter().for_each(|name| _ = folder.write(name, folder.read("plugin.so")));
        // Under stress, every allocation would take the slow path.
        folder.run("host", &Vec::from_iter(names.iter().map(String::as_str)), &[]).ok();
    });
}

#[test]
fn a_hidden_library_counts_and_allocates_inline_on_the_programs_heap() {
    let (folder, path) = (sources(&[]), |name| checkout(&format!("crates/rootward/tests/{name}")));
    let module = folder.managed_c(path("counting/fast_paths.c"), &["-fPIC", "-Dmain=look"]);
    folder.rootward(&["build", "--gc=rc", &path("sharing/watching_program.c"), "-o", "program"]).ok();
    for flag in HIDING {
        folder.rootward(&["build", "--gc=rc", "--shared", &module, flag, "-o", "plugin.so"]).ok();
        folder.run("program", &[], &[]).ok();
    }
}

#[test]
fn unlike_libraries_of_a_native_program_each_have_a_heap() {
    let folder = sources(&[]);
    plugin(&folder, "plain.so", &[]);
    plugin(&folder, "threads.so", &["--threads"]);
    plugin(&folder, "counted.so", &["--gc=rc"]);
    plugin(&folder, "more_threads.so", &["--threads", HIDING[3]]);
    let names = ["./threads.so", "./plain.so", "./counted.so", "./more_threads.so"];
    assert_eq!(folder.run("host", &names, STRESS).ok(), "2\n");
    // Each heap now sets watermarks on the host's frames, which the other must walk past.
    let settings = [MINOR_STRESS, &[("ROOTWARD_CHECK_WALK", "1")]].concat();
    assert_eq!(folder.run("host", &names, &settings).ok(), "2\n");
}

#[test]
fn a_librarys_destructor_may_allocate_on_a_thread_that_is_new_to_it() {
    for_each(&["-O2", "--gc=rc"], |&mode| {
        let (folder, path) =
            (sources(&[]), |name| checkout(&format!("crates/rootward/tests/sharing/{name}")));
        folder.tool("cc", &[&path("closing_host.c"), "-o", "host"]).ok();
        plugin(&folder, "0.so", &[mode, &folder.managed_c(path("destructor.c"), &["-fPIC"])]);
        folder.write("1.so", folder.read("0.so")).write("2.so", folder.read("0.so"));
        // The first tracing library supplies the thread states of all, and so stays loaded.
        for settings in [STRESS, MINOR_STRESS] {
            let printed = folder.run("host", &["./0.so", "./1.so", "./2.so"], settings).ok();
            assert_eq!(printed, "5".repeat(if mode == "-O2" { 14 } else { 20 }));
        }
    });
}

#[test]
fn counted_libraries_take_only_the_addresses_that_they_use() {
    let folder = sources(&[]);
    plugin(&folder, "plugin.so", &["--gc=rc"]);
    (0..12).for_each(|index| _ = folder.write(&format!("{index}.so"), folder.read("plugin.so")));
    folder.tool("bash", &["-c", "ulimit -v 200000; ./host ./{0..11}.so"]).ok();
}

#[test]
fn aarch64_does_the_same() {
    if has_aarch64() {
        let folder = sources(&["-target", AARCH64]);
        folder.rootward(&["build", "program.ll", "-o", "program"]).ok();
        plugin(&folder, "plugin.so", &[HIDING[0]]);
        assert_eq!(folder.emulate("program", &[], STRESS).ok(), "42\n");
    }
}

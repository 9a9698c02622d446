//! The tracing runtime under compiled code. The programs are in `runtime/`, and check themselves.
//! `ROOTWARD_TEST_SCALE=40` gives the forms that take minutes and gigabytes.

mod support;

use support::{
    AARCH64, Ended, LINKED, MARKING_STRESS, PARALLEL_STRESS, Scratch, checkout, for_each, has_aarch64, scaled,
};

type Settings = &'static [(&'static str, &'static str)];

const PLAIN: Settings = &[];
const VERIFY: Settings = &[("ROOTWARD_VERIFY", "1")];
const FULL_STRESS: Settings = &[("ROOTWARD_STRESS", "1"), ("ROOTWARD_VERIFY", "1")];
const MINOR_STRESS: Settings = &[("ROOTWARD_STRESS", "minor"), ("ROOTWARD_VERIFY", "1")];
/// The verifier walks whole stacks, and would hide what a minor collection forgets of them.
const UNVERIFIED_MINOR_STRESS: Settings = &[("ROOTWARD_STRESS", "minor")];
const MOVING: [Settings; 5] =
    [FULL_STRESS, MINOR_STRESS, UNVERIFIED_MINOR_STRESS, MARKING_STRESS, PARALLEL_STRESS];
/// Even a small heap is marked, cleared and evacuated over many pauses.
const SHORT_PAUSES: Settings = &[("ROOTWARD_PAUSE_TARGET", "100us"), ("ROOTWARD_GROWTH", "20")];
const SPARSE_STRESS: [Settings; 3] = [
    &[("ROOTWARD_STRESS", "marking,10"), ("ROOTWARD_VERIFY", "1")],
    &[("ROOTWARD_STRESS", "marking,parallel,10")],
    &[("ROOTWARD_STRESS", "parallel,100")],
];

const OBJECT_SCENES: [&str; 8] =
    ["handles", "pins", "root_ranges", "shapes", "hashes", "ephemerons", "finalizers", "interior_pointers"];
const STACK_SCENES: [&str; 4] = ["escaped_variable", "long_jumps", "exceptions", "fibers"];

struct Program {
    folder: Scratch,
    emulated: bool,
}

impl Program {
    fn build(source: &str, options: &[&str]) -> Self {
        Self::build_with(source, &[], options)
    }

    fn build_with(source: &str, c_flags: &[&str], options: &[&str]) -> Self {
        let (folder, emulated) = (Scratch::new(), options.contains(&AARCH64));
        let c_flags = [c_flags, if emulated { &["-target", AARCH64] } else { &[] }].concat();
        let path = checkout(&format!("crates/rootward/tests/runtime/{source}"));
        let input = match source {
            "native.c" => folder.native_c(path, &c_flags),
            _ => folder.managed_c(path, &c_flags),
        };
        let libraries: &[&str] = if source.ends_with(".cc") { &["-lstdc++"] } else { &[] };
        folder.rootward(&[&["build", &input, "-o", "program"], options, libraries].concat()).ok();
        Self { folder, emulated }
    }

    fn run(&self, scene: &str, settings: &[(&str, &str)]) -> Ended {
        let run = if self.emulated { Scratch::emulate } else { Scratch::run };
        run(&self.folder, "program", &scene.split(' ').collect::<Vec<_>>(), settings)
    }

    /// Returns what the scene printed.
    #[track_caller]
    fn passes(&self, scene: &str, settings: &[(&str, &str)]) -> String {
        let output = self.run(scene, settings).ok();
        output.strip_suffix("ok\n").unwrap_or_else(|| panic!("{scene} printed {output:?}")).to_owned()
    }

    fn passes_all(&self, scenes: &[&str], settings: &[Settings]) {
        let runs: Vec<_> =
            scenes.iter().flat_map(|scene| settings.iter().map(move |each| (scene, each))).collect();
        for_each(&runs, |(scene, settings)| _ = self.passes(scene, settings));
    }

    #[track_caller]
    fn aborts(&self, scene: &str, settings: Settings, phrase: &str) {
        let message = self.run(scene, settings).exits(128 + 6).stderr;
        assert!(message.contains(phrase), "{message}");
    }
}

#[test]
fn objects_keep_their_promises_while_they_move() {
    for options in [&["-O0"], &["-O2"], &["--threads"], &[LINKED]] {
        let program = Program::build("objects.c", options);
        program.passes_all(&OBJECT_SCENES, &[PLAIN, FULL_STRESS, UNVERIFIED_MINOR_STRESS, PARALLEL_STRESS]);
    }
}

#[test]
fn calls_take_tagged_words_and_leave_immediates_alone() {
    for flags in [
        ["-DSCHEME=\"low:1,3\"", "-DTAG=3", "-DIMMEDIATE=2"],
        ["-DSCHEME=\"nan:0x7ffd\"", "-DTAG=0x7ffd000000000000", "-DIMMEDIATE=0"],
    ] {
        Program::build_with("tags.c", &flags, &[])
            .passes_all(&["tagged_words"], &[PLAIN, FULL_STRESS, MINOR_STRESS, MARKING_STRESS]);
    }
}

#[test]
fn marked_stacks_lose_no_root() {
    for options in [&["-O0"][..], &["-O2"], &["--threads"], &[LINKED], &[LINKED, "--threads"]] {
        let program = Program::build("stacks.cc", options);
        program.passes_all(
            &STACK_SCENES,
            &[PLAIN, &[("ROOTWARD_CHECK_WALK", "1")], UNVERIFIED_MINOR_STRESS, PARALLEL_STRESS],
        );
        program.passes("fibers", FULL_STRESS);
        program.passes("throwing_hook", PLAIN);
        if options.contains(&"--threads") {
            program.passes("migrating_fiber", VERIFY);
        }
    }
}

#[test]
fn a_marking_loses_nothing_that_the_program_moves_meanwhile() {
    let (one, several) = (Program::build("marking.c", &[]), Program::build("marking.c", &["--threads"]));
    one.passes_all(&["rewire 100000 300000 0", "only_stores 100000 20"], &[PLAIN, SHORT_PAUSES]);
    one.passes_all(&["rewire 300 10000 0", "forks 2000"], &SPARSE_STRESS);
    several.passes_all(&["rewire 50000 100000 3"], &[PLAIN, SHORT_PAUSES]);
    several.passes_all(&["rewire 300 3000 2"], &SPARSE_STRESS);
}

#[test]
fn a_marking_clears_and_finalizes_over_several_pauses() {
    let program = Program::build("marking.c", &[]);
    program.passes_all(&["old_deaths 40000"], &[PLAIN, SHORT_PAUSES]);
    program.passes_all(&["old_deaths 200"], &SPARSE_STRESS);
}

#[test]
fn large_objects_die_young_and_pinned_ones_grow_old() {
    let program = Program::build("marking.c", &[]);
    // These allocate 200 MB and 1.6 GB, and a marking would be due every 5 to 10 MB.
    for (scene, most) in [("large_objects 12000 2200", 15), ("large_objects 1500 140000", 100)] {
        let markings: u32 = program.passes(scene, PLAIN).split(' ').next().unwrap().parse().unwrap();
        assert!(markings < most, "{scene}: {markings}");
    }
    program.passes_all(
        &["large_objects 2000 2200"],
        &[VERIFY, MINOR_STRESS, &[("ROOTWARD_STRESS", "minor,parallel,7")]],
    );
    program.passes_all(&["many_pins 100000"], &[PLAIN, SHORT_PAUSES]);
    program.passes_all(&["many_pins 3000"], &[VERIFY, SPARSE_STRESS[1]]);
}

#[test]
fn settings_trade_memory_for_time() {
    let program = Program::build("marking.c", &[]);
    let figures = |arguments, settings| {
        let output = program.passes(&format!("steady {arguments}"), settings);
        <[u32; 3]>::try_from(Vec::from_iter(output.split_whitespace().map(|it| it.parse().unwrap()))).unwrap()
    };
    let alone = &[("ROOTWARD_GC_THREADS", "1")];
    let [peak, pauses, threads] = figures("0 0 0", alone);
    assert_eq!((threads, figures("0 0 0", alone)), (1, [peak, pauses, 1]));
    assert!((60..90).contains(&peak), "{peak}");
    assert!(figures("200 0 0", alone)[0] > 130);
    assert!(figures("0 0 0", &[("ROOTWARD_GROWTH", "20%")])[0] < 60);
    assert!(figures("0 55 0", alone)[0] <= 55);
    assert!(figures("0 0 0", &[("ROOTWARD_SOFT_LIMIT", "10M")])[0] < 55);
    assert!(figures("0 0 200", alone)[1] > 4 * pauses);
}

#[test]
fn a_million_frames_are_walked_once() {
    for options in [&[][..], &[LINKED]] {
        let folder = Program::build("stacks.cc", options).folder;
        assert_eq!(
            folder.tool("prlimit", &["--stack=200000000", "./program", "deep", "1000000"]).ok(),
            "ok\n"
        );
    }
}

#[test]
fn threads_share_a_graph_while_others_start_end_and_block() {
    let program = Program::build("threads.c", &["--threads"]);
    let scene = format!("shared_graph {}", scaled(500));
    program.passes_all(&[&scene], &MOVING);
    program.passes(&scene, &[("ROOTWARD_NURSERY", "256K")]);
}

#[test]
fn loops_and_recursion_do_not_hold_up_a_collection_or_a_fork() {
    Program::build("threads.c", &["--threads"])
        .passes_all(&["spinners 0", "spinners 1"], &[PLAIN, FULL_STRESS]);
}

#[test]
fn threads_keep_their_roots_to_the_end() {
    Program::build("threads.c", &["--threads"]).passes_all(&["key_destructors", "cancels"], &[FULL_STRESS]);
}

#[test]
fn threads_do_the_same_with_linked_frames() {
    let program = Program::build("threads.c", &["--threads", LINKED]);
    program.passes_all(&[&format!("shared_graph {}", scaled(500))], &MOVING);
    program.passes_all(&["spinners 0", "spinners 1", "key_destructors", "cancels"], &[FULL_STRESS]);
}

#[test]
fn a_host_may_unload_the_runtime() {
    for options in [&["--shared"][..], &["--shared", "--threads"]] {
        let folder = Program::build_with("objects.c", &["-fPIC"], options).folder;
        folder.tool("cc", &[&checkout("crates/rootward/tests/runtime/host.c"), "-o", "host"]).ok();
        assert_eq!(folder.run("host", &["./program"], PLAIN).ok(), "ok\n");
    }
}

#[test]
fn a_second_thread_stops_a_program_that_was_built_for_one() {
    Program::build("threads.c", &[]).run("second_thread", PLAIN).refused(&["a second thread", "--threads"]);
}

#[test]
fn the_verifier_names_the_mistakes_of_native_code() {
    let program = Program::build("native.c", &[]);
    program.passes("barriered_store", VERIFY);
    program.aborts(
        "missed_barrier",
        VERIFY,
        "missed write barrier, found before a collection: word 0 of the 2-word",
    );
    program.aborts(
        "stale_reference",
        VERIFY,
        "stale reference, found before a collection: word 0 of the 2-word",
    );
}

#[test]
fn memory_stays_near_the_live_size() {
    let program = Program::build("memory.c", &[]);
    // One at a time, since a large scale takes gigabytes.
    for (scene, size) in [("long_list", 2_000_000), ("long_array", 4_000_000), ("fragments", 64)] {
        program.passes(&format!("{scene} {}", scaled(size)), PLAIN);
    }
    program.passes_all(&["gives_back", "gives_back_unasked", "external_memory"], &[PLAIN]);
    program.passes_all(&["neighbours", "forked"], &[PLAIN, FULL_STRESS]);
}

#[test]
fn running_out_of_memory_reaches_the_hook_or_one_line() {
    let (program, limit) = (Program::build("memory.c", &[]), &[("ROOTWARD_MAX_HEAP", "32M")]);
    for bytes in [16, 3000, 50_000, 2_000_000] {
        program.passes(&format!("hook_jumps {bytes}"), limit);
        let message =
            program.run(&format!("exhausts {bytes}"), limit).refused(&["out of memory", "32768 KiB"]);
        assert_eq!(message.lines().count(), 1);
    }
    program.passes("hook_returns", PLAIN);
    program.run("pins_all", limit).refused(&["out of memory"]);
    let limited = ["--as=1073741824", "./program", "hook_jumps", "1000"];
    assert_eq!(program.folder.tool("prlimit", &limited).ok(), "ok\n");
    for (call, size) in (0..5).flat_map(|call| [-1, -8, i64::MAX, 1 << 61].map(|size| (call, size))) {
        program.run(&format!("bad_size {call} {size}"), PLAIN).refused(&["negative or too large"]);
    }
}

#[test]
fn settings_are_checked_and_collections_can_be_seen() {
    let program = Program::build("objects.c", &[]);
    program.run("pins", &[("ROOTWARD_MAX_HEAP", "lots")]).refused(&["ROOTWARD_MAX_HEAP", "512M"]);
    let said = |setting| program.run("pins", &[(setting, "1")]).exits(0).stderr;
    assert!(said("ROOTWARD_STRES").contains("ROOTWARD_STRES is not a setting"));
    assert!(said("ROOTWARD_STATS").contains("minor collections: 3\nrootward: full collections: 2\n"));
    let log = said("ROOTWARD_LOG");
    let kinds: Vec<_> = log.lines().map(|line| line.split(['(', ')']).nth(1).unwrap()).collect();
    assert_eq!(kinds, ["minor", "minor", "minor", "full", "full"]);
}

#[test]
fn an_empty_program_is_under_500_kb() {
    let folder = Scratch::new();
    folder.write("empty.ll", "define i32 @main() {\n ret i32 0\n}\n");
    folder.rootward(&["build", "empty.ll", "-o", "program"]).ok();
    folder.tool("strip", &["program"]).ok();
    let bytes = folder.read("program").len();
    assert!(bytes < 500 << 10, "{bytes}");
}

#[test]
fn aarch64_does_the_same() {
    if has_aarch64() {
        let options = ["--threads", "--target", AARCH64];
        Program::build("objects.c", &options[1..])
            .passes_all(&OBJECT_SCENES, &[PLAIN, UNVERIFIED_MINOR_STRESS]);
        let stacks = Program::build("stacks.cc", &options);
        stacks.passes_all(&STACK_SCENES, &[VERIFY, UNVERIFIED_MINOR_STRESS]);
        stacks.passes("throwing_hook", PLAIN);
        stacks.passes("migrating_fiber", VERIFY);
        let shared_graph = format!("shared_graph {}", scaled(500));
        Program::build("threads.c", &options)
            .passes_all(&[&shared_graph, "spinners 0", "key_destructors", "cancels"], &[FULL_STRESS]);
    }
}

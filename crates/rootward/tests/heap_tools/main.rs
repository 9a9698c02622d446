//! Snapshots, profiles and timelines of compiled programs, on both heaps.

mod pprof;
mod profiles;
mod snapshots;
#[path = "../support/mod.rs"]
mod support;
mod timelines;

use serde_json::Value;
use support::{Ended, Scratch, checkout};

type Settings<'a> = &'a [(&'a str, &'a str)];

const HEAPS: [&str; 2] = ["--gc=tracing", "--gc=rc"];

fn source(name: &str) -> String {
    checkout(&format!("crates/rootward/tests/heap_tools/{name}"))
}

/// A folder in which `scenes.c` has been built.
fn scenes(options: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    let native = scratch.native_c(source("dawdle.c"), &[]);
    scratch.rootward(&[&["build", &source("scenes.c"), &native, "-o", "program"], options].concat()).ok();
    scratch
}

fn play(scratch: &Scratch, scene: &str, settings: Settings) -> Ended {
    scratch.run("program", &Vec::from_iter(scene.split(' ')), settings)
}

/// The number that a scene prints first.
fn printed(ended: Ended) -> u64 {
    ended.ok().lines().next().unwrap().parse().unwrap()
}

fn report(scratch: &Scratch, arguments: &[&str]) -> Value {
    serde_json::from_str(&scratch.rootward(&[&["heap", "--json"], arguments].concat()).ok()).unwrap()
}

fn rows(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

#[test]
fn plain_pointers_have_snapshots_and_profiles() {
    let scratch = Scratch::new();
    scratch.rootward(&["build", "--references=all", &source("plain.c"), "-o", "program"]).ok();
    let settings =
        [("ROOTWARD_PROFILE", "profile"), ("ROOTWARD_PROFILE_INTERVAL", "64"), ("ROOTWARD_NURSERY", "256K")];
    for arguments in [&[][..], &["with collection disabled"]] {
        scratch.run("program", arguments, &settings).ok();
        let largest = &report(&scratch, &["snapshot"])["roots"][0];
        assert!(largest["name"] == "global cells" && largest["retained"]["objects"] == 300, "{largest}");
        let flat = pprof::flat(&scratch, "profile");
        let ([allocated, _, in_use, _], kept) = (flat["garbage"], flat["kept"]);
        assert!(allocated.abs_diff(100_000) < 5000 && kept[0] > 0 && kept[0] == kept[2], "{flat:?}");
        assert!(if arguments.is_empty() { in_use < 10 } else { in_use == allocated }, "{flat:?}");
    }
}

#[test]
fn a_path_that_cannot_be_written_never_harms_the_program() {
    for heap in HEAPS {
        let scratch = scenes(&[heap]);
        scratch.tool("mkfifo", &["unread"]).ok();
        let all = |path| [("ROOTWARD_SNAPSHOT", path), ("ROOTWARD_PROFILE", path), ("ROOTWARD_TRACE", path)];
        let complains = |ended: Ended| {
            for kind in ["snapshot to \"", "profile", "timeline"] {
                assert!(ended.stderr.contains(&format!("rootward: cannot write the {kind}")), "{ended:?}");
            }
            ended
        };
        for path in ["no/such/folder", ".", "/dev/full", "unread"] {
            assert!(
                complains(play(&scratch, &format!("cannot_write {path}"), &all(path))).ok().ends_with("ok\n")
            );
            let settings = [&all(path)[..], &[("ROOTWARD_MAX_HEAP", "8M")]].concat();
            complains(play(&scratch, "leak_elsewhere", &settings)).refused(&["out of memory"]);
        }
        // Each of these writes would raise a signal that ends the program.
        let mut limited = scratch.command("sh");
        limited.args(["-c", "ulimit -f 0; exec ./program cannot_write file"]).envs(all("file"));
        complains(Ended::of(&mut limited)).ok();
        let piped = "(./program cannot_write /dev/fd/3 3>&1 >&4; echo status $? >&4) | head -c 1 > /dev/null";
        assert!(scratch.tool("sh", &["-c", &format!("exec 4>&1; {piped}")]).ok().ends_with("ok\nstatus 0\n"));
    }
}

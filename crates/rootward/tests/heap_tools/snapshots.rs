//! Snapshots, as `rootward heap` reports them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::{self, AARCH64, MARKING_STRESS, PARALLEL_STRESS, STRESS, Scratch, for_each};
use crate::{HEAPS, play, report, rows, scenes, source};

const NODE_BYTES: u64 = 24;

fn nodes(count: u64) -> Value {
    json!({ "bytes": count * NODE_BYTES, "objects": count })
}

fn roots(report: &Value) -> BTreeMap<&str, &Value> {
    rows(&report["roots"]).iter().map(|root| (root["name"].as_str().unwrap(), &root["retained"])).collect()
}

/// The graph that `model.c` prints.
#[derive(Default)]
struct Model {
    words: Vec<u64>,
    edges: Vec<(usize, usize)>,
    roots: Vec<usize>,
}

impl Model {
    fn parse(text: &str) -> Self {
        let mut model = Self::default();
        for line in text.lines() {
            let number = |index| line.split(' ').nth(index).unwrap().parse().unwrap();
            match line.split(' ').next().unwrap() {
                "object" => model.words.push(number(2) as u64),
                "edge" => model.edges.push((number(1), number(2))),
                _ => model.roots.push(number(1)),
            }
        }
        model
    }

    /// The length of the shortest path to each object that is reachable without passing `removed`.
    fn distances(&self, removed: Option<usize>) -> BTreeMap<usize, u64> {
        let (mut distances, mut layer) = (BTreeMap::new(), BTreeSet::from_iter(self.roots.clone()));
        for distance in 1.. {
            layer.retain(|object| Some(*object) != removed && !distances.contains_key(object));
            if layer.is_empty() {
                break;
            }
            distances.extend(layer.iter().map(|&object| (object, distance)));
            layer = self.edges.iter().filter(|(from, _)| layer.contains(from)).map(|&(_, to)| to).collect();
        }
        distances
    }

    /// An object retains what is no longer reachable without it.
    fn check(&self, report: &Value) {
        let number =
            |name: &Value| name.as_str().unwrap().parse::<usize>().unwrap_or_else(|_| panic!("{name}"));
        let found = BTreeMap::from_iter(rows(&report["objects"]).iter().map(|it| (number(&it["type"]), it)));
        let (alive, bytes) =
            (self.distances(None), |object: &usize| found[object]["bytes"].as_u64().unwrap());
        assert!(found.keys().eq(alive.keys()), "{:?} are not {:?}", found.keys(), alive.keys());
        assert_eq!(
            report["total"],
            json!({ "bytes": alive.keys().map(bytes).sum::<u64>(), "objects": alive.len() })
        );
        for (object, &distance) in &alive {
            // A long object has a word for its shape, and the counted heap rounds its size up.
            let least = 8 * (self.words[*object] + 1);
            assert!((least..=if least <= 128 { least } else { least * 5 / 4 + 16 }).contains(&bytes(object)));
            let others = self.distances(Some(*object));
            let freed = Vec::from_iter(alive.keys().filter(|it| !others.contains_key(it)));
            let retained =
                json!({ "bytes": freed.iter().copied().map(bytes).sum::<u64>(), "objects": freed.len() });
            assert_eq!(
                (&found[object]["retained"], &found[object]["path"]["length"]),
                (&retained, &json!(distance))
            );
        }
    }
}

#[test]
fn counts_and_retained_sizes_are_those_of_a_plain_model() {
    let tagged = ["-DTAGS=1", "--tags=low:1,2,3"];
    let builds: [&[&str]; 6] = [
        &[],
        &["--threads", "-O0"],
        &["--roots=linked"],
        &["--gc=rc"],
        &tagged,
        &[&tagged[..], &["--gc=rc"]].concat(),
    ];
    for_each(&builds, |options| {
        let scratch = Scratch::new();
        scratch.rootward(&[&["build", &source("model.c"), "-o", "program"], *options].concat()).ok();
        for seed in support::seeds(16) {
            let settings = [&[], STRESS, MARKING_STRESS, PARALLEL_STRESS][seed as usize % 4];
            let model = Model::parse(&play(&scratch, &seed.to_string(), settings).ok());
            model.check(&report(&scratch, &["snapshot", "--top=1000"]));
        }
    });
}

fn check_named_roots(scratch: &Scratch, heap: &str, has_thread_local: bool) {
    let report = report(scratch, &["snapshot"]);
    let expected = [
        ("global cache", 1000),
        ("global registry", 500),
        ("function holds_in_frame", 300),
        ("a handle", 100),
    ];
    let found = roots(&report);
    for (name, count) in expected.into_iter().chain([("global ephemerons", 1)]) {
        assert_eq!(found.get(name), Some(&&nodes(count)), "{heap}: {name} in {found:#?}");
    }
    assert!(!has_thread_local || found["global own"] == &nodes(200));
    assert_eq!(report["total"], nodes(2101));
    let step = json!({ "field": "2", "type": "{ref, word}", "repeats": 1 });
    assert_eq!(
        report["objects"][1]["path"],
        json!({ "root": "global registry", "length": 1, "steps": [step] })
    );
    assert_eq!(report["objects"][2]["path"]["root"], "function holds_in_frame, frame 0 of thread 1");
}

#[test]
fn roots_have_the_names_of_their_variables_and_functions() {
    for heap in HEAPS {
        for options in [&["-O2"], &["-O0"], &["--static"]] {
            let scratch = scenes(&[heap, options[0]]);
            play(&scratch, "named_roots", &[("ROOTWARD_STRESS", "100")]).ok();
            check_named_roots(&scratch, heap, true);
        }
        let scratch = Scratch::new();
        scratch
            .jit(
                &[heap, &source("scenes.c"), &scratch.native_c(source("dawdle.c"), &[]), "--", "named_roots"],
                &[],
            )
            .ok();
        check_named_roots(&scratch, heap, false);
    }
}

#[test]
fn roots_have_names_on_aarch64() {
    for heap in HEAPS.into_iter().filter(|_| support::has_aarch64()) {
        let scratch = Scratch::new();
        let inputs = [source("scenes.c"), source("dawdle.c")];
        scratch.rootward(&["build", heap, "--target", AARCH64, &inputs[0], &inputs[1], "-o", "program"]).ok();
        scratch.emulate("program", &["named_roots"], &[]).ok();
        check_named_roots(&scratch, heap, true);
    }
}

#[test]
fn a_stripped_program_has_addresses_for_names() {
    let scratch = scenes(&["-Wl,-s"]);
    play(&scratch, "named_roots", &[]).ok();
    let largest = &report(&scratch, &["snapshot"])["roots"][0];
    assert!(
        largest["name"].as_str().unwrap().starts_with("global program+0x")
            && largest["retained"] == nodes(1000)
    );
}

#[test]
fn the_variables_of_other_threads_have_names() {
    let scratch = scenes(&["--threads"]);
    play(&scratch, "straggler", &[]).ok();
    assert_eq!(roots(&report(&scratch, &["snapshot"])), BTreeMap::from([("global own", &nodes(700))]));
}

#[test]
fn running_out_of_memory_leaves_a_snapshot_and_a_profile() {
    let settings =
        [("ROOTWARD_MAX_HEAP", "8M"), ("ROOTWARD_SNAPSHOT", "snapshot"), ("ROOTWARD_PROFILE", "profile")];
    let runs = [HEAPS.map(|heap| (heap, "leak_elsewhere")), HEAPS.map(|heap| (heap, "recovers"))].concat();
    for_each(&[&runs[..], &[("--threads", "threads_leak")]].concat(), |&(option, scene)| {
        let scratch = scenes(&[option]);
        let ended = play(&scratch, scene, &settings).exits((scene != "recovers").into());
        assert_eq!(ended.stderr.starts_with("rootward: out of memory: no room"), scene != "recovers");
        let total = report(&scratch, &["snapshot"])["total"]["bytes"].as_u64().unwrap();
        assert!((6 << 20..=8 << 20).contains(&total), "{total}");
        let in_use = crate::pprof::flat(&scratch, "profile")["leak"][3];
        assert!(
            if scene == "recovers" { in_use == 0 } else { in_use.abs_diff(total) < total / 8 },
            "{in_use}"
        );
    });
}

#[test]
fn two_snapshots_show_what_grew() {
    for heap in HEAPS {
        let scratch = scenes(&[heap]);
        play(&scratch, "growth", &[]).ok();
        let report = report(&scratch, &["before", "after"]);
        let shrunk = json!({ "name": "global cache", "growth": { "bytes": -2400, "objects": -100 } });
        assert_eq!(report["roots"], json!([{ "name": "global registry", "growth": nodes(4000) }, shrunk]));
        assert_eq!(report["types"][0]["growth"], nodes(3900));
        assert_eq!(report["types"][0]["path"]["root"], "global registry");
        let text = scratch.rootward(&["heap", "before", "after"]).ok();
        assert!(text.starts_with("+91.4 KiB and +3,900 objects, from 24.6 KiB to 116.0 KiB\n"), "{text}");
    }
}

#[test]
fn a_long_list_takes_little_stack_and_one_row() {
    for heap in HEAPS {
        let (scratch, length) = (scenes(&[heap]), support::scaled(500_000));
        let script =
            format!(r#"ulimit -s 256; ./program long_list {length} && exec "$0" heap --json snapshot"#);
        let output = scratch.tool("sh", &["-c", &script, support::ROOTWARD]).ok();
        let report: Value = serde_json::from_str(output.strip_prefix("ok\n").unwrap()).unwrap();
        let [list, end] = rows(&report["objects"]) else { panic!("{report}") };
        assert_eq!(
            list["retained"],
            json!({ "bytes": length * NODE_BYTES + (1 << 20), "objects": length + 1 })
        );
        assert_eq!(
            (&end["type"], &end["path"]["steps"][1]["repeats"]),
            (&json!("word[]"), &json!(length - 1))
        );
    }
}

#[test]
fn names_stay_text() {
    for heap in HEAPS {
        let scratch = scenes(&[heap]);
        play(&scratch, "strange_names", &[]).ok();
        let largest = &report(&scratch, &["snapshot"])["objects"][0];
        assert_eq!(largest["type"], "a \"quoted\" \\ \x1b[31m\n\u{fffd} é 🌳 </b>\"]}");
        assert_eq!(largest["path"]["root"], "global line\tand\"quote");
        let text = scratch.rootward(&["heap", "snapshot"]).ok();
        assert!(text.contains(r#"global line\tand"quote -> a "quoted" \ \u{1b}[31m\n"#), "{text}");
    }
}

#[test]
fn a_namer_that_allocates_is_told_so() {
    let message = play(&scenes(&[]), "allocating_namer", &[]).exits(128 + 6).stderr;
    assert!(message.contains("rootward_set_type_namer allocates"), "{message}");
}

#[test]
fn an_older_file_is_replaced_only_by_a_whole_one() {
    let scratch = scenes(&[]);
    let shell = |script: &str| scratch.tool("sh", &["-c", script]).ok();
    shell("mkdir out; echo older > out/file; chmod 600 out/file; ln -s out/file snapshot");
    for path in ["out/file", "snapshot", "out/new", "/dev/fd/3 3>> out/file"] {
        shell(&format!("ulimit -f 1; ./program cannot_write {path}"));
        assert_eq!(shell("ls out; cat out/file"), "file\nolder\n", "{path}");
    }
    play(&scratch, "named_roots", &[]).ok();
    assert_eq!(shell("ls out; stat -c %a out/file; readlink snapshot"), "file\n600\nout/file\n");
    assert_eq!(report(&scratch, &["out/file"])["total"], nodes(2101));

    shell("ROOTWARD_MAX_HEAP=8M ROOTWARD_SNAPSHOT=/dev/stdout ./program leak_elsewhere | cat > piped");
    assert!(report(&scratch, &["piped"])["total"]["bytes"].as_u64().unwrap() > 6 << 20);
}

#[test]
fn a_cut_or_foreign_file_is_refused() {
    let scratch = scenes(&[]);
    play(&scratch, "named_roots", &[("ROOTWARD_PROFILE", "profile"), ("ROOTWARD_TRACE", "trace")]).ok();
    scratch.write("cut", &scratch.read("snapshot")[..5000]).write("empty", "");
    let foreign = ["profile", "trace", "program"].map(|file| (file, "not a heap snapshot"));
    for (file, cause) in
        foreign.into_iter().chain([("cut", "cut short"), ("empty", "empty"), ("none", "cannot read")])
    {
        scratch.rootward(&["heap", file]).refused(&[file, cause]);
        scratch.rootward(&["heap", "snapshot", file, "--json"]).refused(&[file, cause]);
    }
}

//! Timelines, against the runtime's log and the program's own threads.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::Scratch;
use crate::{HEAPS, play, printed, scenes};

const TRACE: (&str, &str) = ("ROOTWARD_TRACE", "trace");

/// Also checks that the slices of each thread nest, as a viewer needs.
fn events(scratch: &Scratch) -> Vec<Value> {
    let events: Vec<Value> = serde_json::from_slice(&scratch.read("trace")).unwrap();
    let nanoseconds = |time: &Value| (time.as_f64().unwrap() * 1000.0).round() as i64;
    let slice = |it: &Value| (it["tid"].as_u64(), nanoseconds(&it["ts"]), -nanoseconds(&it["dur"]));
    let mut open = Vec::new();
    for (thread, start, minus_length) in
        BTreeSet::from_iter(events.iter().filter(|it| it["ph"] == "X").map(slice))
    {
        open.retain(|&(other, end)| other == thread && end > start);
        assert!(open.iter().all(|&(_, end)| start - minus_length <= end), "slices overlap at {start}");
        open.push((thread, start - minus_length));
    }
    events
}

fn named<'a>(events: &'a [Value], name: &'a str) -> impl Iterator<Item = &'a Value> {
    events.iter().filter(move |event| event["name"] == name)
}

#[test]
fn each_pause_is_there_with_its_phases_and_the_heaps_size() {
    let phases: [&[&str]; 2] =
        [&["minor collection", "marking", "sweeping", "stopping the world"], &["trial deletion"]];
    for (heap, phases) in HEAPS.into_iter().zip(phases) {
        let scratch = scenes(&[heap]);
        let log = play(&scratch, "allocates 2000000", &[TRACE, ("ROOTWARD_LOG", "1")]).exits(0).stderr;
        let events = events(&scratch);
        assert_eq!(named(&events, "pause").count(), log.lines().count());
        phases.iter().for_each(|phase| assert!(named(&events, phase).count() > 0, "no {phase}"));
        let sizes =
            Vec::from_iter(named(&events, "heap").map(|event| event["args"]["bytes"].as_u64().unwrap()));
        assert!(
            sizes[0] < 24_000_000 && (40_000_000..200_000_000).contains(sizes.last().unwrap()),
            "{sizes:?}"
        );
    }
}

#[test]
fn helpers_have_tracks_of_their_own() {
    let scratch = scenes(&[]);
    play(&scratch, "allocates 1000000", &[TRACE, ("ROOTWARD_STRESS", "parallel,200000")]).ok();
    let events = events(&scratch);
    let helpers = named(&events, "thread_name").filter(|event| event["args"]["name"] == "collector");
    let helpers = Vec::from_iter(helpers.map(|event| &event["tid"]));
    assert!(
        named(&events, "marking")
            .chain(named(&events, "minor collection"))
            .any(|it| helpers.contains(&&it["tid"]))
    );
    assert!(named(&events, "pause").all(|pause| !helpers.contains(&&pause["tid"])));
}

#[test]
fn the_thread_that_was_last_to_stop_is_named() {
    let scratch = scenes(&["--threads"]);
    let slow = printed(play(&scratch, "straggler", &[TRACE]));
    let events = events(&scratch);
    let stopping = named(&events, "stopping the world").last().unwrap();
    assert_eq!(stopping["args"]["last thread"], slow);
    assert!(named(&events, "stopped").any(|event| event["tid"] == slow));
}

#[test]
fn running_out_of_memory_ends_the_file() {
    for heap in HEAPS {
        let scratch = scenes(&[heap]);
        play(&scratch, "leak_elsewhere", &[TRACE, ("ROOTWARD_MAX_HEAP", "8M")])
            .refused(&["ROOTWARD_SNAPSHOT=FILE"]);
        assert!(
            named(&events(&scratch), "heap").last().unwrap()["args"]["bytes"].as_u64().unwrap() > 7 << 20
        );
    }
}

//! Maps and differences in files that a real assembler and linkers made.

use std::process::Command;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rootward_inspect::{Error, map, objects};
use rootward_map::record::{self, Frame, Location, MARKER_MAGIC, Register, Safepoint};

fn record(live: &[&[u32]]) -> Vec<u8> {
    let location = Location { register: Register::Frame, offset: -48 };
    let safepoints: Vec<_> = ((16..).step_by(16).zip(live))
        .map(|(offset, slots)| Safepoint {
            offset,
            location,
            live: slots.iter().copied().collect(),
            state: None,
        })
        .collect();
    record::encode(&Frame { slots: 6, ..Frame::default() }, &safepoints).unwrap()
}

fn function(name: &str, body: &str, record: &[u8]) -> String {
    let bytes: Vec<_> = record.iter().map(u8::to_string).collect();
    format!(
        ".section .text.{name},\"ax\"\n.p2align 4\n.long .Lmap_{name} - .Lentry_{name}, {MARKER_MAGIC}\n\
         .globl {name}\n.type {name},@function\n{name}:\n.Lentry_{name}:\n{body}\nret\n.size {name}, . - {name}\n\
         .section {},\"ao\",@progbits,{name}\n.Lmap_{name}: .byte {}\n",
        record::SECTION,
        bytes.join(",")
    )
}

fn program(helper_body: &str, helper_record: &[u8]) -> String {
    function("main", "nop", &record(&[&[1]])) + &function("helper", helper_body, helper_record)
}

fn usual_record() -> Vec<u8> {
    record(&[&[0, 1, 2, 5], &[], &[3]])
}

fn build(assembly: &str, flags: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in.s"), assembly).unwrap();
    let mut clang = Command::new("clang-22");
    clang
        .current_dir(folder.path())
        .args(["in.s", "-Wa,--noexecstack", "-o", "out"])
        .args(flags.split_whitespace());
    assert!(clang.status().unwrap().success(), "{flags}");
    std::fs::read(folder.path().join("out")).unwrap()
}

#[test]
fn maps_are_read_from_every_kind_of_file() {
    let assembly = program("nop", &usual_record());
    for flags in
        ["-c", "-c --target=aarch64-linux-gnu", "-r", "-pie", "-no-pie", "-fuse-ld=lld", "-shared -s"]
    {
        let maps = map::read(&build(&assembly, flags)).unwrap();
        assert_eq!(
            (maps.safepoints(), maps.bytes()),
            (4, usual_record().len() + record(&[&[1]]).len()),
            "{flags}"
        );
        let expected = "helper:\n  +0x10     frame at fp-48, live slots: 0-2, 5\n  +0x20     no roots\n";
        assert!(maps.to_text(true).contains(expected), "{flags}: {}", maps.to_text(true));
        let summary = maps.to_text(false);
        assert!(summary.find("helper").unwrap() < summary.find("main").unwrap() && !summary.contains("live"));
    }
}

#[test]
fn stripped_functions_go_by_address() {
    let [named, stripped] =
        ["", "-s"].map(|flags| map::read(&build(&program("nop", &usual_record()), flags)).unwrap());
    let address = named.functions()[1].address.unwrap();
    assert!(stripped.to_text(false).contains(&format!("<function at {address:#x}>")));
}

#[test]
fn json_holds_the_live_sets() {
    let json = map::read(&build(&program("nop", &usual_record()), "-c")).unwrap().to_json();
    let helper = &serde_json::from_str::<serde_json::Value>(&json).unwrap()["functions"][1];
    assert_eq!(helper["name"], "helper");
    assert_eq!(helper["safepoints"][0]["live"], serde_json::json!([[0, 2], [5, 5]]));
}

#[test]
fn bad_files_are_refused_by_cause() {
    let refusal = |record: &[u8]| map::read(&build(&program("nop", record), "-c")).unwrap_err().to_string();
    assert!(refusal(&[record::VERSION + 1, 0, 0, 0]).contains("this release of Rootward reads up to"));
    assert!(refusal(&usual_record()[..6]).contains("the GC map is damaged"));
    assert!(matches!(map::read(b"define void @f()"), Err(Error::NotElf)));
    assert!(matches!(map::read(&build("nop", "-c")[..100]), Err(Error::Elf(_))));
    assert!(map::read(&build("nop", "-c")).unwrap().to_text(true).starts_with("no GC maps"));
}

#[test]
fn differences_name_the_sections_and_the_function() {
    let usual = program("call one", &usual_record());
    let original = build(&usual, "-c");
    let report = |assembly: &str| {
        objects::compare(&original, &build(assembly, "-c")).unwrap().map(|it| it.to_string())
    };
    assert_eq!(report(&usual), None);
    for (assembly, section, function) in [
        (program("nop", &usual_record()), ".text.helper: 14 bytes against 10 bytes", "helper (its code)"),
        (program("call two", &usual_record()), ".strtab", "helper (the symbols it refers to)"),
        (program("call one", &record(&[&[4]])), ".rootward.map", "helper (its GC map)"),
        (
            usual.clone() + &function("extra", "", &record(&[])),
            ".text.extra: absent",
            "extra (only in the second",
        ),
        (usual.clone() + ".data\n.byte 1", ".data", "every function has the same code"),
    ] {
        let report = report(&assembly).unwrap();
        assert!(
            report.contains(section) && report.contains(function) && !report.contains(".text.main"),
            "{report}"
        );
    }
}

static FILES: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
    ["-c", "-shared -nostdlib -fuse-ld=lld"].map(|flags| build(&program("nop", &usual_record()), flags))
});

proptest! {
    #![proptest_config(ProptestConfig { cases: 10_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn damage_never_panics_or_passes_for_the_original(
        file in 0..2usize,
        edits in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![any::<u8>(), 0..8u8, Just(255)]), 1..6),
    ) {
        let mut bytes = FILES[file].clone();
        for (place, byte) in edits {
            *place.get_mut(&mut bytes) = byte;
        }
        if let Ok(maps) = map::read(&bytes) {
            prop_assert!(!maps.to_text(true).is_empty() && !maps.to_json().is_empty());
        }
        let same = matches!(objects::compare(&FILES[file], &bytes), Ok(None));
        prop_assert_eq!(same, bytes == FILES[file]);
    }
}

//! Reads as much of a profile as the tests need. `.ci/check-viewers` has pprof itself read them.

use std::collections::BTreeMap;

use crate::support::Scratch;

/// Allocated objects and bytes, and then those in use.
pub type Values = [u64; 4];

fn varint(bytes: &mut &[u8]) -> u64 {
    let length = bytes.iter().position(|byte| byte & 0x80 == 0).unwrap() + 1;
    bytes
        .split_off(..length)
        .unwrap()
        .iter()
        .rev()
        .fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f))
}

fn packed(mut bytes: &[u8]) -> Vec<u64> {
    std::iter::from_fn(|| (!bytes.is_empty()).then(|| varint(&mut bytes))).collect()
}

/// Each value of a message's field, as its bytes.
fn field(mut message: &[u8], wanted: u64) -> Vec<&[u8]> {
    let mut found = Vec::new();
    while !message.is_empty() {
        let (key, start) = (varint(&mut message), message);
        let number = varint(&mut message) as usize;
        let value = if key & 7 == 2 {
            message.split_off(..number).unwrap()
        } else {
            &start[..start.len() - message.len()]
        };
        found.extend((key >> 3 == wanted).then_some(value));
    }
    found
}

fn number(message: &[u8], wanted: u64) -> u64 {
    packed(field(message, wanted)[0])[0]
}

/// Each sample's functions, from the innermost, with its values.
pub fn samples(scratch: &Scratch, file: &str) -> Vec<(Vec<String>, Values)> {
    scratch.tool("sh", &["-c", r#"gzip -d < "$0" > profile.proto"#, file]).ok();
    let profile = scratch.read("profile.proto");
    let strings = field(&profile, 6);
    let by_id = |kind| BTreeMap::from_iter(field(&profile, kind).into_iter().map(|it| (number(it, 1), it)));
    let (locations, functions) = (by_id(4), by_id(5));
    let name = |location| {
        let function = functions[&number(field(locations[&location], 4)[0], 1)];
        String::from_utf8(strings[number(function, 2) as usize].to_vec()).unwrap()
    };
    let sample = |sample| {
        (
            packed(field(sample, 1)[0]).into_iter().map(name).collect(),
            packed(field(sample, 2)[0]).try_into().unwrap(),
        )
    };
    field(&profile, 2).into_iter().map(sample).collect()
}

/// The sums for each function that allocates.
pub fn flat(scratch: &Scratch, file: &str) -> BTreeMap<String, Values> {
    let mut sums = BTreeMap::<_, Values>::new();
    for (stack, values) in samples(scratch, file) {
        sums.entry(stack[0].clone())
            .or_default()
            .iter_mut()
            .zip(values)
            .for_each(|(sum, value)| *sum += value);
    }
    sums
}

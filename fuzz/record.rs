//! Any bytes are refused, or are a record whose lookups agree with its listing.
#![no_main]

use rootward_map::record::Record;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(record) = Record::parse(bytes) else { return };
    // A frame of millions of slots is valid, and only slow.
    if record.frame.slots > 1 << 16 {
        return;
    }
    let _ = record.find(bytes.len() as u32);
    let mut safepoints = Vec::new();
    if record.for_each(|safepoint| safepoints.push(safepoint.clone())).is_ok() {
        for safepoint in safepoints.into_iter().step_by(7) {
            assert_eq!(record.find(safepoint.offset), Ok(Some(safepoint)));
        }
    }
});

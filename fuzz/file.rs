//! Any bytes are refused, or are an ELF file that can be printed and compared.
#![no_main]

use rootward_inspect::{map, objects};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(maps) = map::read(bytes) else { return };
    // A frame of millions of slots is valid, and only slow.
    if maps.functions().iter().all(|function| function.frame.slots <= 1 << 16) {
        let _ = (maps.to_text(true), maps.to_json());
    }
    if let Ok(difference) = objects::compare(bytes, &[bytes, &[0]].concat()) {
        assert!(difference.is_some_and(|difference| !difference.to_string().is_empty()));
    }
});

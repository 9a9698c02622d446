//! The calls that the compiler adds only to modules with `--references=all`.

use rootward_map::abi::indirect::Reach;

use crate::tracing::collector::trust;
use crate::tracing::mutator::indirect;
use crate::tracing::spaces::cards;
use crate::tracing::spaces::directory::Area;

exports! {
    feature = "export-tracing", prefix = "rootward_abi_";

    extern "C" fn card_table() -> usize {
        cards::table()
    }

    extern "C" fn dirty_cards(start: usize, bytes: usize) {
        cards::dirty(start..start + bytes);
    }

    extern "C" fn distrust_barriers(address: usize) {
        if Area::of(address).is_some() {
            trust::distrust(|| "a library relinks the nodes of a container in the heap".to_owned());
        }
    }

    extern "C" fn calls_native(function: usize) {
        trust::note_native_call(function);
    }

    extern "C" fn wrote_indirectly(reach: Reach, result: isize, first: usize, second: usize, third: usize) {
        // SAFETY: compiled code passes what the call was given, just after it.
        unsafe { indirect::after_call(reach, result, [first, second, third]) };
    }
}

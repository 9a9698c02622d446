//! The writes of the system's libraries to objects that they were not given, in a heap where nothing moves.
//!
//! What an [indirect writer](rootward_map::abi::indirect) has just written is exposed. Where it cannot be told when
//! or what such a function writes, collections stop relying on barriers.

use rootward_map::abi::EXPOSED;
use rootward_map::abi::indirect::Reach;
use rootward_platform::os::buffers::{self, SystemCall};
use rootward_platform::os::process::keeping_errno;

use super::{barrier, lookup};
use crate::tracing::collector::trust;
use crate::tracing::spaces::directory::Area;

/// Follows a call of an indirect writer.
///
/// # Safety
/// The call has just returned this result, and the operands are those of its reach.
pub unsafe fn after_call(reach: Reach, result: isize, [first, second, third]: [usize; 3]) {
    // SAFETY: the caller's obligation. The kernel answers a bad pointer with an error, so a result is tested first.
    keeping_errno(|| unsafe {
        match reach {
            _ if !trust::has_cards() => {}
            Reach::SystemCall if result >= 0 => match buffers::system_call(first) {
                Some(SystemCall::Vectors) => after_call(Reach::Vectors, result, [second, third, 0]),
                Some(SystemCall::Message) => after_call(Reach::Message, result, [second, 0, 0]),
                Some(SystemCall::Messages) => after_call(Reach::Messages, result, [second, 0, 0]),
                Some(SystemCall::Unknown) => lose_track("the kernel is given buffers as in io_uring"),
                None => {}
            },
            Reach::Allocator => lose_track("the C++ library gets objects from the program's operator new"),
            _ if first == 0 => {}
            // The kernel, too, reads the length as an `int`.
            Reach::Vectors if result > 0 => buffers::of_vectors(first, second as u32 as usize, &mut expose),
            Reach::Message if result >= 0 => buffers::of_messages(first, 1, &mut expose),
            Reach::Messages if result > 0 => buffers::of_messages(first, result as usize, &mut expose),
            Reach::Cursor => expose(*(first as *const usize)),
            Reach::Scan if result > 0 => buffers::of_scan::<u8>(first, second, &mut expose),
            Reach::WideScan if result > 0 => buffers::of_scan::<u32>(first, second, &mut expose),
            Reach::Buffer => lend(first),
            Reach::Request => buffers::of_requests((&raw const first) as usize, 1, &mut lend),
            Reach::Requests => buffers::of_requests(first, (second as i32).max(0) as usize, &mut lend),
            _ => {}
        }
    });
}

fn lose_track(cause: &str) {
    trust::suspect(|| cause.to_owned());
}

fn expose(address: usize) {
    // The end of the output may lie just past its object.
    if Area::of(address.wrapping_sub(1)).is_some() {
        barrier::remember(address | EXPOSED as usize);
    }
}

/// Notes a buffer that the library may write at any later time.
fn lend(address: usize) {
    let is_atomic = || lookup::own_or_published(address).is_some_and(|object| object.header().is_plain());
    if Area::of(address).is_some() && !is_atomic() {
        lose_track("the C library keeps a buffer that is not from GC_malloc_atomic");
    }
}

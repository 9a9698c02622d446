//! As a library is loaded, its copy of the runtime chooses a *leader*, has each of its exported functions
//! jump to the leader's, and takes over the leader's thread state. The leader is the first of these:
//!
//! 1. The executable's runtime, if it is exported. A module that does not fit then stops the program.
//! 2. A runtime that the module fits, and that the loader finds by name or the executable holds.
//! 3. A tracing heap that the module fits, if that takes nothing away from the threads that may use it.
//! 4. The copy itself.
//!
//! Only constructors come here, so the loader's lock is held.

use std::sync::OnceLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use rootward_map::abi::{Module, THREAD_BYTES, symbol};
use rootward_platform::arch::thread_pointer;
use rootward_platform::os::images::is_in_library;
use rootward_platform::os::loader::{self, Image};

#[cfg(feature = "export-counted")]
use super::Counted as Own;
#[cfg(feature = "export-tracing")]
use super::Tracing as Own;
use super::{Heap, Runtime};
#[cfg(feature = "export-counted")]
use crate::{abi::counted as own_abi, api::counted_exports as own_api};
#[cfg(feature = "export-tracing")]
use crate::{abi::tracing as own_abi, api::tracing_exports as own_api};

struct Choice {
    /// It is `None` for this copy.
    leader: Option<&'static Runtime>,
    /// The offset of the thread state that the loader gave this copy, and of the one that it uses.
    given: isize,
    used: isize,
}

static CHOICE: OnceLock<Choice> = OnceLock::new();

pub static THIS_COPY: Runtime = Runtime { admits, find, thread_offset };

unsafe extern "C" fn admits(module: *const Module, is_related: bool) -> bool {
    // A related library may be initialized after the one that asks.
    let choice = if is_related { Some(choice(module)) } else { CHOICE.get() };
    // SAFETY: the caller passes null or a module.
    choice.is_some_and(|choice| unsafe {
        choice.leader.map_or(Own::admits as _, |leader| leader.admits)(module, is_related)
    })
}

unsafe extern "C" fn find(name: *const u8, length: usize) -> usize {
    // SAFETY: the caller passes a name.
    unsafe { choice(std::ptr::null()).leader.map_or(Own::find as _, |leader| leader.find)(name, length) }
}

extern "C" fn thread_offset() -> isize {
    if is_in_library() { CHOICE.get().map_or(0, |choice| choice.used) } else { Own::thread_offset() }
}

#[unsafe(export_name = "rootward_abi_register")]
unsafe extern "C" fn register(module: *const Module) {
    let choice = choice(module);
    // The module may be in another image, which has no runtime of its own.
    rebind(module as usize, choice);
    // SAFETY: a module's constructor calls this, and every runtime has that function.
    unsafe {
        let Some(leader) = choice.leader else { return own_abi::register(module) };
        let address = (leader.find)(symbol::REGISTER.as_ptr(), symbol::REGISTER.len());
        std::mem::transmute::<usize, unsafe extern "C" fn(*const Module)>(address)(module);
    }
}

/// A library may have no module, but native code that calls the runtime.
extern "C" fn start() {
    choice(std::ptr::null());
}

rootward_platform::at_load!(start);

fn choice(module: *const Module) -> &'static Choice {
    CHOICE.get_or_init(|| {
        let given = Own::thread_offset();
        if !is_in_library() {
            return Choice { leader: None, given, used: given };
        }
        let choice = choose(module, given);
        rebind(&raw const CHOICE as usize, &choice);
        choice.leader.into_iter().for_each(follow);
        choice
    })
}

fn choose(module: *const Module, given: isize) -> Choice {
    let images = loader::images();
    // SAFETY: each copy advertises its `OFFERED`.
    let offered = |variable| unsafe { (*(variable as *const AtomicPtr<Runtime>)).load(Acquire).as_ref() };
    let others = images.iter().filter(|image| !image.contains(&raw const CHOICE as usize));
    let others: Vec<(&Image, &'static Runtime)> = others
        .flat_map(|image| image.advertised().into_iter().filter_map(offered).map(move |it| (image, it)))
        .collect();
    let holding = |address| others.iter().find(|(image, _)| image.contains(address));
    let following =
        |leader: &'static Runtime| Choice { leader: Some(leader), given, used: (leader.thread_offset)() };
    // SAFETY: the module is null or valid.
    let admits = |runtime: &Runtime, is_related| unsafe { (runtime.admits)(module, is_related) };

    let global = loader::global_definition(c"rootward_abi_register");
    if images[0].contains(global) {
        return following(holding(global).map_or_else(
            || give_up!("a library is newer than the runtime of its program; link the program afresh"),
            |&(_, runtime)| runtime,
        ));
    }
    if let Some(&(_, runtime)) = holding(loader::definition(c"rootward_abi_register"))
        && admits(runtime, true)
    {
        return following(runtime);
    }
    let is_related = |image: &Image| image.contains(global) || std::ptr::eq(image, &images[0]);
    let free = free_thread_state(given, |offset| others.iter().any(|it| (it.1.thread_offset)() == offset));
    let leader = others.iter().find(|(image, runtime)| is_related(image) && admits(runtime, true));
    match (leader.or_else(|| others.iter().find(|(_, runtime)| admits(runtime, free.is_none()))), free) {
        (Some((image, runtime)), _) => {
            image.keep_loaded();
            following(runtime)
        }
        (None, Some(used)) => Choice { leader: None, given, used },
        (None, None) => give_up!(
            "too many libraries need a heap of their own; compile them with the same --threads and --tags"
        ),
    }
}

/// The loader may have given several libraries the same array of thread states: see [`THREAD_BYTES`].
fn free_thread_state(given: isize, is_taken: impl Fn(isize) -> bool) -> Option<isize> {
    if given == 0 {
        return Some(0);
    }
    // SAFETY: this is the last word of the calling thread's first state.
    let spare = unsafe {
        *(thread_pointer().wrapping_add_signed(given + THREAD_BYTES as isize) as *const isize).sub(1)
    };
    (0..=spare).map(|index| given + index * THREAD_BYTES as isize).find(|&offset| !is_taken(offset))
}

/// Has the image that holds `address` use the chosen thread state.
fn rebind(address: usize, &Choice { given, used, .. }: &Choice) {
    let rebinds = |image: &Image| {
        // SAFETY: both are thread states, and only constructors of the runtime have run in the image.
        !image.contains(address) || unsafe { image.rebind_thread_local(given, used) }
    };
    if given != used && given != 0 && used != 0 && !loader::images().iter().all(rebinds) {
        give_up!(
            "cannot make a library share the heap: the system refuses to let its offset table be written"
        );
    }
}

fn follow(leader: &Runtime) {
    #[cfg(feature = "export-tracing")]
    let jumps = [
        own_abi::stubs::JUMPS,
        own_abi::JUMPS,
        crate::abi::allocator::JUMPS,
        own_api::JUMPS,
        #[cfg(not(feature = "typed-only"))]
        &[crate::abi::plain::JUMPS, &crate::boehm::jumps()].concat(),
    ]
    .concat();
    #[cfg(feature = "export-counted")]
    let jumps = [own_abi::JUMPS, own_api::JUMPS].concat();
    for (name, target) in jumps {
        // SAFETY: these are the bytes of a name.
        let found = unsafe { (leader.find)(name.as_ptr(), name.len()) };
        target.store(if found == 0 { missing as *mut () } else { found as *mut () }, Relaxed);
    }
}

extern "C" fn missing() {
    fatal!(
        "a library calls a function that the runtime in use lacks; link the program and its libraries afresh"
    );
}

//! The data that compiled code shares with the runtime, and the calls that the compiler adds.
//!
//! Nothing here may change within one [`VERSION`], and every runtime serves all earlier versions.

pub mod counted;
pub mod indirect;
pub mod linked;

use crate::Tags;

/// The ABI that this release compiles for.
pub const VERSION: u32 = 2;

/// The size of a reference, and the unit of masks and frame offsets, where this crate runs.
pub const WORD: u64 = size_of::<usize>() as u64;

/// The size of an object's header on either heap and any target. Objects' sizes and addresses are multiples of it.
pub const HEADER_BYTES: u64 = 8;

/// From version 2, on the tracing heap: set in an object's untagged address, this bit says that the
/// object is *exposed*. Code has its raw address, and may write references there with no barrier.
///
/// Passed to [`symbol::REMEMBER`], it has the whole object remembered. In a pinning slot, it also keeps
/// in place what the object refers to, since that code may hold copies of its words.
///
/// It is the top bit of a word.
pub const EXPOSED: u64 = 1 << (usize::BITS - 1);

/// The start of each thread's runtime state, in the thread-local variable [`symbol::THREAD`].
/// It is all zeros in a thread that the runtime has not met, which sends it down the slow paths.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Thread {
    /// Compiled code takes `n` bytes by adding `n` here, if the sum is at most `limit`.
    /// The memory between the two is zeroed and young.
    pub cursor: usize,
    /// See `cursor`.
    pub limit: usize,
    /// An address is young if `address - young_start < young_size`. Both may change at any safepoint.
    /// After a reference is stored at an address that is not young, compiled code calls [`symbol::REMEMBER`] if
    /// the reference is in the logged range. In version 1, that is the young range.
    pub young_start: usize,
    /// See `young_start`.
    pub young_size: usize,
    /// With threads: while this is zero, function entries and loops call [`symbol::ENTER`] or
    /// [`symbol::POLL`]. Other threads may clear it at any time.
    pub may_run: usize,
    /// The runtime's own.
    pub status: usize,
    /// From version 2, a reference is logged if `address - logged_start < logged_size`.
    pub logged_start: usize,
    /// See `logged_start`.
    pub logged_size: usize,
    /// From version 2, the innermost [`linked::Link`] of the running stack, or zero.
    pub frames: usize,
    /// From version 2, the address of the heads of the thread's free lists of [`cells`], or zero.
    pub free_lists: usize,
}

/// From version 2, the size of the whole of a thread's state. A shared library's [`symbol::THREAD`] may be an
/// array of states, so that libraries which the loader binds to the same one can still have a heap each.
/// The last word of the first state says how many more there are.
pub const THREAD_BYTES: usize = 128;

/// The 64 bits before the payload of an object that compiled code allocated on the tracing heap.
///
/// Bits 0-7 are the collector's and start as [`header::FRESH`]; bits 8-9 are the kind.
pub mod header {
    /// The collector's bits of a new object. The set bit tells a header from a forwarding address.
    pub const FRESH: u64 = 1;
    /// Where the two bits of the kind start.
    pub const KIND_SHIFT: u32 = 8;
    /// Bits 10-15 count the payload's words, and bit `16 + i` is set if word `i` is a reference.
    pub const KIND_RECORD: u64 = 0;
    /// Bits 16 and up count the payload's words, which are all references.
    pub const KIND_REFS: u64 = 1;
    /// Bits 16 and up count the payload's words, of which none is a reference.
    pub const KIND_BYTES: u64 = 2;
    /// Where a record's size starts.
    pub const RECORD_WORDS_SHIFT: u32 = 10;
    /// Where a record's mask, or an array's size, starts.
    pub const BODY_SHIFT: u32 = 16;
    /// The longest record that a header describes, and the longest payload allocated inline.
    /// Every payload has at least one word.
    pub const MAX_RECORD_WORDS: u64 = 48;

    /// The header of a record of 1 to [`MAX_RECORD_WORDS`] words. Mask bits past its end are dropped.
    #[inline]
    pub const fn record(words: u64, mask: u64) -> u64 {
        FRESH | words << RECORD_WORDS_SHIFT | (mask & ((1 << words) - 1)) << BODY_SHIFT
    }

    /// The header of an array of [`KIND_REFS`] or [`KIND_BYTES`].
    #[inline]
    pub const fn array(kind: u64, words: u64) -> u64 {
        FRESH | kind << KIND_SHIFT | words << BODY_SHIFT
    }
}

/// Where a module with [`flag::ALL_REFERENCES`] gets small objects. The head of a free list is zero, or the address
/// of the payload of an object that is complete. Its first word is the next head. The others are zero if it is an
/// array of references.
pub mod cells {
    use super::{HEADER_BYTES, header};

    /// What payloads are aligned to, and the step from one size of cell to the next.
    pub const GRANULE: u64 = 16;
    /// How many free lists there are.
    pub const CLASSES: usize = 64;
    /// The longest payload.
    pub const MAX_BYTES: u64 = CLASSES as u64 / 2 * GRANULE - HEADER_BYTES;

    /// The index of the list for a payload of [`header::KIND_REFS`] or [`header::KIND_BYTES`].
    #[inline]
    pub const fn class(bytes: u64, kind: u64) -> u64 {
        (bytes + HEADER_BYTES - 1) / GRANULE * 2 + (kind == header::KIND_BYTES) as u64
    }
}

/// The write barrier of a module with [`flag::ALL_REFERENCES`]. With no safepoint in between, each store of a word
/// that may be a reference goes with a store of 1 to byte `address / BYTES % COUNT` of [`symbol::CARD_TABLE`].
pub mod cards {
    /// The memory that one card covers.
    pub const BYTES: u64 = 256;
    /// The size of the table, which is such that the low 32 bits of an address decide.
    pub const COUNT: u64 = (1 << 32) / BYTES;
    /// The index of a byte after the table, which is 1 once a module without the flag has been loaded.
    pub const HAS_TYPED_MODULES: u64 = COUNT;
    /// The offset of two words after the table, between which every object lies, with the address just past it.
    pub const BOUNDS: u64 = COUNT + 8;
}

/// With [`flag::ALL_REFERENCES`], the value of a stack root at this address while its frame is calling native code.
/// Every word of the stack that is newer is then an ambiguous root, and exposes its object.
pub const fn native_call_mark(address: usize) -> usize {
    !address
}

/// The most bytes that one call of [`symbol::REFILL`] asks for.
pub const MAX_REFILL_BYTES: u64 = 1024;

/// Evenly spaced reference words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Run {
    /// The first word.
    pub offset: u32,
    /// How many there are.
    pub count: u32,
    /// Words from one to the next.
    pub stride: u32,
}

impl Run {
    /// The offset of each word.
    #[inline]
    pub fn words(self) -> impl Iterator<Item = usize> {
        (0..self.count as usize).map(move |index| self.offset as usize + index * self.stride as usize)
    }

    /// One past the last word.
    pub fn end(self) -> u64 {
        u64::from(self.offset) + u64::from(self.count.saturating_sub(1)) * u64::from(self.stride) + 1
    }
}

/// Memory outside the heap whose references are roots: `count` elements of `stride` words each.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Region {
    /// The first element.
    pub start: *mut usize,
    /// How many elements there are.
    pub count: usize,
    /// The size of an element in words.
    pub stride: usize,
    /// The references of one element.
    pub runs: *const Run,
    /// How many runs there are.
    pub run_count: usize,
}

impl Region {
    /// An array of so many references.
    pub fn of_references(start: *mut usize, count: usize) -> Self {
        static ONE_WORD: Run = Run { offset: 0, count: 1, stride: 1 };
        Self { start, count, stride: 1, runs: &ONE_WORD, run_count: 1 }
    }

    /// From version 2, stack memory with no runs is *ambiguous*: each word may or may not be a
    /// reference. It keeps alive and in place any object that it points into, and is never changed.
    #[inline]
    pub fn is_ambiguous(&self) -> bool {
        self.runs.is_null()
    }

    /// How many words it spans.
    #[inline]
    pub fn words(&self) -> usize {
        self.count * self.stride
    }
}

/// Describes one variable-sized stack allocation, in a list that starts in its function's frame.
#[derive(Debug)]
#[repr(C)]
pub struct DynamicRoots {
    /// The allocation before this one, or null.
    pub next: *const DynamicRoots,
    /// The allocation.
    pub region: Region,
}

/// What a constructor of each object file passes to [`symbol::REGISTER`].
#[derive(Debug)]
#[repr(C)]
pub struct Module {
    /// The [`VERSION`] it was compiled for, which decides the meaning of all that follows.
    pub version: u32,
    /// A union of [`flag`]s.
    pub flags: u32,
    /// Its tag scheme.
    pub tags: Tags,
    /// Its global roots. Several modules may list the same variable.
    pub globals: *const Region,
    /// How many regions `globals` has.
    pub global_count: usize,
    /// Writes the calling thread's thread-local roots. It neither polls nor collects.
    pub thread_locals: Option<unsafe extern "C" fn(*mut Region)>,
    /// How many regions `thread_locals` writes.
    pub thread_local_count: usize,
}

/// The bits of [`Module::flags`].
pub mod flag {
    /// Compiled for the tracing heap. With neither heap's bit, the collector is the user's.
    pub const TRACING: u32 = 1;
    /// Compiled for the counted heap.
    pub const COUNTED: u32 = 1 << 1;
    /// Compiled with polls and transitions.
    pub const THREADS: u32 = 1 << 2;
    /// Passes, returns or stores a pointer into, or one past, an object. Once such a module is
    /// loaded any root or field may hold one; until then all point to a payload's first word.
    pub const INTERIOR_POINTERS: u32 = 1 << 3;
    /// Has frames with pinning slots, which must be found before anything moves. From version 2, on the
    /// tracing heap, they are ambiguous: see [`super::Region::is_ambiguous`].
    pub const PINNING_FRAMES: u32 = 1 << 4;
    /// From version 2: compiled with `--references=all`. Once such a module is loaded no object moves, and every
    /// root and field is ambiguous. A word with [`super::header::FRESH`] alone may stand between objects, to align them.
    pub const ALL_REFERENCES: u32 = 1 << 5;
    /// From version 2, on the tracing heap: defines `main`.
    pub const MAIN: u32 = 1 << 6;
    /// From version 2: its frames are [`super::linked`], and have no maps. All modules of a program agree.
    pub const LINKED: u32 = 1 << 7;
    /// Has the user's barrier before writes. This and the next two are the same in all modules of a program.
    pub const BARRIER_BEFORE_WRITES: u32 = 1 << 8;
    /// Has the user's barrier after writes.
    pub const BARRIER_AFTER_WRITES: u32 = 1 << 9;
    /// Has the user's barrier on reads.
    pub const BARRIER_ON_READS: u32 = 1 << 10;
    /// All three.
    pub const BARRIERS: u32 = BARRIER_BEFORE_WRITES | BARRIER_AFTER_WRITES | BARRIER_ON_READS;
}

/// The functions by which a module gives the fast paths of the user's collector. They take and return plain
/// pointers, and never collect. `docs/own-collector.md` has their contract.
pub mod hook {
    /// Every name starts with this.
    pub const PREFIX: &str = "rootward_fast_";
    /// `(bytes, mask) -> object or null`. The names of the next two start with it.
    pub const ALLOC: &str = "rootward_fast_alloc";
    /// `(count) -> object or null`.
    pub const ALLOC_REFS: &str = "rootward_fast_alloc_refs";
    /// `(bytes) -> object or null`.
    pub const ALLOC_BYTES: &str = "rootward_fast_alloc_bytes";
    /// `() -> bool`: whether the thread must call the collector before it goes on.
    pub const POLL: &str = "rootward_fast_poll";
    /// `(slot, value, object)`, before the store of a reference.
    pub const BEFORE_STORE: &str = "rootward_fast_before_store";
    /// `(slot, value, object)`, after it.
    pub const AFTER_STORE: &str = "rootward_fast_after_store";
    /// `(slot, value, object) -> value`, after the load of a reference.
    pub const LOAD: &str = "rootward_fast_load";
    /// `(start, bytes, object)`, before any other write that may overwrite references.
    pub const BEFORE_WRITE: &str = "rootward_fast_before_write";
    /// `(start, bytes, object)`, after any other write that may write references.
    pub const AFTER_WRITE: &str = "rootward_fast_after_write";
    /// `(start, bytes, object)`, before any other read that may read references.
    pub const BEFORE_READ: &str = "rootward_fast_before_read";
    /// `(object)`, before code with no barriers gets its address.
    pub const EXPOSE: &str = "rootward_fast_expose";
}

/// Runtime symbols that the compiler emits or knows the meaning of.
///
/// Calls use the C convention, except those marked *cold*, which use LLVM's `preserve_most`: they
/// also keep every general register but `rax` (if it is the result) and `r11`, or but `x0`-`x8` and
/// `x16`-`x18`. The dynamic linker's lazy binding does not, so they are called through the GOT.
pub mod symbol {
    /// Every runtime symbol starts with this.
    pub const PREFIX: &str = "rootward_";

    /// `(bytes, mask) -> reference`.
    pub const ALLOC: &str = "rootward_alloc";
    /// `(count) -> reference`.
    pub const ALLOC_REFS: &str = "rootward_alloc_refs";
    /// `(bytes) -> reference`.
    pub const ALLOC_BYTES: &str = "rootward_alloc_bytes";
    /// `(reference)`: does nothing, but its object lives until the call. The compiler removes it.
    pub const KEEP_ALIVE: &str = "rootward_keep_alive";

    /// Every object defines it, in a COMDAT that is named for its configuration. So the linker
    /// keeps one copy if all agree, and otherwise finds a duplicate.
    pub const GUARD: &str = "rootward_abi_one_configuration";
    /// `(*const Module)`, before any other constructor of the module's image.
    pub const REGISTER: &str = "rootward_abi_register";
    /// `(*const Module)`, after every other destructor of the module's image.
    pub const UNREGISTER: &str = "rootward_abi_unregister";
    /// `(*const Region)`: makes a zeroed coroutine frame a root. The `Region` is copied; its runs last.
    pub const ADD_REGION: &str = "rootward_abi_add_region";
    /// `(start)`: ends that, and on the counted heap releases what it held. Null is ignored.
    pub const REMOVE_REGION: &str = "rootward_abi_remove_region";

    /// A [`super::Thread`] in static thread-local storage.
    pub const THREAD: &str = "rootward_abi_thread";
    /// `() -> *mut Thread`. On a target with no GC maps, no call is cold, and every object defines this and
    /// [`THREAD`] weakly. On Windows the runtime defines them, and this changes no register but the result.
    pub const THREAD_STATE: &str = "rootward_abi_thread_state";
    /// Cold, `(bytes) -> start`: takes so many zeroed young bytes, and may collect. The caller fills
    /// them with whole objects before its next safepoint, and stores to those with no barrier.
    pub const REFILL: &str = "rootward_abi_refill";
    /// Cold, `(slot)`: a logged reference was stored to this word, which may lie outside the heap.
    /// See also [`super::EXPOSED`]. Never collects.
    pub const REMEMBER: &str = "rootward_abi_remember";
    /// `(start, bytes)`: these bytes, in or outside the heap, were overwritten, and only their
    /// object's layout tells which are references. Never collects.
    pub const REMEMBER_RANGE: &str = "rootward_abi_remember_range";

    /// From version 2, `() -> start`: see [`super::cards`].
    pub const CARD_TABLE: &str = "rootward_abi_card_table";
    /// From version 2, `(start, bytes)`: marks the cards of these bytes. Never collects.
    pub const DIRTY_CARDS: &str = "rootward_abi_dirty_cards";
    /// From version 2, `(address)`: native code is about to write what this address leads to. If it lies in the heap,
    /// no collection relies on barriers any more. Never collects.
    pub const DISTRUST_BARRIERS: &str = "rootward_abi_distrust_barriers";
    /// From version 2, `(function)`: this native function, unless it is null, is about to get a word that may lead to
    /// the heap. The address is one more if [`WROTE_INDIRECTLY`] follows the call. Never collects.
    pub const CALLS_NATIVE: &str = "rootward_abi_calls_native";
    /// From version 2, `(reach, result, first, second, third)`: a function of [`super::indirect`] has returned this
    /// result, and had these operands. Result and first operand are -1 and 0 if the function was the program's own.
    /// Never collects.
    pub const WROTE_INDIRECTLY: &str = "rootward_abi_wrote_indirectly";
    /// From version 2, Boehm's function `GC_name` is this and `name`.
    pub const BOEHM_PREFIX: &str = "rootward_gc_";

    /// `(word, base)`: with tags, `word` was computed from the reference `base` and is leaving its
    /// function. Stops the program if it looks like an immediate, and otherwise acts on
    /// [`super::flag::INTERIOR_POINTERS`] if their addresses differ. Never collects.
    pub const ESCAPE: &str = "rootward_abi_escape";

    /// Cold, `()`: makes the thread a running one, and waits out any collection.
    pub const POLL: &str = "rootward_abi_poll";
    /// `()`: the same in the C convention, where the test is [`super::hook::POLL`].
    pub const WAIT: &str = "rootward_abi_wait";
    /// `(*mut [usize; ENTRY_WORDS]) -> bool`: like [`POLL`], at the entry of a function that foreign code
    /// may have called. If the thread was not running, saves its state and returns true.
    pub const ENTER: &str = "rootward_abi_enter";
    /// `(*const [usize; ENTRY_WORDS])`: restores that state as the function returns.
    pub const LEAVE: &str = "rootward_abi_leave";
    /// `(usize) -> usize`: the program's own `malloc` or the like passes 1 as it starts, and the result as it
    /// returns. In between, the thread ignores polls and transitions, even those of other modules.
    pub const IGNORE_SAFEPOINTS: &str = "rootward_abi_ignore_safepoints";
    /// The words that [`ENTER`] may fill.
    pub const ENTRY_WORDS: u64 = 8;
    /// `(*mut [usize; SUSPEND_WORDS])`: the caller is about to call foreign code. Until [`RESUME`], others
    /// may collect and walk this stack from the caller's frame, which stays as it is. The words are part of
    /// that frame, and the runtime's to use. Version 1 passes no argument.
    pub const SUSPEND: &str = "rootward_abi_suspend";
    /// The words that [`SUSPEND`] may use.
    pub const SUSPEND_WORDS: u64 = 4;
    /// `()`: like [`POLL`], after that foreign call returned or unwound.
    pub const RESUME: &str = "rootward_abi_resume";

    /// Counted heap, `(word)`: counts one more reference to the object that `word` points to, into or
    /// one past. Immediates and addresses outside the heap are ignored.
    pub const RETAIN: &str = "rootward_retain";
    /// Counted heap, `(word)`: counts one less, which may run destructors. Never unwinds.
    pub const RELEASE: &str = "rootward_release";
    /// Counted heap, from version 2, `(payload, mask: u32)`: [`RELEASE_KEEPING`] for the untagged start of an
    /// object's payload. The mask may be empty.
    pub const RELEASE_PAYLOAD: &str = "rootward_abi_release_payload";
    /// Counted heap, from version 2, `(word, kept: u32)`: retains the fields that a [`super::counted::Kept`]
    /// names, and then releases `word`.
    pub const RELEASE_KEEPING: &str = "rootward_abi_release_keeping";
    /// Counted heap, from version 2, `(*mut View)`: fills a [`super::counted::View`], if the heap has its
    /// addresses yet.
    pub const OPEN_VIEW: &str = "rootward_abi_open_view";
    /// Counted heap, `(word)`: the object's address is going where it has no count. Keeps it until the
    /// next allocation or collection, or 64 more of these calls. May run destructors.
    pub const DEFER_RELEASE: &str = "rootward_abi_linger";
    /// Counted heap, from version 2, `(start, count)`: the same for so many words that may be numbers.
    pub const DEFER_RELEASE_WORDS: &str = "rootward_abi_linger_words";
    /// Counted heap, `(slot, word)`: stores a word and hands over a count of it. If the slot is a root or
    /// a reference word of an object, releases what it held.
    pub const COUNTED_STORE: &str = "rootward_abi_counted_store";
    /// Counted heap, `(to, from, bytes)`: a `memmove` that retains what it writes over roots and the
    /// reference words of an object, and releases what they held. A null `from` stands for zeros.
    pub const COUNTED_COPY: &str = "rootward_abi_counted_copy";
    /// Counted heap, `(*const Region)`: retains every reference of a region.
    pub const RETAIN_REGION: &str = "rootward_abi_retain_region";
    /// Counted heap, `(*const Region)`: clears and releases every reference of a region.
    pub const RELEASE_REGION: &str = "rootward_abi_release_region";
    /// Counted heap, `(*const Region)`: like [`ADD_REGION`], for stack memory whose address escapes.
    /// If it is ambiguous, its words hold what [`COUNTED_STORE`] and [`COUNTED_COPY`] put there.
    pub const PUSH_REGION: &str = "rootward_abi_push_region";
    /// Counted heap, `(start)`: like [`REMOVE_REGION`], for the last one that this frame pushed.
    pub const POP_REGION: &str = "rootward_abi_pop_region";
    /// Counted heap, `(low, high)`: pops the regions that start below `high`. Those below `low`, the
    /// stack pointer, are gone already, and what they held is not released.
    pub const TRIM_REGIONS: &str = "rootward_abi_trim_regions";
    /// Counted heap, two words that objects define weakly: the callee of the `musttail` call that is
    /// under way, and the array that holds a count of each of its arguments, a word for each word of an
    /// argument with references. A function that makes such calls reads and clears the first on entry.
    pub const TAIL_CALL: &str = "rootward_abi_tail_call";
}

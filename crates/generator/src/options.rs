//! Which constructs a program may use.

use crate::random::Random;

/// The fields that every node has, and the length of a [`Place`]'s row.
pub const FIELDS: usize = 4;

/// How a program tells references from immediates. A scheme is declared by `@rootward_tags`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tags {
    /// Immediates are null and small integers.
    #[default]
    None,
    /// References have tag 1 or 3, and tag 0 is a fixnum.
    LowBits,
    /// References have `0x7ffd` in their top bits.
    NanBoxing,
}

/// Where a program runs, as far as its text depends on that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Platform {
    /// x86-64 and AArch64 Linux.
    #[default]
    Linux,
    /// RISC-V Linux. A seed's program prints the same as on the first.
    RiscV64,
    /// x86-64 Windows with MinGW. So it does here.
    Windows,
    /// WebAssembly, where a word has 32 bits.
    Wasm32,
}

/// Groups of constructs. The default is the core, which every program has: irreducible control
/// flow, derived pointers, immediates, cycles, globals, recursion and long argument lists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// References in structs, arrays, vectors and `cmpxchg` pairs, and loops that get vectorized.
    pub values: bool,
    /// Allocas of every sort, `sret`, `byval`, static and stack objects, atomics, masked accesses
    /// and `memcpy`.
    pub memory: bool,
    /// Indirect, variadic and tail calls, big and odd results, inline assembly, escaping interior
    /// pointers and callbacks from libc.
    pub calls: bool,
    /// `invoke`, landing pads and `resume`.
    pub exceptions: bool,
    /// `setjmp` and `longjmp`, which skip the releases of a counted heap.
    pub setjmp: bool,
    /// The tag scheme.
    pub tags: Tags,
    /// Gives every function a GC strategy and a frame pointer, and keeps references out of globals.
    pub statepoints: bool,
    /// Set by [`Self::on`].
    pub platform: Platform,
}

impl Options {
    /// Every group, without tags.
    pub fn all() -> Self {
        Self { values: true, memory: true, calls: true, exceptions: true, setjmp: true, ..Self::default() }
    }

    /// A mix of groups and a tag scheme. Leaving some groups out makes the others denser.
    pub fn for_seed(seed: u64) -> Self {
        let mut random = Random::new(!seed);
        Self {
            values: !random.one_in(3),
            memory: !random.one_in(3),
            calls: !random.one_in(3),
            exceptions: random.one_in(2),
            setjmp: random.one_in(4),
            tags: random.pick(&[Tags::None, Tags::None, Tags::LowBits, Tags::NanBoxing]),
            ..Self::default()
        }
    }

    /// Leaves out what the platform lacks.
    pub fn on(self, platform: Platform) -> Self {
        if platform != Platform::Wasm32 {
            return Self { platform, ..self };
        }
        let tags = if self.tags == Tags::NanBoxing { Tags::LowBits } else { self.tags };
        Self { platform, tags, exceptions: false, setjmp: false, ..self }
    }

    /// The bytes of a reference.
    pub(crate) fn word(&self) -> usize {
        if self.platform == Platform::Wasm32 { 4 } else { 8 }
    }

    /// The words of a node before its fields.
    pub(crate) fn head_words(&self) -> usize {
        24 / self.word()
    }

    /// The bytes of the smallest node.
    pub(crate) fn node_bytes(&self) -> usize {
        24 + FIELDS * self.word()
    }

    /// What the standard `gc.statepoint` form can express.
    pub fn statepoints() -> Self {
        Self { values: true, statepoints: true, ..Self::default() }
    }
}

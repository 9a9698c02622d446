//! What to compile for.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use rootward_map::Tags;

/// Who manages the heap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Heap {
    /// Rootward's moving collector.
    #[default]
    Tracing,
    /// Rootward's reference counting.
    Counted,
    /// The user's own collector.
    External,
}

impl Heap {
    /// The value of `--gc` that selects it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tracing => "tracing",
            Self::Counted => "rc",
            Self::External => "external",
        }
    }
}

/// How a collection finds the roots in frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Roots {
    /// By unwind tables and GC maps, at no cost to a call.
    Maps,
    /// By a list into which frames link themselves.
    Linked,
}

impl Roots {
    /// The value of `--roots` that selects it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Maps => "maps",
            Self::Linked => "linked",
        }
    }
}

/// Which values of a module may be references.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum References {
    /// Those of type `ptr addrspace(1)`.
    #[default]
    Typed,
    /// Any word, as with Boehm's collector, whose calls are then supplied. Nothing in the heap moves.
    All,
}

impl References {
    /// The value of `--references` that selects it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Typed => "typed",
            Self::All => "all",
        }
    }
}

/// Where the code will be loaded, which decides how it finds its thread's state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Destination {
    /// An executable or a shared library.
    #[default]
    Anywhere,
    /// The executable that holds the runtime.
    Executable,
    /// This process.
    Jit {
        /// From the thread pointer to the runtime's thread state.
        thread_offset: isize,
    },
}

/// The form of the output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Emit {
    /// An object file with its GC map.
    #[default]
    Object,
    /// Assembly for reading: the GC map is only made in objects.
    Assembly,
    /// The lowered IR as text.
    Ir,
    /// The lowered IR as bitcode.
    Bitcode,
}

/// A step of the pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Reading and verifying.
    Parse,
    /// Removing the traces of how the module was built.
    Canonicalize,
    /// Looking for lost roots.
    Check,
    /// Protecting references from the optimizer.
    Prepare,
    /// LLVM's optimizer.
    Optimize,
    /// Allocation, barriers and frames, or counting.
    Lower,
    /// Making standard statepoints.
    Rewrite,
    /// LLVM's back end.
    Codegen,
    /// Encoding the GC map.
    Map,
    /// Checking the lowered code and its object for lost roots.
    Verify,
}

impl Stage {
    /// The stage's name on the command line.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// A step that keeps references safe. Tests leave one out, to see that the verifier objects.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    LeafCode,
    Transitions,
    StrippedAttributes,
    DerivedPointers,
    SplitAggregates,
    DefinedReferences,
    TaggedObjects,
    InteriorPointers,
    PinnedWords,
    PinnedArguments,
    PinningFlag,
    Barriers,
    Exposures,
    OverwriteBarriers,
    ReadBarriers,
    AmbiguousMemory,
    StackMemory,
    DynamicList,
    ClearedMemory,
    StateRoots,
    SlotStores,
    ColdSpills,
    Reloads,
    LiveSets,
    Maps,
    Bundles,
    UnwindTables,
    ExposedBlock,
    NoInlining,
    Registration,
    GlobalRoots,
    Markers,
    Records,
    Links,
    Unlinks,
    SiteWords,
    UnlinkingPads,
    RestoredLists,
    Cards,
    WordSlots,
    UntypedMemory,
    CountedCopies,
    CountedStores,
}

/// One run of a pass, for the golden tests.
#[doc(hidden)]
pub struct PassRecord {
    pub name: String,
    /// The source file whose list has the pass.
    pub file: &'static str,
    /// The module's text.
    pub before: String,
    pub after: String,
}

/// All choices of one compilation.
#[derive(Clone, Debug)]
pub struct Options {
    /// From 0 to 3.
    pub level: u8,
    /// Who manages the heap.
    pub heap: Heap,
    /// Which values may be references.
    pub references: References,
    /// Whether several threads share the heap.
    pub threads: bool,
    /// How frames are found, instead of the target's usual way.
    pub roots: Option<Roots>,
    /// The tag scheme, for a module that does not declare it.
    pub tags: Option<Tags>,
    /// The target triple, instead of the module's.
    pub target: Option<String>,
    /// The processor, or `native`.
    pub cpu: String,
    /// Processor features, such as `+avx2`.
    pub features: String,
    /// Where the code will be loaded.
    pub destination: Destination,
    /// Whether it is sure to go into a shared library, whose functions a program may override.
    pub shared_library: bool,
    /// Whether findings that would be warnings are errors.
    pub strict: bool,
    /// Whether roots are lowered before the optimizer runs.
    pub lower_first: bool,
    /// Whether the map keeps the values of `deopt` bundles.
    pub deopt: bool,
    /// The name and the bytes of a module with the fast paths of the user's collector.
    pub fast_paths: Option<(String, Arc<[u8]>)>,
    /// Whether to canonicalize. Only tests of that stage switch it off.
    pub canonicalize: bool,
    /// The form of the output.
    pub emit: Emit,
    /// Whether to keep the IR after each stage.
    pub keep_stages: bool,
    /// Only for tests of the verifier.
    #[doc(hidden)]
    pub omitted: Option<Step>,
    /// Only for the golden tests.
    #[doc(hidden)]
    pub pass_observer: Option<Sender<PassRecord>>,
    /// Whether `check` reports for `rewrite`, and not for `compile`.
    pub checks_for_rewrite: bool,
    /// Whether to say what makes the program slower.
    pub gives_notes: bool,
}

impl Options {
    /// Whether the module is a plain one, in which any word may be a reference.
    /// Whether any pointer may be a reference.
    pub fn is_plain(&self) -> bool {
        self.references == References::All
    }

    pub(crate) fn lowers_before_optimizer(&self) -> bool {
        self.level > 0 && self.lower_first
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            level: 2,
            heap: Heap::default(),
            references: References::default(),
            threads: false,
            roots: None,
            tags: None,
            target: None,
            cpu: String::new(),
            features: String::new(),
            destination: Destination::default(),
            shared_library: false,
            strict: false,
            lower_first: false,
            deopt: false,
            fast_paths: None,
            canonicalize: true,
            emit: Emit::default(),
            keep_stages: false,
            omitted: None,
            pass_observer: None,
            checks_for_rewrite: false,
            gives_notes: false,
        }
    }
}

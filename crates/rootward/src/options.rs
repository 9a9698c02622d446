//! What to compile for.

use rootward_compiler::Destination;

use crate::{Emit, Heap, Input, References, Roots, Tags};

/// The choices of a compilation. All modules of a program need the same heap, threads, roots and tags.
///
/// ```
/// use rootward::{Heap, Options};
///
/// let options = Options::new().level(3).heap(Heap::Counted).tags("low:1,3".parse()?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options(pub(crate) rootward_compiler::Options);

impl Options {
    /// `-O2` on the tracing heap, for one thread and the module's own target.
    pub fn new() -> Self {
        Self::default()
    }

    /// How hard to optimize, from 0 to 3. More counts as 3.
    pub fn level(mut self, level: u8) -> Self {
        self.0.level = level.min(3);
        self
    }

    /// Who manages the heap.
    pub fn heap(mut self, heap: Heap) -> Self {
        self.0.heap = heap;
        self
    }

    /// Which values may be references. A module with [`References::All`] links with typed ones.
    pub fn references(mut self, references: References) -> Self {
        self.0.references = references;
        self
    }

    /// Whether several threads share the heap.
    pub fn threads(mut self, threads: bool) -> Self {
        self.0.threads = threads;
        self
    }

    /// How a collection finds the roots in frames. The default is [`Roots::Maps`] where the target has them.
    pub fn roots(mut self, roots: Roots) -> Self {
        self.0.roots = Some(roots);
        self
    }

    /// The tag scheme, for modules that have no `@rootward_tags`.
    pub fn tags(mut self, tags: Tags) -> Self {
        self.0.tags = Some(tags);
        self
    }

    /// The target triple, instead of the module's. With neither, the target is this computer.
    pub fn target(mut self, triple: impl Into<String>) -> Self {
        self.0.target = Some(triple.into());
        self
    }

    /// The processor, as `llc -mcpu` names it, or `native`.
    pub fn cpu(mut self, cpu: impl Into<String>) -> Self {
        self.0.cpu = cpu.into();
        self
    }

    /// Processor features, as for `llc -mattr`: `+avx2,-fma`.
    pub fn features(mut self, features: impl Into<String>) -> Self {
        self.0.features = features.into();
        self
    }

    /// Promises that the object will not go into a shared library, nor on Windows use the runtime's DLL, which
    /// makes allocation a little faster.
    pub fn executable_only(mut self, only: bool) -> Self {
        self.0.destination = if only { Destination::Executable } else { Destination::Anywhere };
        self
    }

    /// Whether findings that would be warnings are errors.
    pub fn strict(mut self, strict: bool) -> Self {
        self.0.strict = strict;
        self
    }

    /// Whether [`crate::check`] reports what [`crate::rewrite`] would lose, and not what compiling would.
    pub fn for_rewrite(mut self, for_rewrite: bool) -> Self {
        self.0.checks_for_rewrite = for_rewrite;
        self
    }

    /// Whether roots are lowered before LLVM's optimizer runs, and not after it.
    pub fn lower_first(mut self, first: bool) -> Self {
        self.0.lower_first = first;
        self
    }

    /// Whether the map keeps the values of `deopt` bundles, for the crate `rootward-roots` to read.
    pub fn deopt(mut self, keep: bool) -> Self {
        self.0.deopt = keep;
        self
    }

    /// A module that defines the fast paths of the user's collector, for [`Heap::External`].
    pub fn fast_paths(mut self, Input(module): Input) -> Self {
        self.0.fast_paths = Some((module.name, module.bytes.into()));
        self
    }

    /// The form of [`crate::Output::bytes`].
    pub fn emit(mut self, emit: Emit) -> Self {
        self.0.emit = emit;
        self
    }

    /// Whether to fill [`crate::Output::stages`].
    pub fn keep_stages(mut self, keep: bool) -> Self {
        self.0.keep_stages = keep;
        self
    }

    /// Only the test that canonicalization is needed switches it off.
    #[doc(hidden)]
    pub fn canonicalize(mut self, canonicalize: bool) -> Self {
        self.0.canonicalize = canonicalize;
        self
    }
}

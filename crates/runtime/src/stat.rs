//! The figures that a heap keeps.

macro_rules! stats {
    ($($(#[$doc:meta])* $name:ident $label:literal,)*) => {
        /// `rootward_stat_id`, in the same order. A figure that a heap does not keep is 0.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        #[repr(u32)]
        pub enum Stat {
            $($(#[$doc])* $name,)*
        }

        const ALL: &[(Stat, &str)] = &[$((Stat::$name, $label)),*];
    };
}

stats! {
    /// Bytes allocated since the start, headers included.
    AllocatedBytes "allocated bytes",
    /// Tracing: bytes that survived the last full collection. Counted: bytes in use now.
    LiveBytes "live bytes",
    /// The same in objects.
    LiveObjects "live objects",
    /// What counts against the limit.
    HeapBytes "heap bytes",
    /// The most that has been.
    PeakHeapBytes "peak heap bytes",
    /// The limit.
    MaxHeapBytes "max heap bytes",
    /// The sum of the reported external memory.
    ExternalBytes "external bytes",
    /// The length of all pauses together.
    PauseNanoseconds "pause nanoseconds",
    /// The length of the longest.
    LongestPauseNanoseconds "longest pause nanoseconds",
    /// Collections of the nursery alone.
    MinorCollections "minor collections",
    /// Collections of the whole tracing heap.
    FullCollections "full collections",
    /// Bytes that collections have copied.
    MovedBytes "moved bytes",
    /// Stack frames that collections have walked.
    ScannedFrames "scanned frames",
    /// Finalizers that are due.
    PendingFinalizers "pending finalizers",
    /// 1 if the counted heap looks for cycles by itself.
    CycleEnabled "cycle collection enabled",
    /// How often it has looked.
    CycleRuns "cycle collections",
    /// The objects that this has freed.
    CycleCollected "objects freed from cycles",
    /// The number of suspects at which it looks next.
    CycleThreshold "cycle threshold",
    /// The number of suspects now.
    CycleSuspects "cycle suspects",
}

impl Stat {
    pub(crate) fn from_id(id: u32) -> Option<Self> {
        ALL.get(id as usize).map(|&(stat, _)| stat)
    }

    /// Prints every figure that the heap keeps, for `ROOTWARD_STATS`.
    pub(crate) fn print_all(figure: impl Fn(Self) -> Option<u64>) {
        for &(stat, label) in ALL {
            if let Some(value) = figure(stat) {
                say!("{label}: {value}");
            }
        }
    }
}

//! The ways to build and run a program.

use crate::random::Random;

/// One build of a program. It runs under both stress modes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Configuration {
    /// Whether it is for AArch64, under qemu. Otherwise it is for this computer.
    pub emulated: bool,
    level: usize,
    heap: &'static str,
    /// One more flag for `rootward build`, or nothing.
    extra: &'static str,
    verifies_heap: bool,
}

impl Configuration {
    /// The one that a seed picks.
    pub fn for_seed(seed: u64) -> Self {
        let mut random = Random::new(!seed);
        let heap = random.pick(&["tracing", "tracing", "tracing", "rc", "rc"]);
        let extra = random.pick(&["", "", "", "", "", "--lower-first", "--threads"]);
        Self {
            emulated: random.one_in(4),
            level: random.pick(&[0, 0, 1, 2, 2, 2, 3]),
            heap,
            // The counted heap serves one thread.
            extra: if (heap, extra) == ("rc", "--threads") { "" } else { extra },
            verifies_heap: random.one_in(2),
        }
    }

    /// Each level on each heap and target, and `--threads` and `--lower-first` at `-O2`.
    pub fn all() -> Vec<Self> {
        let plain = (0..4).flat_map(|level| [(level, "tracing", ""), (level, "rc", "")]);
        let others =
            [(2, "tracing", "--threads"), (2, "tracing", "--lower-first"), (2, "rc", "--lower-first")];
        let builds = plain.chain(others).flat_map(|(level, heap, extra)| {
            [false, true].map(|emulated| Self { emulated, level, heap, extra, verifies_heap: level % 2 == 0 })
        });
        builds.collect()
    }

    /// A plain program takes the tracing heap, and no other flag than `--threads`.
    pub(super) fn build_flags(&self, is_plain: bool) -> String {
        if is_plain {
            let threads = if self.extra.is_empty() { "" } else { " --threads" };
            return format!("-O{} --references=all{threads}", self.level);
        }
        format!("-O{} --gc={} {}", self.level, self.heap, self.extra).trim_end().to_owned()
    }

    /// The shell commands that run `./program`.
    pub(super) fn runs(&self) -> [String; 3] {
        let verify = if self.verifies_heap { " ROOTWARD_VERIFY=1" } else { "" };
        let emulator = if self.emulated { " qemu-aarch64 -L /usr/aarch64-linux-gnu" } else { "" };
        ["1", "minor", "marking"]
            .map(|stress| format!("env ROOTWARD_STRESS={stress}{verify}{emulator} ./program"))
    }
}

//! The `ROOTWARD_*` environment variables, read once. A bad value ends the program, and an unknown
//! name is reported.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::LazyLock;

use rootward_platform::os::process;

const PREFIX: &str = "ROOTWARD_";
const NAMES: &str = "STRESS, VERIFY, CHECK_WALK, STATS, LOG, SNAPSHOT, PROFILE, PROFILE_INTERVAL, TRACE, \
    MAX_HEAP, SOFT_LIMIT, GROWTH, PAUSE_TARGET, GC_THREADS and NURSERY";

const MAX_PROFILE_INTERVAL: usize = 1 << 30;
const STRESS_VALUES: &str =
    "0, 1, minor, marking, parallel or an interval such as 1000, or several with commas between";

/// What every allocation does first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stress {
    #[default]
    Off,
    /// A minor collection, so that objects stay old and barriers matter.
    Minor,
    /// The same, and the smallest step of a marking that never stops and moves all it can.
    Marking,
    /// A collection that moves all it can.
    Full,
}

/// A file that the runtime is to write. `%p` in its name stands for the number of the process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    /// The folder and the process in which the program started.
    folder: PathBuf,
    process: u32,
    name: PathBuf,
}

impl Destination {
    /// There is none in a program that could overwrite files which its user may not.
    fn new(name: &OsStr) -> Option<Self> {
        (!process::is_privileged()).then(|| Self {
            folder: std::env::current_dir().unwrap_or_default(),
            process: process::id(),
            name: name.into(),
        })
    }

    fn around_number(&self) -> Option<(&str, &str)> {
        let name = self.name.to_str()?;
        let start = name.as_bytes().windows(2).position(|pair| pair == b"%p")?;
        Some((name.get(..start)?, name.get(start + 2..)?))
    }

    pub fn path(&self) -> PathBuf {
        let numbered =
            self.around_number().map(|(before, after)| format!("{before}{}{after}", process::id()));
        self.folder.join(numbered.map_or_else(|| self.name.clone(), PathBuf::from))
    }

    /// Whether it is this process's own, and not that of the parent from which it was forked.
    pub fn is_own(&self) -> bool {
        self.process == process::id() || self.around_number().is_some()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub stress: Stress,
    /// Only one in so many allocations is stressed.
    pub stress_interval: usize,
    /// Helper threads take part in every collection, however short.
    pub forces_helpers: bool,
    /// Check the heap at every collection, and the stack walker against the system's unwinder.
    pub verify: bool,
    /// Print figures at exit.
    pub stats: bool,
    /// Print a line for each collection.
    pub log: bool,
    pub snapshot: Option<Destination>,
    pub profile: Option<Destination>,
    /// In bytes.
    pub profile_interval: Option<usize>,
    pub trace: Option<Destination>,
    pub max_heap: Option<usize>,
    pub soft_limit: Option<usize>,
    /// In percent.
    pub growth: Option<usize>,
    /// In microseconds.
    pub pause_target: Option<usize>,
    /// How many threads may collect at once.
    pub gc_threads: Option<usize>,
    /// A fixed size for the nursery.
    pub nursery: Option<usize>,
}

/// This process's settings.
pub fn settings() -> &'static Settings {
    static SETTINGS: LazyLock<Settings> = LazyLock::new(Settings::from_environment);
    &SETTINGS
}

impl Settings {
    fn from_environment() -> Self {
        let mut settings = Self::default();
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy();
            let Some(setting) = name.strip_prefix(PREFIX).filter(|_| !value.is_empty()) else { continue };
            match settings.set(setting, &value) {
                Ok(true) => {}
                Ok(false) => say!("{name} is not a setting; those that start with {PREFIX} are {NAMES}"),
                Err(expected) => give_up!("{name} is {:?}, but must be {expected}", value.to_string_lossy()),
            }
        }
        settings
    }

    /// Returns whether the name is known, or what its value should have been.
    fn set(&mut self, name: &str, raw: &OsStr) -> Result<bool, &'static str> {
        let value = &*raw.to_string_lossy();
        match name {
            "STRESS" => self.set_stress(value).ok_or(STRESS_VALUES)?,
            "VERIFY" => self.verify = switch(value)?,
            "STATS" => self.stats = switch(value)?,
            "LOG" => self.log = switch(value)?,
            "SNAPSHOT" => self.snapshot = Destination::new(raw),
            "PROFILE" => self.profile = Destination::new(raw),
            "PROFILE_INTERVAL" => self.profile_interval = Some(size(value)?.min(MAX_PROFILE_INTERVAL)),
            "TRACE" => self.trace = Destination::new(raw),
            "MAX_HEAP" => self.max_heap = Some(size(value)?),
            "SOFT_LIMIT" => self.soft_limit = Some(size(value)?),
            "GROWTH" => {
                self.growth =
                    Some(number(value.trim_end_matches('%')).ok_or("a percentage above 0, such as 100")?)
            }
            "PAUSE_TARGET" => {
                self.pause_target = Some(microseconds(value).ok_or("a time such as 500us, 10ms or 1s")?)
            }
            "GC_THREADS" => {
                self.gc_threads =
                    Some(number(value).filter(|&threads| threads <= 256).ok_or("a number from 1 to 256")?)
            }
            "NURSERY" => self.nursery = Some(size(value)?),
            // The stack walker reads this one itself.
            "CHECK_WALK" => _ = switch(value)?,
            // These belong to Rootward's own build and tests.
            _ => return Ok(["CROSS_RUST", "SHARED"].contains(&name) || name.starts_with("TEST_")),
        }
        Ok(true)
    }

    fn set_stress(&mut self, value: &str) -> Option<()> {
        let (mut stress, mut interval, mut forces_helpers) = (None, 1, false);
        for word in value.split(',') {
            match word {
                "0" => stress = Some(Stress::Off),
                "minor" => stress = Some(Stress::Minor),
                "marking" => stress = Some(Stress::Marking),
                "parallel" => forces_helpers = true,
                _ => interval = number(word)?,
            }
        }
        (self.stress, self.stress_interval, self.forces_helpers) =
            (stress.unwrap_or(Stress::Full), interval, forces_helpers);
        Some(())
    }
}

/// It is not zero.
fn number(value: &str) -> Option<usize> {
    value.parse().ok().filter(|&number| number > 0)
}

fn microseconds(value: &str) -> Option<usize> {
    let units = [("us", 1), ("ms", 1000), ("s", 1_000_000)];
    units.iter().find_map(|&(unit, factor)| number(value.strip_suffix(unit)?)?.checked_mul(factor))
}

fn switch(value: &str) -> Result<bool, &'static str> {
    match value {
        "0" => Ok(false),
        "1" => Ok(true),
        _ => Err("0 or 1"),
    }
}

fn size(value: &str) -> Result<usize, &'static str> {
    let digits = value.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let unit = match value[digits.len()..].to_ascii_uppercase().as_str() {
        "" | "B" => Some(1),
        "K" | "KB" | "KIB" => Some(1 << 10),
        "M" | "MB" | "MIB" => Some(1 << 20),
        "G" | "GB" | "GIB" => Some(1 << 30),
        "T" | "TB" | "TIB" => 1usize.checked_shl(40),
        _ => None,
    };
    let bytes = unit.and_then(|unit| digits.parse::<usize>().ok()?.checked_mul(unit));
    bytes.filter(|&bytes| bytes > 0).ok_or("a size such as 512M or 4G")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_binary_units() {
        assert_eq!(size("4096"), Ok(4096));
        assert_eq!(size("512m"), Ok(512 << 20));
        assert_eq!(size("4GiB"), Ok(4 << 30));
        for bad in ["0", "-1", "M", "1.5G", "12Q", "99999999999T", "1 G"] {
            assert!(size(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn mistyped_names_and_values_are_noticed() {
        let mut settings = Settings::default();
        assert_eq!(settings.set("STRES", "1".as_ref()), Ok(false));
        assert_eq!(settings.set("STRESS", "yes".as_ref()), Err(STRESS_VALUES));
        assert_eq!(settings, Settings::default());
    }
}

//! `ROOTWARD_TRACE`: the collector's work on each thread, in the Trace Event format.
//!
//! The file is an array of JSON, which readers accept without its end, so a program that crashes leaves all but the
//! last events. It is opened for each write, since the program may close descriptors that it does not know.
//! Helper threads add events too, so that allocates nothing.

use std::fmt::{Arguments, Write};
use std::fs::OpenOptions;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

use rootward_platform::os::process::{self, keeping_errno};
use rootward_platform::os::threads::ThreadId;

use super::output;
use crate::settings::settings;

const BUFFER_BYTES: usize = 64 << 10;
const MAX_EVENT_BYTES: usize = 512;
/// Events wait in the buffer only until one comes so long after the last write.
const MAX_DELAY: Duration = Duration::from_millis(200);

struct Timeline {
    path: PathBuf,
    origin: Instant,
    written: Instant,
    buffer: String,
    is_created: bool,
    /// A pointer, so that the linker drops all code for files from a program that cannot start a timeline.
    flush: fn(&mut Self),
}

static TIMELINE: Mutex<Option<Timeline>> = Mutex::new(None);
/// The process that writes it, or zero. A forked child must keep away, since it may have inherited the lock taken.
static PROCESS: AtomicU32 = AtomicU32::new(0);
/// The thread that has most lately stopped for a collection, or zero.
static LAST_TO_STOP: AtomicU64 = AtomicU64::new(0);

#[inline(always)]
pub fn is_on() -> bool {
    PROCESS.load(Relaxed) != 0
}

fn lock() -> Option<MutexGuard<'static, Option<Timeline>>> {
    (is_on() && PROCESS.load(Relaxed) == process::id())
        .then(|| TIMELINE.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Starts the timeline, if there is to be one. Only the first call counts.
pub fn start() {
    static ONCE: Once = Once::new();
    let Some(destination) = &settings().trace else { return };
    ONCE.call_once(|| {
        let (path, now) = (destination.path(), Instant::now());
        let (mut buffer, process) = (String::with_capacity(BUFFER_BYTES), process::id());
        _ = write!(
            buffer,
            r#"[{{"ph":"M","name":"process_name","pid":{process},"args":{{"name":"Rootward"}}}}"#
        );
        let mut timeline =
            Timeline { path, origin: now, written: now, buffer, is_created: false, flush: Timeline::write };
        PROCESS.store(process, Relaxed);
        // WASI has no files yet while a module's constructor runs.
        if !cfg!(portable) {
            timeline.write();
        }
        *TIMELINE.lock().unwrap_or_else(PoisonError::into_inner) = Some(timeline);
    });
}

/// Ends the file. Later events are dropped.
pub fn finish() {
    if let Some(mut timeline) = lock().and_then(|mut timeline| timeline.take()) {
        timeline.buffer.push_str("]\n");
        (timeline.flush)(&mut timeline);
        PROCESS.store(0, Relaxed);
    }
}

impl Timeline {
    fn write(&mut self) {
        keeping_errno(|| {
            let file = match std::mem::replace(&mut self.is_created, true) {
                true => rootward_platform::os::output::open(&self.path, OpenOptions::new().append(true)),
                false => output::create(&self.path),
            };
            let bytes = self.buffer.as_bytes();
            if let Err(error) = file.and_then(|file| rootward_platform::os::output::write(&file, bytes))
                && PROCESS.swap(0, Relaxed) != 0
            {
                output::report("timeline", &self.path, &error);
            }
        });
        self.buffer.clear();
        self.written = Instant::now();
    }
}

/// Adds an event of the calling thread, which lasts from `began` until now if its `phase` is `X`.
#[cold]
fn add(phase: char, name: &str, began: Option<Instant>, arguments: Arguments) {
    let (now, thread) = (Instant::now(), ThreadId::current().number());
    let Some(mut timeline) = lock() else { return };
    let Some(timeline) = timeline.as_mut() else { return };
    let Timeline { origin, buffer, .. } = timeline;
    let (process, start) = (PROCESS.load(Relaxed), began.unwrap_or(now));
    _ = write!(
        buffer,
        ",\n{{\"ph\":\"{phase}\",\"cat\":\"gc\",\"name\":\"{name}\",\"pid\":{process},\"tid\":{thread}"
    );
    for (key, time) in
        [("ts", start - *origin), ("dur", now - start)].iter().take(1 + usize::from(began.is_some()))
    {
        let nanoseconds = time.as_nanos() as u64;
        _ = write!(buffer, ",\"{key}\":{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
    }
    _ = write!(buffer, ",\"args\":{{{arguments}}}}}");
    if buffer.len() > BUFFER_BYTES - MAX_EVENT_BYTES || now - timeline.written > MAX_DELAY {
        (timeline.flush)(timeline);
    }
}

/// Records what the calling thread has done since `began`. The arguments are members of an object of JSON.
#[inline]
pub fn slice(name: &str, began: Instant, arguments: Arguments) {
    if is_on() {
        add('X', name, Some(began), arguments);
    }
}

/// A phase of the calling thread, which lasts until this is dropped.
#[must_use]
pub struct Phase {
    name: &'static str,
    began: Option<Instant>,
}

#[inline]
pub fn phase(name: &'static str) -> Phase {
    Phase { name, began: is_on().then(Instant::now) }
}

impl Drop for Phase {
    #[inline]
    fn drop(&mut self) {
        if self.began.is_some() {
            add('X', self.name, self.began, format_args!(""));
        }
    }
}

/// Records what counts against the heap's limit now.
pub fn heap_size(bytes: usize) {
    if is_on() {
        add('C', "heap", None, format_args!(r#""bytes":{bytes}"#));
    }
}

pub fn name_thread(name: &str) {
    if is_on() {
        add('M', "thread_name", None, format_args!(r#""name":"{name}""#));
    }
}

/// Notes that the calling thread is stopping, because another is waiting for that.
pub fn note_stop() {
    if is_on() {
        LAST_TO_STOP.store(ThreadId::current().number(), Relaxed);
    }
}

/// The wait of a thread for the others to stop.
pub struct Stopping(Option<Instant>);

impl Stopping {
    pub fn begin() -> Self {
        LAST_TO_STOP.store(0, Relaxed);
        Self(is_on().then(Instant::now))
    }

    /// The last thread is the calling one if it has waited for no other.
    pub fn end(self) {
        if self.0.is_some() {
            let last = Some(LAST_TO_STOP.load(Relaxed)).filter(|&thread| thread != 0);
            let last = last.unwrap_or_else(|| ThreadId::current().number());
            add('X', "stopping the world", self.0, format_args!(r#""last thread":{last}"#));
        }
    }
}

//! A line on the terminal that says what a long command is doing.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

/// Work that ends sooner shows nothing.
const QUIET: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(250);
const CLEAR_LINE: &str = "\r\x1b[K";

/// Does `work`, and meanwhile shows `status` with the time so far. The line is gone afterwards.
pub fn showing<T>(status: impl Fn() -> String + Send, work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() || std::env::var_os("TERM").is_some_and(|kind| kind == "dumb") {
        return work();
    }
    let (working, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        // If the system refuses a thread, the work goes on without the line.
        let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
            let (start, mut wait) = (Instant::now(), QUIET);
            while ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                eprint!("{CLEAR_LINE}{}, {} s", status(), start.elapsed().as_secs());
                wait = TICK;
            }
            if wait == TICK {
                eprint!("{CLEAR_LINE}");
            }
        });
        let _until_done = working;
        work()
    })
}

//! The collector's own threads. They start when a collection has had work for them, and end when none has
//! for a while.
//!
//! A helper is only ever invited. A collection waits for the work that a helper has taken, but never for a
//! helper to come, so it goes on as well if there are none.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rootward_platform::os::process;
use rootward_platform::os::threads::Worker;

use crate::observe::timeline;
use crate::settings::{Stress, settings};

/// By default no more threads collect than this, since they share their work through one lock.
const MAX_DEFAULT_THREADS: usize = 8;
/// An idle helper ends after this, so that it does not keep alive a process whose own threads have ended.
const IDLE_TIME: Duration = Duration::from_secs(1);

/// Does shared work, and returns when there is none.
type Task = &'static (dyn Fn() + Sync);

pub struct Board {
    /// The work of a pause, and how many helpers are at it.
    urgent: Option<Task>,
    visitors: usize,
    /// The work for any other time.
    background: Option<Task>,
    invitations: usize,
    /// How many helpers there are, and how many of them are asleep.
    living: usize,
    idle: usize,
    /// They are joined once all have ended.
    threads: Vec<Worker>,
    is_closed: bool,
}

static BOARD: Mutex<Board> = Mutex::new(Board {
    urgent: None,
    visitors: 0,
    background: None,
    invitations: 0,
    living: 0,
    idle: 0,
    threads: Vec::new(),
    is_closed: false,
});
static INVITED: Condvar = Condvar::new();
static IS_URGENT: AtomicBool = AtomicBool::new(false);
/// How many helpers an invitation has asked for, if there were fewer.
static WANTED: AtomicUsize = AtomicUsize::new(0);

pub fn board() -> MutexGuard<'static, Board> {
    BOARD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How many threads may collect at once, the program's own included.
pub fn max_threads() -> usize {
    static THREADS: LazyLock<usize> = LazyLock::new(|| match settings().gc_threads {
        Some(threads) => threads,
        None if settings().forces_helpers => 3,
        None if settings().stress != Stress::Off => 1,
        None => process::cores().min(MAX_DEFAULT_THREADS),
    });
    *THREADS
}

/// Sees to it that so many helpers are at work, as far as they exist.
pub fn invite(helpers: usize) {
    let mut board = board();
    WANTED.fetch_max(if board.living < helpers { helpers } else { 0 }, Relaxed);
    let more = helpers.min(board.living).saturating_sub(board.living - board.idle + board.invitations);
    board.invitations += more;
    drop(board);
    (0..more).for_each(|_| INVITED.notify_one());
}

/// Starts the helpers that were missed. The world is not stopped, since that may take the C library's locks.
#[inline]
pub fn start_wanted() {
    if WANTED.load(Relaxed) > 0 {
        let (wanted, mut board) = (WANTED.swap(0, Relaxed), board());
        if board.living == 0 {
            board.threads.drain(..).for_each(Worker::join);
        }
        while board.living < wanted
            && !board.is_closed
            && let Some(thread) = Worker::start(serve)
        {
            board.threads.push(thread);
            board.living += 1;
        }
    }
}

pub fn set_background(task: Task) {
    board().background = Some(task);
}

/// Whether a helper should leave its background work for that of a pause.
pub fn is_urgent() -> bool {
    IS_URGENT.load(Relaxed)
}

/// Runs `own`. Meanwhile, helpers that are invited run `task`.
pub fn alongside(task: &(dyn Fn() + Sync), own: impl FnOnce()) {
    // SAFETY: the task is withdrawn, and its last visitor has left, before this returns.
    board().urgent = Some(unsafe { std::mem::transmute::<&(dyn Fn() + Sync), Task>(task) });
    IS_URGENT.store(true, Relaxed);
    own();
    IS_URGENT.store(false, Relaxed);
    board().urgent = None;
    while board().visitors > 0 {
        std::thread::yield_now();
    }
}

fn serve() {
    timeline::name_thread("collector");
    let mut board = board();
    while !board.is_closed {
        let urgent = board.urgent;
        board.visitors += usize::from(urgent.is_some());
        let task = urgent.or(board.background);
        drop(board);
        task.into_iter().for_each(|task| task());
        board = self::board();
        board.visitors -= usize::from(urgent.is_some());
        if urgent.is_some() != board.urgent.is_some() {
            continue;
        }
        board.idle += 1;
        let is_unneeded = |board: &mut Board| board.invitations == 0 && !board.is_closed;
        board = INVITED
            .wait_timeout_while(board, IDLE_TIME, is_unneeded)
            .unwrap_or_else(PoisonError::into_inner)
            .0;
        board.idle -= 1;
        let Some(rest) = board.invitations.checked_sub(1) else { break };
        board.invitations = rest;
    }
    board.living -= 1;
}

/// Has the helpers end once they have no work, and lets no more start. Returns them, to be joined.
pub fn close() -> Vec<Worker> {
    let mut board = board();
    board.is_closed = true;
    if board.idle > 0 {
        INVITED.notify_all();
    }
    std::mem::take(&mut board.threads)
}

impl Board {
    /// The child of a `fork` has none of the threads.
    pub fn forget_threads(&mut self) {
        self.threads.clear();
        (self.living, self.idle, self.invitations) = (0, 0, 0);
    }
}

//! Reports the statements that the program runs with SQLite, and the time that they take in it.
//!
//! An interpreter loads SQLite where no exported wrapper could find it again. So the imports of its
//! functions are redirected, in each library as soon as the program has loaded that.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::transmute;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicUsize};

use stackglass_protocols::database::TextId;
use stackglass_protocols::sql::{Backslash, Dialect, MAX_TEXT, Statement};
use stackglass_ring::requests::{SQLITE_BEGAN, SQLITE_CONTINUED, SqliteSteps};
use stackglass_ring::settings::QUERIES;

use super::{has_setting, report_value, statements};
use crate::imports::{self, Importer, Progress, Redirection};
use crate::request_state::SqliteState;
use crate::thread::{self, Thread};
use crate::{arch, session, sys};

const SQLITE_ROW: c_int = 100;
/// The time of further rows is reported once it adds up to so many nanoseconds.
const MOST_UNREPORTED: u64 = 1_000_000;

type Handle = *mut c_void;
type Step = unsafe extern "C" fn(Handle) -> c_int;
type Exec = unsafe extern "C" fn(Handle, *const c_char, Handle, Handle, Handle) -> c_int;
type Sql = unsafe extern "C" fn(Handle) -> *const c_char;

/// The functions of the first copy of SQLite that was found. No other copy is watched.
static STEP: AtomicUsize = AtomicUsize::new(0);
static EXEC: AtomicUsize = AtomicUsize::new(0);
static SQL: AtomicUsize = AtomicUsize::new(0);
static IS_BUSY: AtomicUsize = AtomicUsize::new(0);

arch::dlsym_after!(before_dlsym);

/// A program looks up a library's entry point as soon as it has loaded it. Returns the real `dlsym`.
extern "C" fn before_dlsym(handle: Handle) -> usize {
    static REAL: AtomicUsize = AtomicUsize::new(0);
    if REAL.load(Relaxed) == 0 {
        // SAFETY: the names are C strings.
        let real = unsafe {
            libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), arch::OLDEST_GLIBC.as_ptr())
        };
        REAL.store(real as usize, Relaxed);
    }
    if handle != libc::RTLD_NEXT && handle != libc::RTLD_DEFAULT {
        watch_new_objects();
    }
    REAL.load(Relaxed)
}

/// Not for a signal handler.
pub(super) fn watch_new_objects() {
    static PROGRESS: Progress = Progress::new();
    /// The process in which a thread is redirecting, or 0.
    static REDIRECTING: AtomicU32 = AtomicU32::new(0);
    if !has_setting(QUERIES) || REDIRECTING.swap(sys::pid(), Acquire) == sys::pid() {
        return;
    }
    imports::redirect(&PROGRESS, |importer, name| {
        let (real, replacement) = match name {
            b"sqlite3_step" => (&STEP, step as *const () as usize),
            b"sqlite3_exec" => (&EXEC, exec as *const () as usize),
            _ => return None,
        };
        // The library runs statements of its own, to read the schema for example.
        (!importer.file_name().starts_with(b"libsqlite3") && uses_watched_copy(importer))
            .then(|| Redirection { real: real.load(Relaxed), replacement })
    });
    REDIRECTING.store(0, Release);
}

fn uses_watched_copy(importer: &Importer) -> bool {
    let functions = [
        (&SQL, c"sqlite3_sql"),
        (&IS_BUSY, c"sqlite3_stmt_busy"),
        (&EXEC, c"sqlite3_exec"),
        (&STEP, c"sqlite3_step"),
    ];
    let found = functions.map(|(_, name)| importer.resolve(name).unwrap_or(0));
    if STEP.load(Relaxed) == 0 && !found.contains(&0) && imports::keep_loaded(found[0]) {
        functions.iter().zip(found).for_each(|((real, _), address)| real.store(address, Release));
    }
    STEP.load(Relaxed) != 0 && found == functions.map(|(real, _)| real.load(Relaxed))
}

unsafe extern "C" fn step(statement: Handle) -> c_int {
    // SAFETY: an import is redirected here only once the functions are known. The statement is the
    // caller's, and SQLite takes a null one too.
    unsafe {
        let step = transmute::<usize, Step>(STEP.load(Acquire));
        let Some(thread) = thread_to_time().filter(|_| !statement.is_null()) else {
            return step(statement);
        };
        let is_first = transmute::<usize, Step>(IS_BUSY.load(Relaxed))(statement) == 0;
        let sql = is_first.then(|| transmute::<usize, Sql>(SQL.load(Relaxed))(statement));
        timed(thread, statement as u64, sql.map(|sql| announce(sql)), || step(statement))
    }
}

unsafe extern "C" fn exec(
    db: Handle,
    sql: *const c_char,
    a: Handle,
    b: Handle,
    c: Handle,
) -> c_int {
    // SAFETY: as in `step`.
    unsafe {
        let exec = transmute::<usize, Exec>(EXEC.load(Acquire));
        match thread_to_time().filter(|_| !sql.is_null()) {
            Some(thread) => timed(thread, 0, Some(announce(sql)), || exec(db, sql, a, b, c)),
            None => exec(db, sql, a, b, c),
        }
    }
}

/// A callback may leave a call with `longjmp`, so only one that is further up the stack counts.
#[inline(always)]
fn thread_to_time() -> Option<&'static Thread> {
    let thread = thread::current().filter(|_| session::is_recording())?;
    let (outer, here) = (thread.requests.sqlite.outer_call.get(), &raw const thread as usize);
    const OWN_FRAMES: usize = 512;
    (outer <= here + OWN_FRAMES).then_some(thread)
}

/// # Safety
/// `sql` is null or a C string.
#[inline(never)]
unsafe fn announce(sql: *const c_char) -> TextId {
    let mut statement = Statement::new(Dialect::Sqlite, Backslash::Ordinary);
    let mut buffer = [0; MAX_TEXT];
    // SAFETY: as the caller promised.
    let sql = if sql.is_null() { c"?" } else { unsafe { CStr::from_ptr(sql) } };
    statement.push(sql.to_bytes(), &mut buffer);
    let text = statement.finish(&mut buffer);
    let id = TextId::of(text);
    statements::announce(id, text);
    id
}

/// Runs one step of a statement. The first of an execution has its `text`.
#[inline(always)]
fn timed(
    thread: &Thread,
    statement: u64,
    text: Option<TextId>,
    run: impl FnOnce() -> c_int,
) -> c_int {
    let state = &thread.requests.sqlite;
    let began = sys::now();
    state.outer_call.set(&raw const began as usize);
    let result = run();
    let duration = sys::now() - began;
    state.outer_call.set(0);
    if text.is_some() || state.unreported.get().statement != statement {
        flush(state);
    }
    if let Some(text) = text {
        statements::report_caller(text, began);
        report_value(SQLITE_BEGAN, began, SqliteSteps { statement, text: text.0, duration });
    } else {
        let duration = state.unreported.get().duration + duration;
        state.unreported.set(SqliteSteps { statement, text: 0, duration });
        if result != SQLITE_ROW || duration > MOST_UNREPORTED {
            flush(state);
        }
    }
    result
}

fn flush(state: &SqliteState) {
    let steps = state.unreported.take();
    if steps.duration > 0 {
        report_value(SQLITE_CONTINUED, 0, steps);
    }
}

//! `CPUPROFILE` and the other variables of gperftools' CPU profiler.

use core::ffi::{CStr, c_char, c_int};
use core::fmt::Write;
use core::sync::atomic::Ordering::Relaxed;

use stackglass_ring::control;

use super::gperftools::note_start;
use super::session_lock::{Guarded, SessionLock};
use super::{complain, holds, is_descendant, open_own, own_recorder, request, variable};
use crate::sys::{self, Text};
use crate::{connect, environment, next, session};

/// These hold the ring path of the recorder that `CPUPROFILE` has started, and the name it was given.
const ANCESTOR: &CStr = c"STACKGLASS_CPUPROFILE_SESSION";
const ANCESTOR_NAME: &CStr = c"STACKGLASS_CPUPROFILE_NAME";

pub type Path = Text<{ libc::PATH_MAX as usize }>;

/// What `CPUPROFILESIGNAL` numbers, and how many stretches it has begun in which process.
struct Numbering {
    name: Path,
    pid: u32,
    count: u32,
}

static NUMBERING: Guarded<Numbering> =
    Guarded::new(Numbering { name: Text::new(), pid: 0, count: 0 });

/// Acts on `CPUPROFILE`. After an `exec` the recorder is there already, but not the handler.
pub fn on_load() {
    // SAFETY: `getauxval` has no preconditions.
    let is_privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    let Some(given) = variable(b"CPUPROFILE").filter(|_| !is_privileged) else { return };
    let Some(mut lock) = SessionLock::take() else { return };
    let signal = match variable(b"CPUPROFILESIGNAL").map(sys::number) {
        None => None,
        Some(Some(signal @ 1..=64)) if can_handle(signal as c_int) => Some(signal as c_int),
        Some(_) => {
            return complain(
                b"not profiling: set CPUPROFILESIGNAL to a free signal's number, such as 12.",
            );
        }
    };
    let (mut name, (label, rank)) = (Path::new(), rank().unwrap_or_default());
    if [given, label, rank].iter().any(|part| name.push(part).is_none()) {
        return complain(b"not profiling: the name in CPUPROFILE is too long.");
    }
    let name = name.as_c_str();
    let path = begin(&mut lock, name, signal.is_some());
    if let Some(signal) = signal {
        let numbering = NUMBERING.get(&mut lock);
        numbering.name.push(name.to_bytes());
        // SAFETY: `signal` keeps the handler and restarts system calls.
        unsafe { libc::signal(signal, toggle as *const () as libc::sighandler_t) };
    } else if session::is_recording() {
        note_start(&mut lock, path.as_ref().map_or(name, Path::as_c_str).to_bytes());
    }
}

/// A descendant that has inherited the name must not write over its ancestor's file. It joins that
/// recording or, once that has ended, adds its process id to the name, as with gperftools.
/// Returns the file, if a recorder was started for it.
fn begin(lock: &mut SessionLock, name: &CStr, is_numbered: bool) -> Option<Path> {
    let is_inherited = variable(ANCESTOR_NAME.to_bytes()) == Some(name.to_bytes());
    if session::is_connected() && (is_inherited || !is_descendant()) {
        return None;
    }
    let mut ring_path = Text::<64>::new();
    if let Some(inherited) = variable(ANCESTOR.to_bytes()).filter(|_| is_inherited)
        && ring_path.push(inherited).is_some()
        && connect::connect(ring_path.as_c_str())
    {
        return None;
    }
    let path = with_pid(name, is_inherited || wants_pid())?;
    if open_for(lock, path.as_c_str().to_bytes(), is_numbered) != 0 {
        return None;
    }
    // Shells replace `setenv` by one that does not work before their `main`.
    let set =
        next!(c"setenv" as unsafe extern "C" fn(*const c_char, *const c_char, c_int) -> c_int);
    // SAFETY: all are C strings, which it copies.
    unsafe {
        set(ANCESTOR.as_ptr(), session::current()?.ring_path.as_c_str().as_ptr(), 1);
        set(ANCESTOR_NAME.as_ptr(), name.as_ptr(), 1);
    }
    if !is_numbered {
        super::stackglass_start();
    }
    Some(path)
}

fn with_pid(name: &CStr, is_wanted: bool) -> Option<Path> {
    let mut path = Path::new();
    path.push(name.to_bytes())?;
    if is_wanted {
        write!(path, "_{}", sys::pid()).ok()?;
    }
    Some(path)
}

/// What sets the file of one process of a parallel job apart: a label and its number, or nothing
/// if the job gives none. `None` outside such a job. The order is that of gperftools.
fn rank() -> Option<(&'static [u8], &'static [u8])> {
    let labelled = |label: &'static [u8], name: &[u8]| Some((label, variable(name)?));
    let in_slurm = || labelled(b".slurmid-", b"SLURM_PROCID").unwrap_or_default();
    labelled(b".rank-", b"PMIX_RANK")
        .or_else(|| variable(b"SLURM_JOB_ID").map(|_| in_slurm()))
        .or_else(|| variable(b"OMPI_HOME").map(|_| Default::default()))
        .or_else(|| labelled(b".rank-", b"PMI_RANK"))
}

fn wants_pid() -> bool {
    let is_true = |value: &[u8]| value.first().is_none_or(|first| b"1tTyY".contains(first));
    rank().is_some_and(|(_, number)| number.is_empty())
        || variable_or_empty(b"CPUPROFILE_USE_PID").is_some_and(is_true)
}

fn variable_or_empty(name: &[u8]) -> Option<&'static [u8]> {
    // SAFETY: libc's own array, whose strings it never frees.
    unsafe { environment::find(environment::own(), name) }.map(|(_, value)| value)
}

fn can_handle(signal: c_int) -> bool {
    ![libc::SIGKILL, libc::SIGSTOP, stackglass_ring::SIGNAL].contains(&signal)
}

/// Starts a paused recorder that writes to `path`, at the rate and in the mode of the variables.
pub fn open_for(lock: &mut SessionLock, path: &[u8], is_numbered: bool) -> c_int {
    let mut output = Text::<4200>::new();
    // A file may be called `-`, which is also the flag's word for stdout.
    let folder: &[u8] = if path == b"-" { b"./" } else { b"" };
    if [b"--output=", folder, path].iter().any(|part| output.push(part).is_none()) {
        return libc::ENAMETOOLONG;
    }
    let rate = frequency().and_then(|rate| Text::<32>::formatted(format_args!("-F{rate}")));
    let mode = (variable(b"CPUPROFILE_OBJECTS").map(|_| c"--mode=object"))
        .or(variable_or_empty(b"CPUPROFILE_REALTIME").map(|_| c"--mode=wall"));
    let optional = [mode, rate.as_ref().map(Text::as_c_str), is_numbered.then_some(c"--numbered")];
    let (mut flags, mut count) = ([output.as_c_str().as_ptr(); 4], 1);
    for (slot, flag) in flags.iter_mut().skip(1).zip(optional.into_iter().flatten()) {
        (*slot, count) = (flag.as_ptr(), count + 1);
    }
    open_own(lock, flags.split_at(count).0)
}

/// As with gperftools, a rate that cannot be had does not keep the program from being profiled.
fn frequency() -> Option<u64> {
    const HIGHEST: u64 = 20_000;
    let rate = sys::number(variable(b"CPUPROFILE_FREQUENCY")?.trim_ascii());
    if rate.is_none_or(|rate| rate == 0) {
        complain(b"CPUPROFILE_FREQUENCY is not a whole number above 0, so the default is used.");
        return None;
    }
    rate.map(|rate| rate.min(HIGHEST))
}

/// Starts, or stops and has the next numbered file written. It does not wait for that. A descendant
/// gets a recorder and files of its own at its first signal.
extern "C" fn toggle(_: c_int) {
    let Some(mut lock) = SessionLock::take() else { return };
    // SAFETY: `errno` is the calling thread's.
    let errno = unsafe { *libc::__errno_location() };
    if is_descendant() || !session::is_connected() {
        let path = with_pid(NUMBERING.get(&mut lock).name.as_c_str(), true);
        path.map(|path| open_for(&mut lock, path.as_c_str().to_bytes(), true));
    }
    if let Some(header) = session::header().filter(|_| !is_descendant()) {
        let was_paused = header.paused.load(Relaxed) != 0;
        holds::switch(header, !was_paused);
        if was_paused {
            note_numbered_start(&mut lock);
        } else if own_recorder().is_some() {
            let _ = request::send(header, control::NEXT, &[]);
        }
    }
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
}

fn note_numbered_start(lock: &mut SessionLock) {
    let numbering = NUMBERING.get(lock);
    if core::mem::replace(&mut numbering.pid, sys::pid()) != sys::pid() {
        numbering.count = 0;
    }
    let is_first_process = variable(ANCESTOR.to_bytes())
        == session::current().map(|session| session.ring_path.as_c_str().to_bytes());
    if let Some(mut path) = with_pid(numbering.name.as_c_str(), !is_first_process || wants_pid()) {
        let _ = write!(path, ".{}", numbering.count);
        numbering.count += 1;
        note_start(lock, path.as_c_str().to_bytes());
    }
}

//! Starts `stackglass record` for this process, unnoticed: it is no child, sends no SIGCHLD and
//! holds none of the program's descriptors but stderr.

use core::ffi::{CStr, c_char, c_int};
use core::ptr::null;

use super::session_lock::{Guarded, SessionLock};
use super::{Descriptor, complain, retrying, variable};
use crate::environment;
use crate::sys::{self, Text, syscall};

const MOST_ARGUMENTS: usize = 64;
/// The link that `stackglass sdk` puts beside the library.
const BESIDE: &[u8] = b"stackglass-recorder";
const SIGNAL_SET_BYTES: usize = 8;

/// The recorder of the recording that this program was started in. That one has loaded the library
/// from its memory, where nothing lies beside it.
static INHERITED: Guarded<[u8; 4096]> = Guarded::new([0; 4096]);

pub fn remember_recorder(pid: u32) {
    if let Some(link) = Text::<32>::formatted(format_args!("/proc/{pid}/exe"))
        && let Some(mut lock) = SessionLock::take()
    {
        let path = INHERITED.get(&mut lock);
        let arguments = [link.as_c_str().as_ptr() as _, path.as_mut_ptr() as _, path.len() - 1];
        // SAFETY: the link is a C string, and `path` is writable for its length.
        unsafe { syscall(libc::SYS_readlink, arguments) };
    }
}

/// A program that is pid 1 or a subreaper inherits the recorder as a child, which it knows nothing
/// of. For any other program this returns at once.
pub fn reap(recorder: u32, is_ending: bool) {
    let flags = if is_ending { 0 } else { libc::WNOHANG as usize };
    // SAFETY: no status is asked for.
    let _ = retrying(|| unsafe { syscall(libc::SYS_wait4, [recorder as usize, 0, flags]) });
}

/// Returns the ring path that the recorder prints once it is ready. It reports its own failures.
pub fn recorder(lock: &mut SessionLock, flags: &[*const c_char]) -> Result<Text<64>, c_int> {
    let target =
        Text::<32>::formatted(format_args!("--agent={}", sys::pid())).ok_or(libc::EINVAL)?;
    let mut arguments = [null(); MOST_ARGUMENTS + 1];
    let ours = [c"stackglass", c"record", target.as_c_str()].map(CStr::as_ptr);
    if ours.len() + flags.len() > MOST_ARGUMENTS {
        return Err(libc::E2BIG);
    }
    arguments.iter_mut().zip(ours.iter().chain(flags)).for_each(|(to, from)| *to = *from);

    let mut ends: [c_int; 2] = [0; 2];
    let ends_address = ends.as_mut_ptr() as usize;
    // SAFETY: `ends` has room for two descriptors.
    retrying(|| unsafe { syscall(libc::SYS_pipe2, [ends_address, libc::O_CLOEXEC as usize]) })?;
    let [reader, writer] = ends.map(|end| Descriptor(end as usize));
    let folder = own_folder();
    let inherited = CStr::from_bytes_until_nul(INHERITED.get(lock)).unwrap_or_default().to_bytes();
    in_grandchild(|| become_recorder(&writer, folder, inherited, &arguments))?;
    drop(writer);

    let mut ring_path = Text::new();
    loop {
        let mut byte = 0u8;
        let buffer = &raw mut byte as usize;
        // SAFETY: `byte` is writable.
        match retrying(|| unsafe { syscall(libc::SYS_read, [reader.0, buffer, 1]) })? {
            0 => return Err(libc::ECHILD),
            _ if byte == b'\n' => return Ok(ring_path),
            _ => ring_path.push(&[byte]).ok_or(libc::EPROTO)?,
        }
    }
}

/// With its last slash. It takes the loader's lock, so it cannot wait until after the fork.
fn own_folder() -> &'static [u8] {
    let path = super::own_library().dli_fname;
    // SAFETY: the loader's name for us lasts as long as we do.
    let path = if path.is_null() { c"" } else { unsafe { CStr::from_ptr(path) } };
    let path = path.to_bytes();
    path.split_at(path.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1)).0
}

/// A bare `clone` runs no fork handlers. Without an exit signal, the child is also invisible to the
/// program's `wait`, but `exec` would give it one: so it is the grandchild that execs.
fn in_grandchild(run: impl FnOnce()) -> Result<(), c_int> {
    let (all, mut before) = (u64::MAX, 0u64);
    let set_mask = |new: *const u64, old: *mut u64| {
        let arguments = [libc::SIG_SETMASK as usize, new as usize, old as usize, SIGNAL_SET_BYTES];
        // SAFETY: the pointers are to signal sets, or null.
        unsafe { syscall(libc::SYS_rt_sigprocmask, arguments) };
    };
    set_mask(&all, &mut before);
    // SAFETY: both copies of the process make only system calls, with every signal blocked.
    let child = unsafe {
        let child = syscall(libc::SYS_clone, [0]);
        if child == 0 {
            if syscall(libc::SYS_clone, [libc::SIGCHLD as usize]) == 0 {
                run();
            }
            syscall(libc::SYS_exit_group, [0]);
        }
        if child > 0 {
            syscall(libc::SYS_wait4, [child as usize, 0, libc::__WCLONE as u32 as usize]);
        }
        child
    };
    set_mask(&before, core::ptr::null_mut());
    retrying(|| child).map(drop)
}

/// Returns only if there is no recorder to be found. The signals stay blocked: the recorder unblocks
/// them, since here the program's handlers would run.
fn become_recorder(
    output: &Descriptor,
    folder: &[u8],
    inherited: &[u8],
    arguments: &[*const c_char],
) {
    // SAFETY: this process is ours alone, and so is its copy of the environment.
    let variables = unsafe {
        // Ctrl+C is for the program. The recorder ends after it.
        syscall(libc::SYS_setsid, []);
        let output = syscall(libc::SYS_fcntl, [output.0, libc::F_DUPFD as usize, 3]);
        syscall(libc::SYS_dup3, [output as usize, 1]);
        syscall(libc::SYS_close, [0]);
        if syscall(libc::SYS_close_range, [3, u32::MAX as usize]) != 0 {
            (3..4096).for_each(|descriptor| _ = syscall(libc::SYS_close, [descriptor]));
        }
        for name in [&b"LD_PRELOAD"[..], b"CPUPROFILE"] {
            while let Some((index, _)) = environment::find(environment::own(), name) {
                environment::remove(index);
            }
        }
        environment::own()
    };
    let exec = |parts: &[&[u8]]| {
        let mut path = Text::<4096>::new();
        if parts.iter().all(|part| path.push(part).is_some()) {
            let call = [
                path.as_c_str().as_ptr() as usize,
                arguments.as_ptr() as usize,
                variables as usize,
            ];
            // SAFETY: a C string, and two arrays of them that end with a null.
            unsafe { syscall(libc::SYS_execve, call) };
        }
    };
    let named = variable(b"STACKGLASS_BIN");
    if named.is_none() && !folder.is_empty() {
        exec(&[folder, BESIDE]);
    }
    if named.is_none() && !inherited.is_empty() {
        exec(&[inherited]);
    }
    match named.unwrap_or(b"stackglass") {
        path if path.contains(&b'/') => exec(&[path]),
        name => {
            let folders = variable(b"PATH").unwrap_or_default().split(|&byte| byte == b':');
            folders
                .filter(|folder| !folder.is_empty())
                .for_each(|folder| exec(&[folder, b"/", name]));
        }
    }
    complain(b"not profiling: the recorder was not found. Put stackglass on PATH, or set STACKGLASS_BIN.");
}

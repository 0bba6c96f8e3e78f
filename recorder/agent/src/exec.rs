//! Carries the recording into new programs: with the agent if it can load there, else by tracing.
//!
//! These run after `vfork` too, so they allocate nothing and change nothing of the parent's.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;

use libc::pid_t;
use stackglass_ring::image::{self, Image};
use stackglass_ring::{SESSION_VARIABLE, role};

use crate::environment::{self, PreloadVariables, Strings};
use crate::real_exec::real;
use crate::session::{self, Session};
use crate::sys::{self, Next, Text};
use crate::{arch, connect, disconnect, namespaces, next};

type Spawn = unsafe extern "C" fn(
    *mut pid_t,
    *const c_char,
    *const c_void,
    *const c_void,
    Strings,
    Strings,
) -> c_int;

#[expect(clippy::large_enum_variant, reason = "the agent has no heap to box it on")]
enum Plan {
    Preload(PreloadVariables),
    Trace(&'static Session),
    Leave,
}

/// # Safety
/// `strings` is an environment.
unsafe fn plan(image: impl FnOnce() -> Image, strings: Strings, accounted: u64) -> Plan {
    connect::join_from_environment();
    let Some(session) = session::own_or_borrowed().filter(|_| session::is_connected()) else {
        return Plan::Leave;
    };
    // SAFETY: as the caller promised.
    if unsafe { environment::find(strings, SESSION_VARIABLE.to_bytes()) }.is_some() {
        // The program is itself a recorder, and its command is its own.
        return Plan::Leave;
    }
    let header = &session.table.header;
    match image() {
        Image::Missing => Plan::Leave,
        Image::Privileged => {
            header.privileged.fetch_add(1, Relaxed);
            Plan::Leave
        }
        _ if namespaces::have_changed() => Plan::Trace(session),
        Image::Dynamic(_) if !session.fits_limits() => Plan::Trace(session),
        Image::Dynamic(loader) if loader.suits_agent(header) => {
            // SAFETY: as the caller promised.
            let variables = unsafe { PreloadVariables::new(session, strings, accounted) };
            variables.map_or(Plan::Trace(session), Plan::Preload)
        }
        _ => Plan::Trace(session),
    }
}

/// # Safety
/// `path` is null or a C string.
unsafe fn inspect(path: *const c_char, searches: bool) -> Image {
    if path.is_null() {
        return Image::Missing;
    }
    // SAFETY: as the caller promised; the environment is libc's.
    let (path, folders) =
        unsafe { (CStr::from_ptr(path), environment::find(environment::own(), b"PATH")) };
    if !searches || path.to_bytes().contains(&b'/') {
        return image::inspect(path);
    }
    let mut candidate = Text::<1024>::new();
    for folder in folders.map_or(&b"/bin:/usr/bin"[..], |it| it.1).split(|&byte| byte == b':') {
        candidate.clear();
        let parts = [if folder.is_empty() { b"." } else { folder }, b"/", path.to_bytes()];
        if parts.iter().all(|part| candidate.push(part).is_some())
            && image::is_executable(candidate.as_c_str())
        {
            return image::inspect(candidate.as_c_str());
        }
    }
    Image::Missing
}

/// # Safety
/// `strings` is an environment, which `exec` takes.
unsafe fn replace_image(
    image: impl FnOnce() -> Image,
    strings: Strings,
    exec: impl FnOnce(Strings) -> c_int,
) -> c_int {
    let accounted = session::own().map_or(0, |_| sys::cpu_time());
    // The kernel starts a setuid program without its privileges if it is traced just then.
    let _exclusion = crate::beat::TracerExclusion::of_process();
    let exec = |strings| crate::signals::start_program(|| exec(strings));
    // SAFETY: as the caller promised.
    unsafe {
        match plan(image, strings, accounted) {
            Plan::Preload(variables) => disconnect::leave_by(|| variables.add_to(strings, exec)),
            Plan::Trace(session) => disconnect::leave_by(|| {
                session.request(role::TRACE);
                exec(strings)
            }),
            Plan::Leave => exec(strings),
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn execve(
    path: *const c_char,
    arguments: Strings,
    strings: Strings,
) -> c_int {
    // SAFETY: the caller's arguments.
    unsafe { exec_path(path, arguments, strings, false) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn execvpe(
    path: *const c_char,
    arguments: Strings,
    strings: Strings,
) -> c_int {
    // SAFETY: the caller's arguments.
    unsafe { exec_path(path, arguments, strings, true) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn execv(path: *const c_char, arguments: Strings) -> c_int {
    // SAFETY: the caller's arguments.
    unsafe { with_own_environment(path, arguments) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn execvp(path: *const c_char, arguments: Strings) -> c_int {
    // SAFETY: the caller's arguments.
    unsafe { searching(path, arguments) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn fexecve(file: c_int, arguments: Strings, strings: Strings) -> c_int {
    let path = Text::<64>::formatted(format_args!("/proc/self/fd/{file}"));
    let image = || path.map_or(Image::Missing, |path| image::inspect(path.as_c_str()));
    // SAFETY: the caller's arguments.
    unsafe { replace_image(image, strings, |strings| real().2(file, arguments, strings)) }
}

arch::with_argument_array!(execl => with_own_environment);
arch::with_argument_array!(execlp => searching);
arch::with_argument_array!(execle => with_environment_last);

unsafe extern "C" fn with_own_environment(path: *const c_char, arguments: Strings) -> c_int {
    // SAFETY: the caller's arguments.
    unsafe { exec_path(path, arguments, environment::own(), false) }
}

pub unsafe extern "C" fn searching(path: *const c_char, arguments: Strings) -> c_int {
    // SAFETY: the caller's arguments.
    unsafe { exec_path(path, arguments, environment::own(), true) }
}

pub unsafe extern "C" fn with_environment_last(path: *const c_char, arguments: Strings) -> c_int {
    // SAFETY: `execle` takes the environment after the null that ends the arguments.
    unsafe {
        let strings = *arguments.add(environment::as_slice(arguments).len() + 1);
        exec_path(path, arguments, strings.cast(), false)
    }
}

/// # Safety
/// As for `execve`.
unsafe fn exec_path(
    path: *const c_char,
    arguments: Strings,
    strings: Strings,
    searches: bool,
) -> c_int {
    let exec = if searches { real().1 } else { real().0 };
    // SAFETY: as the caller promised.
    unsafe { replace_image(|| inspect(path, searches), strings, |it| exec(path, arguments, it)) }
}

macro_rules! spawner {
    ($name:ident, $symbol:literal, searches: $searches:literal) => {
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(
            pid: *mut pid_t,
            path: *const c_char,
            actions: *const c_void,
            attributes: *const c_void,
            arguments: Strings,
            strings: Strings,
        ) -> c_int {
            static NEXT: Next = Next::with_version($symbol, c"GLIBC_2.15");
            // SAFETY: that is the function's type.
            let real = unsafe { core::mem::transmute::<*mut c_void, Spawn>(NEXT.address()) };
            // SAFETY: the caller's arguments.
            unsafe {
                let run = |strings| real(pid, path, actions, attributes, arguments, strings);
                spawn(|| inspect(path, $searches), strings, run)
            }
        }
    };
}

spawner!(posix_spawn, c"posix_spawn", searches: false);
spawner!(posix_spawnp, c"posix_spawnp", searches: true);

/// # Safety
/// `strings` is as for `posix_spawn`, which `run` calls.
unsafe fn spawn(
    image: impl FnOnce() -> Image,
    strings: Strings,
    run: impl FnOnce(Strings) -> c_int,
) -> c_int {
    let run = |strings| crate::signals::start_program(|| run(strings));
    // SAFETY: as the caller promised.
    unsafe {
        match plan(image, strings, 0) {
            Plan::Preload(variables) => variables.add_to(strings, run),
            Plan::Trace(session) => {
                session.request(role::TRACE_CHILD);
                run(strings)
            }
            Plan::Leave => run(strings),
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn system(command: *const c_char) -> c_int {
    let run = next!(c"system" as unsafe extern "C" fn(*const c_char) -> c_int);
    // SAFETY: the caller's argument.
    unsafe { in_recorded_shell(command, |command| run(command)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn popen(command: *const c_char, mode: *const c_char) -> *mut c_void {
    let run = next!(c"popen" as unsafe extern "C" fn(*const c_char, *const c_char) -> *mut c_void);
    // SAFETY: the caller's arguments.
    unsafe { in_recorded_shell(command, |command| run(command, mode)) }
}

/// libc starts these shells past our wrappers, so the command itself has to bring the agent in: the
/// first shell becomes a second one that has our variables.
///
/// # Safety
/// `command` is null or a C string.
unsafe fn in_recorded_shell<T>(command: *const c_char, run: impl FnOnce(*const c_char) -> T) -> T {
    /// The kernel's limit on one argument.
    type Script = Text<{ 128 << 10 }>;
    // SAFETY: as the caller promised. Zeros are an empty text, and the mapping is ours.
    unsafe {
        if !command.is_null()
            && let Plan::Preload(variables) =
                plan(|| image::inspect(c"/bin/sh"), environment::own(), 0)
            && let Some(address) = sys::allocate(size_of::<Script>())
        {
            let script = &mut *(address as *mut Script);
            let is_whole = write_script(script, &variables, CStr::from_ptr(command)).is_some();
            let result = run(if is_whole { script.as_c_str().as_ptr() } else { command });
            sys::release(address, size_of::<Script>());
            return result;
        }
    }
    run(command)
}

fn write_script<const N: usize>(
    script: &mut Text<N>,
    variables: &PreloadVariables,
    command: &CStr,
) -> Option<()> {
    let mut quoted_after = |before: &[u8], word: &CStr| {
        script.push(before)?;
        for (index, part) in word.to_bytes().split(|&byte| byte == b'\'').enumerate() {
            script.push(if index == 0 { b"'" } else { br"'\''" })?;
            script.push(part)?;
        }
        script.push(b"'")
    };
    quoted_after(b"export ", variables.session.as_c_str())?;
    quoted_after(b" ", variables.preload.as_c_str())?;
    if let Some(padding) = variables.padding {
        quoted_after(b" ", padding)?;
    }
    quoted_after(b"; exec /bin/sh -c -- ", command)?;
    script.push(b" sh")
}

//! Why the kernel refuses a perf event, and the setting that lifts it.

use std::io;

use super::events::Counter;
use crate::procfs::{Status, kernel_setting};

/// What an event is to see. Each needs `kernel.perf_event_paranoid` to be no higher than its number.
#[derive(Clone, Copy)]
pub enum Reach {
    Machine = 0,
    Kernel = 1,
    OwnCode = 2,
}

pub const LOCKED_MEMORY: &str = "the limit on locked memory leaves no room for perf's buffers. \
    Raise `ulimit -l`, or run `sudo sysctl kernel.perf_event_mlock_kb=2052`";
pub const HIDDEN_KERNEL_SYMBOLS: &str = "--kernel: /proc/kallsyms hides the kernel's addresses, so \
    its functions would have no names. Run `sudo sysctl kernel.kptr_restrict=0 \
    kernel.perf_event_paranoid=1`. In a container, add `--cap-add SYSLOG`";

pub fn is_forbidden(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EACCES | libc::EPERM))
}

/// For an event that was to count the recorder itself, or the whole machine.
pub fn of_event(error: &io::Error, counter: &Counter, reach: Reach) -> String {
    const CAP_SYS_ADMIN: u64 = 1 << 21;
    let name = &counter.name;
    let is_admin =
        Status::of(std::process::id()).is_some_and(|it| it.bits("CapEff") & CAP_SYS_ADMIN != 0);
    let what = match reach {
        Reach::Machine => "sample every process",
        Reach::Kernel => "sample the kernel",
        Reach::OwnCode => "open perf events",
    };
    match (error.raw_os_error(), kernel_setting("perf_event_paranoid")) {
        (Some(libc::ENOSYS), _) | (_, None) => "this kernel or sandbox has no perf events".into(),
        // A seccomp filter answers EPERM, whatever the level.
        (Some(libc::EACCES), Some(level)) if level > reach as i64 => format!(
            "kernel.perf_event_paranoid is {level}, which does not let this user {what}. Run `sudo \
             sysctl kernel.perf_event_paranoid={}`{}",
            reach as i64,
            if is_admin { " outside this container" } else { ", or run stackglass with sudo" }
        ),
        _ if is_forbidden(error) => format!(
            "a seccomp filter or a security module does not let stackglass {what}. In a container, \
             add `--cap-add PERFMON`"
        ),
        (Some(libc::ENOENT | libc::ENODEV | libc::EOPNOTSUPP | libc::EINVAL), _)
            if counter.is_hardware() =>
        {
            format!(
                "this machine has no hardware counter that can sample {name}. Most virtual \
                 machines have none at all, unless their host turns a virtual PMU on. Software \
                 events such as page-faults work everywhere"
            )
        }
        (Some(libc::EMFILE), _) => TOO_MANY_FILES.into(),
        _ => format!("the kernel refuses the event {name}: {error}"),
    }
}

const TOO_MANY_FILES: &str =
    "perf events take a few descriptors for each thread on each core. Raise `ulimit -Hn`";

/// For a process that was refused, where the same events had been allowed on the recorder.
pub fn of_process(error: &io::Error, pid: u32) -> String {
    match error.raw_os_error() {
        Some(libc::ESRCH) => format!("process {pid} has ended"),
        Some(libc::EMFILE) => TOO_MANY_FILES.into(),
        _ if is_forbidden(error) => format!(
            "process {pid} is another user's, or has made itself undumpable. Run stackglass with \
             sudo. In a container, add `--cap-add PERFMON --cap-add SYS_PTRACE`"
        ),
        _ => format!("the kernel refuses perf events for process {pid}: {error}"),
    }
}

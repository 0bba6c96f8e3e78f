//! The ptrace requests, by thread id and with any signal number, real-time ones too.
//!
//! A tracee can be killed at any moment, and its exit is then reported as usual. So a request
//! that fails needs no other handling.

use libc::{c_int, c_uint};
use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;

use crate::arch::tracee::TraceeRegisters;
use crate::program::signals::SignalSet;

/// What `waitpid` gives as the signal of a stop at a system call's entry or exit.
pub const SYSCALL_STOP: c_int = libc::SIGTRAP | 0x80;
/// The values of `si_code` in a perf event's signal.
const POLL_IN: c_int = 1;
const POLL_HUP: c_int = 6;

fn pid(tid: u32) -> Pid {
    Pid::from_raw(tid as i32)
}

pub fn seize(tid: u32, filtered: bool) -> nix::Result<()> {
    let mut options = Options::PTRACE_O_TRACESYSGOOD
        | Options::PTRACE_O_TRACECLONE
        | Options::PTRACE_O_TRACEFORK
        | Options::PTRACE_O_TRACEVFORK
        | Options::PTRACE_O_TRACEEXEC
        | Options::PTRACE_O_TRACEEXIT;
    // Without a tracer the filter makes every file call fail, which is worse than an end.
    options.set(Options::PTRACE_O_TRACESECCOMP | Options::PTRACE_O_EXITKILL, filtered);
    ptrace::seize(pid(tid), options)
}

/// Attaches to this one thread, and to none that it starts.
pub fn seize_briefly(tid: u32) -> nix::Result<()> {
    ptrace::seize(pid(tid), Options::PTRACE_O_TRACESYSGOOD)
}

/// The next stop or end of thread `tid`, or of any for -1: its id, and what `waitpid` gave.
pub fn wait(tid: i32, flags: c_int) -> nix::Result<Option<(u32, c_int)>> {
    let mut status = 0;
    // SAFETY: `status` is valid for a write.
    let tid = nix::errno::Errno::result(unsafe {
        libc::waitpid(tid, &mut status, libc::__WALL | flags)
    })?;
    Ok((tid > 0).then_some((tid as u32, status)))
}

pub fn interrupt(tid: u32) -> bool {
    ptrace::interrupt(pid(tid)).is_ok()
}

/// `request` is `PTRACE_CONT`, `PTRACE_SYSCALL`, `PTRACE_LISTEN` or `PTRACE_DETACH`.
pub fn resume(tid: u32, request: c_uint, signal: c_int) {
    // SAFETY: these requests take no pointer.
    unsafe { libc::ptrace(request, tid, 0_usize, signal as usize) };
}

pub fn registers(tid: u32) -> Option<TraceeRegisters> {
    ptrace::getregs(pid(tid)).ok().map(TraceeRegisters::from)
}

pub fn set_registers(tid: u32, registers: TraceeRegisters) {
    let _ = ptrace::setregs(pid(tid), registers.into());
}

/// The new thread at a clone, and the former id of the thread at an exec.
pub fn event_thread(tid: u32) -> Option<u32> {
    ptrace::getevent(pid(tid)).ok().map(|other| other as u32)
}

/// Whether the signal that is being delivered is the SIGSTOP of one of the tracer's perf events.
pub fn is_tracers_signal(tid: u32, signal: c_int) -> bool {
    let is_from_event = |info: libc::siginfo_t| matches!(info.si_code, POLL_IN | POLL_HUP);
    signal == libc::SIGSTOP && ptrace::getsiginfo(pid(tid)).is_ok_and(is_from_event)
}

/// Whether the signal that is being delivered only asks the agent for a sample.
pub fn is_agents_signal(tid: u32, signal: c_int) -> bool {
    let is_for_sample = |info: libc::siginfo_t| match info.si_code {
        // SAFETY: a queued signal has a value.
        libc::SI_QUEUE => unsafe {
            info.si_value().sival_ptr as usize == stackglass_ring::BEAT_MARK
        },
        code => matches!(code, POLL_IN | POLL_HUP | libc::SI_TIMER),
    };
    signal == stackglass_ring::SIGNAL && ptrace::getsiginfo(pid(tid)).is_ok_and(is_for_sample)
}

pub fn blocked_signals(tid: u32) -> Option<SignalSet> {
    let mut mask = 0u64;
    // SAFETY: the kernel writes as many bytes as it is told that `mask` has.
    let result = unsafe { libc::ptrace(libc::PTRACE_GETSIGMASK, tid, size_of::<u64>(), &mut mask) };
    (result == 0).then_some(SignalSet(mask))
}

/// Sends one thread a signal that carries `value`, as `pthread_sigqueue` does.
pub fn queue_signal(pid: u32, tid: u32, signal: c_int, value: usize) {
    // A `siginfo_t`: the signal and an error number, the code, the sender's ids, and the value.
    let mut info = [0u64; 16];
    info[..4].copy_from_slice(&[signal as u64, u64::from(libc::SI_QUEUE as u32), 0, value as u64]);
    // SAFETY: `info` has the size of a `siginfo_t`, and is only read.
    unsafe { libc::syscall(libc::SYS_rt_tgsigqueueinfo, pid, tid, signal, &info) };
}

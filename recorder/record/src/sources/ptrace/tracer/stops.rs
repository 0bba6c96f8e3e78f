//! Answers each stop of a tracee, so that the program goes on as it would alone.

use libc::c_int;

use super::clock::Clock;
use super::ptrace::{self, SYSCALL_STOP};
use super::syscall_restart::Restart;
use super::tracees::Tracees;
use super::wire::Event;
use super::{now, privileged};
use crate::arch::tracee::{SYSCALL_INSTRUCTION, TraceeRegisters};
use crate::io::memory;
use crate::procfs::Status;

/// How long before a call's entry a wake can come and still cut it short, in nanoseconds.
const WAKE_LINGERS: u64 = 1_000_000;

impl Tracees {
    /// `status` is what `waitpid` gave.
    pub fn on_status(&mut self, tid: u32, status: c_int) {
        if self.visits.as_mut().is_some_and(|visits| visits.on_status(tid, status)) {
            return;
        }
        if !libc::WIFSTOPPED(status) {
            return self.on_gone(tid);
        }
        let (signal, event) = (libc::WSTOPSIG(status), status >> 16);
        if event == libc::PTRACE_EVENT_EXEC {
            self.on_exec(tid);
        } else if !self.threads.contains_key(&tid) {
            // A new thread's first stop may come before its creator's.
            self.adopt(tid, None);
        }
        let Some(thread) = self.threads.get(&tid) else { return self.resume(tid, 0) };
        if thread.awaits_child {
            return self.on_stop_of_parent(tid, signal, event);
        } else if thread.is_leaving {
            ptrace::resume(tid, libc::PTRACE_DETACH, 0);
            return self.on_gone(tid);
        }
        if self.on_stop(tid, signal, event).is_none() {
            self.resume(tid, 0);
        }
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.has_stopped = true;
        }
    }

    /// The thread is between asking for its child to be traced and starting it, and waits for nothing.
    fn on_stop_of_parent(&mut self, tid: u32, signal: c_int, event: c_int) {
        match event {
            libc::PTRACE_EVENT_CLONE | libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK => {
                ptrace::event_thread(tid).map(|child| self.attach(child));
                ptrace::resume(tid, libc::PTRACE_DETACH, 0);
                self.threads.remove(&tid);
            }
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => {
                ptrace::resume(tid, libc::PTRACE_LISTEN, 0);
            }
            _ => ptrace::resume(tid, libc::PTRACE_CONT, if event == 0 { signal } else { 0 }),
        }
    }

    /// Gives `None` if the thread is yet to be resumed.
    fn on_stop(&mut self, tid: u32, signal: c_int, event: c_int) -> Option<()> {
        let time = now();
        let registers = ptrace::registers(tid)?;
        let thread = self.threads.get_mut(&tid)?;
        let (pid, in_call) = (thread.pid, thread.in_call);
        // A stop of any kind uses an interrupt up.
        if std::mem::take(&mut thread.interrupted) {
            let is_sampled_here = thread.clock.as_mut().map(Clock::wants_interrupt_sampled);
            self.processes.get_mut(&pid)?.disturbed = time;
            // A signal at a call's entry would cut the call short.
            let is_outside_call =
                event == libc::PTRACE_EVENT_STOP || signal == SYSCALL_STOP && in_call;
            match (is_sampled_here, &mut self.visits) {
                (Some(true), _) => _ = self.sample(tid, registers, true),
                (None, Some(visits)) if is_outside_call => visits.ask_for_sample(tid),
                _ => {}
            }
        }
        match event {
            0 if signal == SYSCALL_STOP && in_call => {
                return self.on_call_exit(tid, registers, time);
            }
            0 if signal == SYSCALL_STOP => return self.on_call_entry(tid, registers),
            libc::PTRACE_EVENT_SECCOMP => return self.on_call_entry(tid, registers),
            0 => {
                let signal = self.on_signal(pid, tid, signal, registers).unwrap_or(signal);
                self.resume(tid, signal);
                return Some(());
            }
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => {
                // The process is stopped, and this keeps it so until SIGCONT.
                self.watchdog.release(pid);
                ptrace::resume(tid, libc::PTRACE_LISTEN, 0);
                self.events.send(&Event::Stopped { pid, tid });
                return Some(());
            }
            libc::PTRACE_EVENT_STOP => {
                self.begin_restart(tid, self.restart_for(pid, tid, &registers))
            }
            libc::PTRACE_EVENT_CLONE | libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK => {
                let child =
                    ptrace::event_thread(tid).filter(|child| !self.threads.contains_key(child))?;
                self.adopt(child, Some(self.processes.get(&pid)?.sampled));
            }
            libc::PTRACE_EVENT_EXIT => self.on_exiting(tid),
            _ => {}
        }
        None
    }

    pub fn resume(&self, tid: u32, signal: c_int) {
        let is_watched =
            self.threads.get(&tid).is_some_and(|thread| thread.in_call || thread.restart.is_some());
        let steps = is_watched || self.stops_at_every_call();
        ptrace::resume(tid, if steps { libc::PTRACE_SYSCALL } else { libc::PTRACE_CONT }, signal);
    }

    /// Gives the signal to deliver, or 0 for none.
    fn on_signal(
        &mut self,
        pid: u32,
        tid: u32,
        signal: c_int,
        registers: TraceeRegisters,
    ) -> Option<c_int> {
        let is_ours = ptrace::is_tracers_signal(tid, signal);
        if is_ours {
            self.watchdog.watch(pid);
            self.sample(tid, registers, false);
        }
        let restart = self.restart_for(pid, tid, &registers);
        let thread = self.threads.get(&tid)?;
        let is_unfinished = thread.restart.is_some() || thread.call.is_some();
        let was_cut_short = is_unfinished
            || restart.is_some()
            || registers.awaits_restart()
            || resumes_sleep(tid, &registers);
        if !is_ours && registers.call_number().is_some() || was_cut_short {
            self.processes.get_mut(&pid)?.disturbed = now();
        }
        // The agent's handler would turn a restart into EINTR, so it goes without this sample.
        let is_swallowed = is_ours || was_cut_short && ptrace::is_agents_signal(tid, signal);
        if was_cut_short && !is_swallowed && Status::of(tid)?.has_handler_for(signal) {
            let restart = self.threads.get_mut(&tid)?.restart.take();
            let so_far = restart.map(|restart| restart.end(tid).result());
            self.close_call(tid, so_far.unwrap_or(-i64::from(libc::EINTR)), now());
        } else {
            self.begin_restart(tid, restart);
        }
        Some(if is_swallowed { 0 } else { signal })
    }

    /// A traced call has been judged already, at its exit, unless it began before the tracer came.
    fn restart_for(&self, pid: u32, tid: u32, registers: &TraceeRegisters) -> Option<Restart> {
        let is_traced =
            self.traces(registers.call_number()?) && self.threads.get(&tid)?.has_stopped;
        if is_traced { None } else { Restart::of(pid, tid, registers, None) }
    }

    fn begin_restart(&mut self, tid: u32, restart: Option<Restart>) {
        if let Some((restart, thread)) = restart.zip(self.threads.get_mut(&tid)) {
            restart.rewind(tid);
            thread.restart = Some(restart);
        }
    }

    fn on_call_exit(&mut self, tid: u32, mut registers: TraceeRegisters, time: u64) -> Option<()> {
        let thread = self.threads.get_mut(&tid)?;
        let (pid, began) = (thread.pid, thread.call.as_ref().map(|call| call.start));
        thread.in_call = false;
        if std::mem::take(&mut thread.starts_again) {
            self.on_exiting(tid);
            return privileged::start_again_alone(pid, registers).map(|()| self.on_gone(tid));
        }
        let process = self.processes.get_mut(&pid)?;
        let restart = match thread.restart.take() {
            Some(mut restart) => match restart.is_done_by(&registers) {
                true => {
                    registers = restart.end(tid);
                    None
                }
                false => Some(restart),
            },
            // A timeout or a broken connection also ends a transfer early, so look for the signal.
            // Another thread may have taken it meanwhile.
            None => Restart::of(pid, tid, &registers, began).filter(|restart| {
                !restart.is_transfer()
                    || began.is_some_and(|began| process.disturbed + WAKE_LINGERS >= began)
                    || Status::of(tid).is_some_and(|status| status.has_signal_to_take())
            }),
        };
        if restart.is_some() || registers.awaits_restart() {
            self.begin_restart(tid, restart);
            return None;
        }
        if registers.call_number() == Some(libc::SYS_mmap)
            && registers.arguments()[2] & libc::PROT_EXEC as u64 != 0
        {
            process.maps.expire();
        }
        self.resume_and_close_call(tid, registers.result(), time);
        Some(())
    }
}

/// Whether the kernel has sent the thread back to finish a sleep. Returning from any handler makes
/// it forget that sleep.
fn resumes_sleep(tid: u32, registers: &TraceeRegisters) -> bool {
    registers.next_call_number() == libc::SYS_restart_syscall
        && memory::array(tid, registers.ip()) == Some(SYSCALL_INSTRUCTION)
}

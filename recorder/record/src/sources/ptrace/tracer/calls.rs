//! Turns a traced call's entry and exit into one event.

use super::maps::AGENT;
use super::stack::StackCopy;
use super::tracees::Tracees;
use super::wire::{Event, Loss};
use super::{now, ptrace};
use crate::arch::tracee::TraceeRegisters;
use crate::io::syscalls::{self, Arguments, Outcome};
use crate::io::{Call, memory};

pub struct OpenCall {
    pub start: u64,
    number: i64,
    args: Arguments,
    target: Option<String>,
    stack: StackCopy,
}

impl Tracees {
    pub fn traces(&self, number: i64) -> bool {
        self.settings.io && self.are_recorded() && syscalls::describe(number).is_some()
    }

    /// Gives `None` if the thread is yet to be resumed.
    pub fn on_call_entry(&mut self, tid: u32, registers: TraceeRegisters) -> Option<()> {
        let number = registers.call_number().unwrap_or(-1);
        let is_traced = self.traces(number);
        let wants_exit =
            self.stops_at_every_call() || self.are_recorded() && number == libc::SYS_mmap;
        let thread = self.threads.get_mut(&tid)?;
        let pid = thread.pid;
        let process = self.processes.get_mut(&pid).filter(|it| !it.launching || is_exec(number))?;
        // A call that is still open was interrupted unseen, and this is the rest of it.
        let goes_on = thread.call.is_some() || thread.restart.is_some();
        if is_traced && !goes_on && !process.launching {
            process.maps.refresh(pid, tid, registers.ip(), now(), &mut self.events);
        }
        // The agent's own calls are no part of the program.
        let is_traced = is_traced && (is_exec(number) || !process.maps.is_in_agent(registers.ip()));
        thread.in_call = is_traced || wants_exit || goes_on;
        if goes_on || !is_traced {
            return None;
        }

        let args = registers.arguments();
        let target = self.targets.of_call(pid, tid, number, &args);
        self.targets.note_call(pid, number, &args);
        let (is_launching, stack_top) = (process.launching, process.stack_top);
        let copy_stack = |tracees: &mut Self, start| {
            if is_launching {
                return StackCopy { registers, layout: Default::default(), bytes: Vec::new() };
            }
            tracees.send_interpreters_stack((pid, tid), &registers, start, true);
            StackCopy::take(tid, registers, stack_top)
        };
        // The stack stands still until the call's exit, so it is copied while the thread wakes up.
        let start = now();
        let early = is_exec(number).then(|| copy_stack(self, start));
        ptrace::resume(tid, libc::PTRACE_SYSCALL, 0);
        let stack = early.unwrap_or_else(|| copy_stack(self, start));
        self.threads.get_mut(&tid)?.call = Some(OpenCall { start, number, args, target, stack });
        Some(())
    }

    pub fn resume_and_close_call(&mut self, tid: u32, result: i64, end: u64) {
        // What the call wrote to memory must be read before the thread can change it.
        let call = self.threads.get(&tid).and_then(|thread| thread.call.as_ref());
        let outcome =
            call.and_then(|call| syscalls::describe(call.number)).map(|(_, outcome)| outcome);
        if matches!(outcome, Some(Outcome::Messages | Outcome::Pair(_))) {
            self.close_call(tid, result, end);
        }
        self.resume(tid, 0);
        self.close_call(tid, result, end);
    }

    pub fn close_call(&mut self, tid: u32, result: i64, end: u64) -> Option<()> {
        self.report_call(tid, Some(result), end)
    }

    /// For a call that is still under way when its thread or the recording ends.
    pub fn report_unfinished_call(&mut self, tid: u32, end: u64) {
        self.report_call(tid, None, end);
    }

    fn report_call(&mut self, tid: u32, outcome: Option<i64>, end: u64) -> Option<()> {
        let (result, is_unfinished) = (outcome.unwrap_or(0), outcome.is_none());
        let thread = self.threads.get_mut(&tid)?;
        let (pid, OpenCall { start, number, args, mut target, stack }) =
            (thread.pid, thread.call.take()?);
        self.targets.note_call(pid, number, &args);
        let mut name_new = |descriptor| self.targets.of_new_descriptor(pid, tid, descriptor);
        let mut bytes = 0;
        match syscalls::describe(number)?.1 {
            _ if result < 0 || is_unfinished => {}
            Outcome::Other => {}
            Outcome::Bytes => bytes = result as u64,
            Outcome::Messages => bytes = message_bytes(tid, args[1], result as usize),
            Outcome::Descriptor => target = name_new(result as i32).or(target),
            Outcome::Pair(at) => target = memory::int(tid, args[at]).and_then(name_new),
        }

        // Searching for the command and loading the agent are no part of the program.
        let is_ours = |target: &str| target == AGENT || target.starts_with(&self.recorder_files);
        let process = self.processes.get_mut(&pid)?;
        let is_for_agent = self.settings.agent_needs_libraries
            && process.maps.is_loading(stack.registers.ip())
            && target.as_deref().is_some_and(|it| process.loading.is_for_agent(it, result));
        if target.as_deref().is_some_and(is_ours) || is_for_agent || process.launching {
            return None;
        }
        if !self.events.admits(Loss::Call) {
            return None;
        }
        let duration = end.saturating_sub(start);
        let call = Call {
            number,
            target: target.as_deref(),
            start,
            duration,
            bytes,
            result,
            is_unfinished,
        };
        self.events.send_with_stack(tid, stack, |stack| Event::Io { pid, tid, call, stack });
        Some(())
    }
}

fn is_exec(number: i64) -> bool {
    matches!(number, libc::SYS_execve | libc::SYS_execveat)
}

fn message_bytes(tid: u32, messages: u64, count: usize) -> u64 {
    const SIZE: usize = size_of::<libc::mmsghdr>();
    const LENGTH: usize = std::mem::offset_of!(libc::mmsghdr, msg_len);
    let mut table = vec![0; count * SIZE];
    memory::read(tid, messages, &mut table);
    let lengths = table.chunks_exact(SIZE).filter_map(|message| message[LENGTH..].first_chunk());
    lengths.map(|&length| u64::from(u32::from_ne_bytes(length))).sum()
}

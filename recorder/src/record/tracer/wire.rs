//! What the recorder and the tracer say to each other.
//!
//! Events travel in batches: a length, then for each event a postcard [`Message`] and raw bytes.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc;

use libc::user_regs_struct;
use nix::fcntl::{FcntlArg, fcntl};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::stack::{Layout, StackCopy};
use crate::record::io::Call;
use crate::record::unwind::{Copied, Memory};

const BATCH_BYTES: usize = 256 << 10;
/// With more batches than this waiting for the recorder, the program waits too: none is lost.
const WAITING_BATCHES: usize = 256;

/// Times are `CLOCK_MONOTONIC`, and `cpu` is a thread's CPU time so far, in nanoseconds.
#[derive(Serialize, Deserialize)]
#[rustfmt::skip]
pub enum Event<'a, Stack = Snapshot<'a>> {
    /// A thread is new, has begun a new image, or is sampled by the tracer from now on.
    Thread { pid: u32, tid: u32, name: &'a str, time: u64, sampled: bool, cpu: u64 },
    /// A thread is about to end. One that is killed may be gone without this.
    Exit { tid: u32, time: u64, cpu: u64, name: &'a str },
    /// A process's first thread is gone after all its others.
    Gone { tid: u32, time: u64 },
    /// The text of `/proc/PID/maps`. It comes before any stack that needs it.
    Maps { pid: u32, text: &'a [u8] },
    /// A `timer` sample stands for CPU time that the perf event missed.
    Sample { pid: u32, tid: u32, time: u64, cpu: u64, timer: bool, stack: Stack },
    Io { pid: u32, tid: u32, call: Call<'a>, stack: Stack },
    Warning { text: &'a str, remedy: &'a str },
}

/// A stopped thread's registers and stack memory.
pub struct Snapshot<'a> {
    pub registers: &'a user_regs_struct,
    layout: Layout,
    bytes: &'a [u8],
}

impl Snapshot<'_> {
    /// The exec that launches the command is the recorder's own, and has no stack.
    pub fn is_launch(&self) -> bool {
        self.layout.start == 0
    }
}

impl Memory for &Snapshot<'_> {
    fn word(&mut self, address: u64) -> Option<u64> {
        let (offset, outer_start) = self.layout.interrupted.unwrap_or((self.bytes.len(), 0));
        let (inner, outer) = self.bytes.split_at(offset);
        Copied(self.layout.start, inner)
            .word(address)
            .or_else(|| Copied(outer_start, outer).word(address))
    }
}

/// Stands for a stack, whose registers and `changed` innermost bytes follow the message. The
/// rest is the last `kept` bytes of the thread's previous stack.
#[derive(Serialize, Deserialize)]
pub struct StackChange {
    layout: Layout,
    changed: usize,
    kept: usize,
}

pub type Message<'a> = Event<'a, StackChange>;
type RegisterBytes = [u8; size_of::<user_regs_struct>()];

pub struct Sender {
    /// `None` once the recorder has finished or died.
    pipe: Option<File>,
    batch: Vec<u8>,
    stacks: FxHashMap<u32, Vec<u8>>,
}

impl Sender {
    pub fn new(pipe: File) -> Self {
        let _ = fcntl(&pipe, FcntlArg::F_SETPIPE_SZ(4 * BATCH_BYTES as i32));
        Self { pipe: Some(pipe), batch: Vec::new(), stacks: FxHashMap::default() }
    }

    pub fn is_open(&self) -> bool {
        self.pipe.is_some()
    }

    pub fn send(&mut self, message: &Message) {
        if self.batch.len() >= BATCH_BYTES {
            self.flush();
        }
        if let Event::Gone { tid, .. } = message {
            self.stacks.remove(tid);
        }
        postcard::to_io(message, &mut self.batch).expect("a vector takes any bytes");
    }

    pub fn send_with_stack<'a>(
        &mut self,
        tid: u32,
        stack: StackCopy,
        message: impl FnOnce(StackChange) -> Message<'a>,
    ) {
        const STEP: usize = 128;
        let previous = self.stacks.get(&tid).map_or(&[][..], Vec::as_slice);
        let pairs = previous.rchunks_exact(STEP).zip(stack.bytes.rchunks_exact(STEP));
        let kept = STEP * pairs.take_while(|(old, new)| old == new).count();
        let changed = stack.bytes.len() - kept;
        self.send(&message(StackChange { layout: stack.layout, changed, kept }));
        // SAFETY: the registers are integers with no padding between them.
        let registers =
            unsafe { std::mem::transmute::<user_regs_struct, RegisterBytes>(stack.registers) };
        self.batch.extend_from_slice(&registers);
        self.batch.extend_from_slice(&stack.bytes[..changed]);
        self.stacks.insert(tid, stack.bytes);
    }

    pub fn flush(&mut self) {
        let length = (self.batch.len() as u32).to_ne_bytes();
        if let Some(pipe) = &mut self.pipe
            && !self.batch.is_empty()
            && pipe.write_all(&length).and_then(|()| pipe.write_all(&self.batch)).is_err()
        {
            self.pipe = None;
        }
        self.batch.clear();
    }

    pub fn close(&mut self) {
        self.flush();
        self.pipe = None;
    }
}

pub struct Receiver {
    batches: mpsc::Receiver<Vec<u8>>,
    set_aside: Vec<Vec<u8>>,
    stacks: FxHashMap<u32, Vec<u8>>,
}

impl Receiver {
    /// Reads on a thread, so that the program does not wait while the recorder loads a library.
    pub fn new(mut pipe: PipeReader) -> Self {
        let (sender, batches) = mpsc::sync_channel(WAITING_BATCHES);
        let mut read_batch = move || {
            let mut length = [0; 4];
            pipe.read_exact(&mut length).ok()?;
            let mut batch = vec![0; u32::from_ne_bytes(length) as usize];
            pipe.read_exact(&mut batch).ok()?;
            sender.send(batch).ok()
        };
        std::thread::spawn(move || while read_batch().is_some() {});
        Self { batches, set_aside: Vec::new(), stacks: FxHashMap::default() }
    }

    /// A tracer that is waiting to send events cannot answer a request.
    pub fn make_room(&mut self) {
        self.set_aside.extend(self.batches.try_iter().take(WAITING_BATCHES));
    }

    pub fn drain(&mut self, mut visit: impl FnMut(Event)) {
        self.make_room();
        for batch in self.set_aside.drain(..) {
            decode(&batch, &mut self.stacks, &mut visit);
        }
    }

    pub fn drain_to_end(&mut self, mut visit: impl FnMut(Event)) {
        for batch in self.set_aside.drain(..).chain(&self.batches) {
            decode(&batch, &mut self.stacks, &mut visit);
        }
    }
}

fn decode(mut batch: &[u8], stacks: &mut FxHashMap<u32, Vec<u8>>, visit: &mut impl FnMut(Event)) {
    while let Ok((message, rest)) = postcard::take_from_bytes::<Message>(batch) {
        batch = rest;
        let registers;
        let mut restore = |tid: u32, change: &StackChange| {
            let (registers, rest) = batch.split_first_chunk().expect("a batch is whole");
            let changed;
            (changed, batch) = rest.split_at(change.changed);
            let stack = stacks.entry(tid).or_default();
            *stack = [changed, &stack[stack.len() - change.kept..]].concat();
            // SAFETY: the registers are integers, so any bytes are valid.
            unsafe { std::mem::transmute::<RegisterBytes, user_regs_struct>(*registers) }
        };
        visit(match message {
            Event::Sample { pid, tid, time, cpu, timer, stack } => {
                registers = restore(tid, &stack);
                let stack =
                    Snapshot { registers: &registers, layout: stack.layout, bytes: &stacks[&tid] };
                Event::Sample { pid, tid, time, cpu, timer, stack }
            }
            Event::Io { pid, tid, call, stack } => {
                registers = restore(tid, &stack);
                let stack =
                    Snapshot { registers: &registers, layout: stack.layout, bytes: &stacks[&tid] };
                Event::Io { pid, tid, call, stack }
            }
            Event::Gone { tid, time } => {
                stacks.remove(&tid);
                Event::Gone { tid, time }
            }
            Event::Thread { pid, tid, name, time, sampled, cpu } => {
                Event::Thread { pid, tid, name, time, sampled, cpu }
            }
            Event::Exit { tid, time, cpu, name } => Event::Exit { tid, time, cpu, name },
            Event::Maps { pid, text } => Event::Maps { pid, text },
            Event::Warning { text, remedy } => Event::Warning { text, remedy },
        });
    }
}

/// Each is answered with an error number, or 0.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// The process is the recorder's child, about to exec the command.
    Launch(u32),
    Attach {
        pid: u32,
        sample: bool,
    },
}

impl Request {
    pub const SIZE: usize = 8;

    /// Safe between fork and exec. `meanwhile` is called each time that the socket times out.
    pub fn ask(&self, mut control: &UnixStream, mut meanwhile: impl FnMut()) -> io::Result<()> {
        let (mut request, mut answer) = ([0; Self::SIZE], [0; 4]);
        postcard::to_slice(self, &mut request).map_err(|_| io::ErrorKind::InvalidInput)?;
        control.write_all(&request)?;
        while let Err(error) = control.read_exact(&mut answer) {
            if error.kind() != io::ErrorKind::WouldBlock {
                return Err(error);
            }
            meanwhile();
        }
        match i32::from_ne_bytes(answer) {
            0 => Ok(()),
            error => Err(io::Error::from_raw_os_error(error)),
        }
    }
}

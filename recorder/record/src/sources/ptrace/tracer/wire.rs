//! What the recorder and the tracer say to each other.
//!
//! Events travel in batches: a length, then for each event a postcard [`Message`] and raw bytes.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use nix::fcntl::{FcntlArg, fcntl};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::stack::{Layout, StackCopy};
use crate::arch::tracee::TraceeRegisters;
use crate::io::Call;
use crate::unwind::{Copied, Memory};

const BATCH_BYTES: usize = 256 << 10;
/// How many batches the recorder holds before it has decoded them.
const WAITING_BATCHES: usize = 256;
/// How much the tracer holds for a recorder that is slow or stopped. Past it, samples and calls are
/// dropped and counted, since the program must never wait for the recorder.
const MOST_BACKLOG: usize = 128 << 20;

/// Times are `CLOCK_MONOTONIC`, and `cpu` is a thread's CPU time so far, in nanoseconds.
#[derive(Serialize, Deserialize)]
#[rustfmt::skip]
pub enum Event<'a, Stack = Snapshot<'a>> {
    /// A thread is new, has begun a new image, or is sampled by the tracer from now on.
    Thread { pid: u32, tid: u32, name: &'a str, time: u64, sampled: bool, cpu: u64 },
    /// A process that the tracer samples is new, or has begun a new image. It comes before its threads.
    Image { pid: u32, parent: u32, time: u64, command: &'a [u8] },
    /// A thread is about to end. One that is killed may be gone without this.
    Exit { tid: u32, time: u64, cpu: u64, name: &'a str },
    /// A process's first thread is gone after all its others.
    Gone { tid: u32, time: u64 },
    /// A signal has stopped the thread's process.
    Stopped { pid: u32, tid: u32 },
    /// The text of `/proc/PID/maps`. It comes before any stack that needs it.
    Maps { pid: u32, text: &'a [u8] },
    /// A `timer` sample stands for CPU time that the perf event missed.
    Sample { pid: u32, tid: u32, time: u64, cpu: u64, timer: bool, stack: Stack },
    Io { pid: u32, tid: u32, call: Call<'a>, stack: Stack },
    /// An interpreter's stack, for the thread's sample or call with this time.
    Record { pid: u32, tid: u32, kind: u32, time: u64, payload: &'a [u8] },
    /// Why a program could not be recorded, or not as it runs alone.
    NotRecorded { text: &'a str, remedy: &'a str },
    /// These were dropped, since the recorder was too far behind.
    Lost { samples: u64, calls: u64 },
    /// The last event of a tracer that was not killed.
    Closed,
}

#[derive(Clone, Copy)]
pub enum Loss {
    Sample,
    Call,
}

/// A stopped thread's registers and stack memory.
pub struct Snapshot<'a> {
    pub registers: &'a TraceeRegisters,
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

pub struct Sender {
    /// To the thread that writes. `None` once the recorder has finished or died.
    batches: Option<mpsc::Sender<Vec<u8>>>,
    /// The bytes that are on their way to that thread.
    backlog: Arc<AtomicUsize>,
    most_backlog: usize,
    batch: Vec<u8>,
    stacks: FxHashMap<u32, Vec<u8>>,
    /// By [`Loss`], what has been dropped and not yet reported.
    lost: [u64; 2],
}

impl Sender {
    pub fn new(mut pipe: File) -> io::Result<Self> {
        let _ = fcntl(&pipe, FcntlArg::F_SETPIPE_SZ(4 * BATCH_BYTES as i32));
        let (sender, batches) = mpsc::channel::<Vec<u8>>();
        let backlog = Arc::new(AtomicUsize::new(0));
        let unwritten = Arc::clone(&backlog);
        std::thread::Builder::new().spawn(move || -> io::Result<()> {
            for batch in batches {
                pipe.write_all(&(batch.len() as u32).to_ne_bytes())?;
                pipe.write_all(&batch)?;
                unwritten.fetch_sub(batch.len(), Relaxed);
            }
            Ok(())
        })?;
        let (batch, stacks) = Default::default();
        let most_backlog = MOST_BACKLOG;
        Ok(Self { batches: Some(sender), backlog, most_backlog, batch, stacks, lost: [0; 2] })
    }

    pub fn is_open(&self) -> bool {
        self.batches.is_some()
    }

    pub fn has_room(&self) -> bool {
        self.backlog.load(Relaxed) < self.most_backlog
    }

    /// Whether there is room for an event with a stack. If not, it is counted as lost.
    pub fn admits(&mut self, loss: Loss) -> bool {
        let has_room = self.has_room();
        match has_room {
            true => self.report_losses(),
            false => self.lost[loss as usize] += 1,
        }
        has_room
    }

    fn report_losses(&mut self) {
        if let [samples, calls] = std::mem::take(&mut self.lost)
            && samples + calls > 0
        {
            self.send(&Event::Lost { samples, calls });
        }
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
        self.batch.extend_from_slice(&stack.registers.to_bytes());
        self.batch.extend_from_slice(&stack.bytes[..changed]);
        self.stacks.insert(tid, stack.bytes);
    }

    pub fn flush(&mut self) {
        if self.batch.is_empty() {
            return;
        }
        let batch = std::mem::take(&mut self.batch);
        self.backlog.fetch_add(batch.len(), Relaxed);
        self.batches = self.batches.take().filter(|batches| batches.send(batch).is_ok());
    }

    pub fn close(&mut self) {
        self.report_losses();
        self.send(&Event::Closed);
        self.flush();
        self.batches = None;
    }
}

pub struct Receiver {
    batches: mpsc::Receiver<Vec<u8>>,
    stacks: FxHashMap<u32, Vec<u8>>,
}

impl Receiver {
    /// Reads on a thread, so that the tracer is relieved while the recorder loads a library.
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
        Self { batches, stacks: FxHashMap::default() }
    }

    /// Returns false once the tracer has ended and all its events have been handed over.
    pub fn drain(&mut self, mut visit: impl FnMut(Event)) -> bool {
        for _ in 0..WAITING_BATCHES {
            match self.batches.try_recv() {
                Ok(batch) => decode(&batch, &mut self.stacks, &mut visit),
                Err(error) => return error == mpsc::TryRecvError::Empty,
            }
        }
        true
    }

    pub fn drain_to_end(&mut self, mut visit: impl FnMut(Event)) {
        for batch in &self.batches {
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
            TraceeRegisters::from_bytes(*registers)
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
            Event::Image { pid, parent, time, command } => {
                Event::Image { pid, parent, time, command }
            }
            Event::Stopped { pid, tid } => Event::Stopped { pid, tid },
            Event::Maps { pid, text } => Event::Maps { pid, text },
            Event::Record { pid, tid, kind, time, payload } => {
                Event::Record { pid, tid, kind, time, payload }
            }
            Event::Closed => Event::Closed,
            Event::NotRecorded { text, remedy } => Event::NotRecorded { text, remedy },
            Event::Lost { samples, calls } => Event::Lost { samples, calls },
        });
    }
}

/// Each is answered with an error number, or 0.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// The process is the recorder's child, about to exec the command.
    Launch(u32),
    Attach(u32),
    /// The thread is about to start a process, which is to be traced.
    AwaitChild {
        pid: u32,
        tid: u32,
    },
}

impl Request {
    pub const SIZE: usize = 12;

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

#[cfg(test)]
mod tests {
    use std::os::fd::OwnedFd;

    use super::*;

    fn stack(fill: u8) -> StackCopy {
        let registers = TraceeRegisters::from_bytes([0; _]);
        let bytes = [vec![fill; 64 << 10], vec![7; 1024]].concat();
        StackCopy { registers, layout: Layout { start: 0x1000, interrupted: None }, bytes }
    }

    #[test]
    fn each_threads_stack_is_restored_from_its_own_last_one() {
        let (reader, writer) = io::pipe().unwrap();
        let mut sender = Sender::new(OwnedFd::from(writer).into()).unwrap();
        // Stacks that grow, shrink, change at the root, and belong to an id that is used again.
        let bytes = |top: &[u8], root: u8| [top, &[root; 300]].concat();
        let script = [
            (1, bytes(&[1; 200], 7)),
            (2, bytes(&[], 8)),
            (1, bytes(&[2; 500], 7)),
            (1, bytes(&[], 7)),
            (2, bytes(&[3; 10], 9)),
            (2, Vec::new()),
            (1, bytes(&[4; 1], 7)),
        ];
        for (time, (tid, bytes)) in (0..).zip(script.clone()) {
            if time == 6 {
                sender.send(&Event::Gone { tid, time });
            }
            let sample = |stack| Event::Sample { pid: 1, tid, time, cpu: 0, timer: false, stack };
            let registers = TraceeRegisters::from_bytes([time as u8; _]);
            sender.send_with_stack(tid, StackCopy { registers, bytes, ..stack(0) }, sample);
        }
        sender.close();
        let (mut found, mut has_closed) = (Vec::new(), false);
        Receiver::new(reader).drain_to_end(|event| match event {
            Event::Sample { tid, time, stack, .. } => {
                assert_eq!(stack.registers.to_bytes(), [time as u8; _]);
                found.push((tid, stack.bytes.to_vec()));
            }
            event => has_closed = matches!(event, Event::Closed),
        });
        assert_eq!(found, script);
        assert!(has_closed);
    }

    #[test]
    fn a_recorder_that_reads_nothing_costs_counted_samples_and_no_wait() {
        let (reader, writer) = io::pipe().unwrap();
        let mut sender = Sender::new(OwnedFd::from(writer).into()).unwrap();
        sender.most_backlog = 1 << 20;
        for time in 0..200 {
            if sender.admits(Loss::Sample) {
                let sample =
                    |stack| Event::Sample { pid: 1, tid: 1, time, cpu: 0, timer: false, stack };
                sender.send_with_stack(1, stack(time as u8), sample);
            }
        }
        sender.close();
        let (mut taken, mut lost) = (0, 0);
        Receiver::new(reader).drain_to_end(|event| match event {
            Event::Sample { time, stack, .. } => {
                assert_eq!(stack.bytes, self::stack(time as u8).bytes);
                taken += 1;
            }
            Event::Lost { samples, .. } => lost += samples,
            Event::Closed => {}
            _ => unreachable!(),
        });
        assert!(taken > 0 && lost > 100, "{taken} taken and {lost} lost");
        assert_eq!(taken + lost, 200);
    }
}

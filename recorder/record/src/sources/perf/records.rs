//! The kernel's records, copied out of its buffers.

use linux_perf_data::linux_perf_event_reader::{
    CpuMode, EventRecord, Mmap2FileId, RawData, RawEventRecord, SampleRecord,
};
use perf_event_open_sys::bindings::{PERF_CONTEXT_MAX, PERF_RECORD_MISC_SWITCH_OUT};
use stackglass_ring::arch::Registers;

use crate::arch::PERF_REGISTERS;
use crate::sources::perf_file::mappings::Mapped;

pub struct Record {
    /// By `CLOCK_MONOTONIC`.
    pub time: u64,
    /// An index into the cores.
    pub core: usize,
    pub pid: u32,
    pub tid: u32,
    pub body: Body,
}

pub enum Body {
    Sample(Box<Sample>),
    SwitchedIn,
    SwitchedOut,
    /// The thread is new. These are the ids of the one that started it.
    Started {
        pid: u32,
        tid: u32,
    },
    Named {
        name: String,
        is_exec: bool,
    },
    Mapped(Box<Mapped>),
    Exited,
    /// The kernel held an event back, since it fired too often.
    Throttled,
    /// From now on one of the core's buffers has no room, or has room again.
    Full(Stream, bool),
    Lost(Stream, u64),
}

/// Each core has a buffer for each. So a flood of samples cannot push out the record of a new
/// library, without which its samples would get wrong names.
#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Samples,
    Changes,
}

pub struct Sample {
    /// That of the event which was opened, also for its inherited copies.
    pub id: u64,
    pub period: u64,
    pub is_in_kernel: bool,
    /// Innermost first.
    pub kernel: Vec<u64>,
    /// Those of user code. A kernel thread has none.
    pub registers: Option<Registers>,
    /// The memory from the stack pointer up, as far as the kernel could copy it.
    pub stack: Vec<u8>,
    /// The copy ends for lack of room.
    pub is_stack_full: bool,
}

impl Record {
    /// `None` for a record of no interest.
    pub fn parse(raw: RawEventRecord, core: usize, stream: Stream) -> Option<Self> {
        let common = raw.common_data().ok()?;
        let mut ids = (common.pid?, common.tid?);
        let body = match raw.parse().ok()? {
            EventRecord::Sample(sample) => Body::Sample(Box::new(Sample::copy(&sample))),
            EventRecord::ContextSwitch(_) => {
                match u32::from(raw.misc) & PERF_RECORD_MISC_SWITCH_OUT {
                    0 => Body::SwitchedIn,
                    _ => Body::SwitchedOut,
                }
            }
            EventRecord::Fork(fork) => {
                ids = (fork.pid, fork.tid);
                Body::Started { pid: fork.ppid as u32, tid: fork.ptid as u32 }
            }
            EventRecord::Comm(comm) => {
                ids = (comm.pid, comm.tid);
                Body::Named { name: text(comm.name), is_exec: comm.is_execve }
            }
            EventRecord::Mmap2(map) => {
                let Mmap2FileId::InodeAndVersion(file) = map.file_id else { return None };
                Body::Mapped(Box::new(Mapped {
                    addresses: map.address..map.address.saturating_add(map.length),
                    offset: map.page_offset,
                    path: Some(text(map.path)).filter(|path| path != "//anon").unwrap_or_default(),
                    file: None,
                    inode: Some(file.inode),
                }))
            }
            EventRecord::Exit(_) => Body::Exited,
            EventRecord::Throttle(_) => Body::Throttled,
            EventRecord::Lost(lost) => Body::Lost(stream, lost.count),
            _ => return None,
        };
        // A thread outside our pid namespace has the id 0, and one that has been waited for has -1.
        let [pid, tid] = [ids.0, ids.1].map(|id| id.max(0) as u32);
        Some(Self { time: common.timestamp?, core, pid, tid, body })
    }

    /// About how much memory it takes.
    pub fn size(&self) -> usize {
        match &self.body {
            Body::Sample(sample) => size_of::<Sample>() + sample.stack.len(),
            _ => size_of::<Self>(),
        }
    }
}

impl Sample {
    fn copy(sample: &SampleRecord) -> Self {
        let chain = sample.callchain.iter();
        let chain = chain.flat_map(|chain| (0..chain.len()).filter_map(|at| chain.get(at)));
        let registers = sample.user_regs.as_ref().map(|known| Registers {
            values: PERF_REGISTERS.map(|number| known.get(number).unwrap_or(0)),
            flags: 0,
        });
        let (room, used) = sample.user_stack.unwrap_or((RawData::empty(), 0));
        let stack = room.get(0..used as usize).map(|stack| stack.as_slice().into_owned());
        Self {
            id: sample.id.unwrap_or(0),
            period: sample.period.unwrap_or(1),
            is_in_kernel: sample.cpu_mode != CpuMode::User,
            kernel: chain.filter(|&address| address < PERF_CONTEXT_MAX).collect(),
            registers,
            stack: stack.unwrap_or_default(),
            is_stack_full: used > 0 && used as usize == room.len(),
        }
    }
}

fn text(bytes: RawData) -> String {
    String::from_utf8_lossy(&bytes.as_slice()).into_owned()
}

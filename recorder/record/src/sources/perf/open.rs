//! Opens perf events, each on one core.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};

use linux_perf_data::linux_perf_event_reader::{Endianness, RawData, RecordParseInfo};
use linux_perf_data::{RawUserRecord, UserRecord, UserRecordType};
use nix::errno::Errno;
use perf_event_open_sys::bindings::{self as sys, perf_event_attr};
use perf_event_open_sys::{ioctls, perf_event_open};

use super::events::Counter;
use crate::arch::PERF_REGISTERS;

/// The most of a stack that a record has room for. Its length is a `u16`, and a multiple of 8.
pub const LARGEST_STACK: u32 = 65_528;

/// Whose work an event counts.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    /// The calling thread. The event never starts.
    Nobody,
    /// A child that is about to call `exec`, from then on, and all that it starts.
    Launched(u32),
    /// A running thread, and all that it starts.
    Thread(u32),
    Machine,
}

#[derive(Clone, Copy)]
pub enum Rate {
    /// So many nanoseconds between the samples of a clock.
    Period(u64),
    /// The kernel adapts the period to reach so many samples a second.
    Frequency(u32),
}

#[derive(Clone, Copy)]
pub struct Attributes(perf_event_attr);

impl Attributes {
    fn of(counter: &Counter) -> perf_event_attr {
        let mut attributes = perf_event_attr {
            type_: counter.kind,
            size: size_of::<perf_event_attr>() as u32,
            config: counter.config,
            sample_type: (sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME) as u64,
            read_format: sys::PERF_FORMAT_TOTAL_TIME_RUNNING as u64,
            clockid: libc::CLOCK_MONOTONIC,
            ..Default::default()
        };
        attributes.set_use_clockid(1);
        attributes.set_sample_id_all(1);
        attributes.set_exclude_user((!counter.in_user).into());
        attributes.set_exclude_kernel((!counter.in_kernel).into());
        attributes.set_exclude_hv(1);
        attributes.set_disabled(1);
        attributes
    }

    /// For the event that holds a buffer. It wakes a reader after every `watermark` bytes.
    pub fn of_buffer(watermark: u32) -> Self {
        let mut attributes = Self::of(&Counter::dummy());
        attributes.set_watermark(1);
        attributes.__bindgen_anon_2.wakeup_watermark = watermark;
        Self(attributes)
    }

    /// For records of threads, of mapped code and, if asked, of context switches.
    pub fn of_changes(with_switches: bool) -> Self {
        let mut attributes = Self::of(&Counter::dummy());
        attributes.set_task(1);
        attributes.set_comm(1);
        attributes.set_comm_exec(1);
        attributes.set_mmap(1);
        attributes.set_mmap2(1);
        attributes.set_context_switch(with_switches.into());
        Self(attributes)
    }

    /// For samples with the user's registers, `stack` bytes of the user's stack and, if asked, the
    /// kernel's own callers.
    pub fn of_samples(counter: &Counter, rate: Rate, stack: u32, with_kernel_stack: bool) -> Self {
        let mut attributes = Self::of(counter);
        attributes.sample_type |= (sys::PERF_SAMPLE_IDENTIFIER
            | sys::PERF_SAMPLE_PERIOD
            | sys::PERF_SAMPLE_CALLCHAIN
            | sys::PERF_SAMPLE_REGS_USER
            | sys::PERF_SAMPLE_STACK_USER) as u64;
        attributes.sample_regs_user = PERF_REGISTERS.iter().map(|number| 1 << number).sum();
        attributes.sample_stack_user = stack;
        attributes.set_exclude_callchain_user(1);
        attributes.set_exclude_callchain_kernel((!(with_kernel_stack && counter.in_kernel)).into());
        // Some processors refuse this flag. Their idle samples are dropped as they are read.
        attributes.set_exclude_idle(counter.is_clock().into());
        match rate {
            Rate::Period(period) => attributes.__bindgen_anon_1.sample_period = period,
            Rate::Frequency(frequency) => {
                attributes.set_freq(1);
                attributes.__bindgen_anon_1.sample_freq = frequency.into();
            }
        }
        Self(attributes)
    }

    /// Whether new processes inherit the event, as new threads do. Not to needs Linux 5.13.
    pub fn with_children(mut self, are_followed: bool) -> Self {
        self.0.set_inherit_thread((!are_followed).into());
        self
    }

    /// Where the fields of this event's records are.
    pub fn layout(&self) -> RecordParseInfo {
        // SAFETY: `perf_event_attr` is integers with no padding between them, and all are set.
        let bytes = unsafe {
            std::slice::from_raw_parts((&raw const self.0).cast(), size_of::<perf_event_attr>())
        };
        let (record_type, endian) = (UserRecordType::PERF_HEADER_ATTR, Endianness::NATIVE);
        let raw = RawUserRecord { record_type, endian, misc: 0, data: RawData::Single(bytes) };
        match raw.parse() {
            Ok(UserRecord::HeaderAttr(event)) => RecordParseInfo::new(&event.attr, endian),
            _ => unreachable!("these are the attributes of an event"),
        }
    }

    /// The event is stopped until it is [directed](PerfEvent::start_into) to a buffer.
    pub fn open(mut self, subject: Subject, core: &Core) -> io::Result<PerfEvent> {
        let (attributes, pid) = match subject {
            Subject::Nobody => (&mut self.0, 0),
            Subject::Machine => (&mut self.0, -1),
            Subject::Launched(id) | Subject::Thread(id) => {
                self.0.set_inherit(1);
                self.0.set_enable_on_exec(matches!(subject, Subject::Launched(_)).into());
                (&mut self.0, id as i32)
            }
        };
        match (attributes.type_, core.counters) {
            (sys::PERF_TYPE_HARDWARE | sys::PERF_TYPE_HW_CACHE, Some(unit)) => {
                attributes.config |= u64::from(unit) << sys::PERF_PMU_TYPE_SHIFT;
            }
            (sys::PERF_TYPE_RAW, Some(unit)) => attributes.type_ = unit,
            _ => {}
        }
        let flags = sys::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: the attributes are initialised, and a result that is not negative is a new descriptor.
        unsafe {
            let descriptor =
                Errno::result(perf_event_open(attributes, pid, core.number, -1, flags))?;
            Ok(PerfEvent(File::from_raw_fd(descriptor)))
        }
    }
}

pub struct PerfEvent(pub File);

impl PerfEvent {
    /// Sends its records to the buffer of `holder`, and gives the id that its samples have.
    pub fn start_into(&self, holder: &Self, subject: Subject) -> io::Result<u64> {
        let (descriptor, mut id) = (self.0.as_raw_fd(), 0);
        // SAFETY: both are perf events, and `ID` writes one `u64`.
        unsafe {
            Errno::result(ioctls::SET_OUTPUT(descriptor, holder.0.as_raw_fd()))?;
            Errno::result(ioctls::ID(descriptor, &mut id))?;
            if !matches!(subject, Subject::Launched(_)) {
                Errno::result(ioctls::ENABLE(descriptor, 0))?;
            }
        }
        Ok(id)
    }

    /// What it and its inherited copies have counted, and for how many nanoseconds.
    pub fn totals(&self) -> [u64; 2] {
        let mut values = [[0; 8]; 2];
        let read = (&self.0).read_exact(values.as_flattened_mut());
        read.map_or([0; 2], |()| values.map(u64::from_ne_bytes))
    }
}

pub struct Core {
    pub number: i32,
    /// The `type` of its counters, on a processor with several kinds of core.
    counters: Option<u32>,
}

/// The cores that are online.
pub fn cores() -> io::Result<Vec<Core>> {
    let kinds = ["cpu_core", "cpu_atom", "cpu_lowpower"].map(|kind| {
        let read =
            |name| fs::read_to_string(format!("/sys/bus/event_source/devices/{kind}/{name}"));
        Some((read("type").ok()?.trim().parse().ok()?, numbers(&read("cpus").ok()?)))
    });
    let core = |number| {
        let kind = kinds.iter().flatten().find(|(_, cores)| cores.contains(&number));
        Core { number, counters: kind.map(|&(unit, _)| unit) }
    };
    let online = fs::read_to_string("/sys/devices/system/cpu/online")?;
    Ok(numbers(&online).into_iter().map(core).collect())
}

/// Reads a list such as `0-3,8`.
fn numbers(list: &str) -> Vec<i32> {
    let ranges = list.trim().split(',').filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse().ok()?)
    });
    ranges.flatten().collect()
}

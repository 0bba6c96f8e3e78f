//! What `/proc` says about a thread.

use std::fs;

/// The text of `/proc/TID/status`.
pub struct Status(String);

impl Status {
    pub fn of(tid: u32) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{tid}/status")).ok()?;
        Some(Self(String::from_utf8_lossy(&bytes).into()))
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
    }

    pub fn number(&self, name: &str) -> Option<u32> {
        self.field(name)?.parse().ok()
    }

    fn signals(&self, name: &str) -> u64 {
        self.field(name).and_then(|set| u64::from_str_radix(set, 16).ok()).unwrap_or(0)
    }

    pub fn has_handler_for(&self, signal: i32) -> bool {
        self.signals("SigCgt") >> (signal - 1) & 1 == 1
    }

    /// Whether a SIGSTOP is on its way to this one thread.
    pub fn is_being_stopped(&self) -> bool {
        self.signals("SigPnd") >> (libc::SIGSTOP - 1) & 1 == 1
    }

    pub fn has_signal_to_take(&self) -> bool {
        (self.signals("SigPnd") | self.signals("ShdPnd")) & !self.signals("SigBlk") != 0
    }
}

pub fn name(tid: u32) -> String {
    let name = fs::read(format!("/proc/{tid}/comm")).unwrap_or_default();
    String::from_utf8_lossy(name.trim_ascii_end()).into()
}

/// A field of the thread's `stat` file, numbered as in proc(5), from 3 on.
pub fn stat_field(pid: u32, tid: u32, field: usize) -> Option<String> {
    let stat = fs::read(format!("/proc/{pid}/task/{tid}/stat")).ok()?;
    let after_name = str::from_utf8(&stat[memchr::memrchr(b')', &stat)? + 1..]).ok()?;
    after_name.split_whitespace().nth(field - 3).map(String::from)
}

pub fn threads(pid: u32) -> Vec<u32> {
    let tasks = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    tasks.filter_map(|task| task.file_name().to_str()?.parse().ok()).collect()
}

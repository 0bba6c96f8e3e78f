//! What `/proc/PID/task/TID/stat` says of a thread.

pub struct Stat {
    /// The letter that `ps` shows.
    pub state: u8,
    /// In its process.
    pub threads: usize,
    pub stack_start: u64,
}

impl Stat {
    pub fn of(pid: u32, tid: u32) -> Option<Self> {
        let line = std::fs::read(format!("/proc/{pid}/task/{tid}/stat")).ok()?;
        // The name comes before, and may hold anything.
        let fields = str::from_utf8(line.rsplit(|&byte| byte == b')').next()?).ok()?;
        let mut fields = fields.split_ascii_whitespace();
        let state = fields.next()?.bytes().next()?;
        Some(Self {
            state,
            threads: fields.nth(16)?.parse().ok()?,
            stack_start: fields.nth(7)?.parse().ok()?,
        })
    }
}

/// Whether a process exists, and has a thread that has not exited.
pub fn is_running(pid: u32) -> bool {
    Stat::of(pid, pid).is_some_and(|stat| !b"ZX".contains(&stat.state) || stat.threads > 1)
}

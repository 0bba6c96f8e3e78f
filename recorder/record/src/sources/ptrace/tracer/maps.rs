//! Keeps the recorder's copy of a process's mappings fresh enough for its stacks.

use std::ops::Range;

use super::wire::{Event, Sender};
use crate::unwind::address_space::Mapping;

pub const AGENT: &str = "/memfd:stackglass-agent";
/// Code may be replaced unseen, so the map is read again after this many nanoseconds.
const TRUSTED_FOR: u64 = 200_000_000;

#[derive(Default)]
pub struct Maps {
    /// The lines of the executable mappings, as last sent.
    sent: String,
    has_changed: bool,
    code: Vec<Range<u64>>,
    agent: Range<u64>,
    /// The dynamic loader, for as long as the process has been seen nowhere else.
    loading: Range<u64>,
    /// `None` if the process may have mapped code since.
    read_at: Option<u64>,
}

impl Maps {
    pub fn expire(&mut self) {
        self.read_at = None;
    }

    /// The lines of the executable mappings, if they have changed since this was last called.
    pub fn take_change(&mut self) -> Option<&str> {
        std::mem::take(&mut self.has_changed).then_some(&self.sent)
    }

    /// Whether `address` is in the loader, and the process has been seen nowhere else.
    pub fn is_loading(&self, address: u64) -> bool {
        self.loading.contains(&address)
    }

    pub fn is_in_agent(&self, address: u64) -> bool {
        self.agent.contains(&address)
    }

    /// Call before sending a stack whose innermost frame is at `address`.
    pub fn refresh(&mut self, pid: u32, tid: u32, address: u64, time: u64, events: &mut Sender) {
        // Reading the map again after each library would take time quadratic in their number.
        if self.is_loading(address) {
            return;
        }
        self.loading = 0..0;
        let after = self.code.partition_point(|range| range.end <= address);
        let is_known = self.code.get(after).is_some_and(|range| range.contains(&address));
        if is_known && self.read_at.is_some_and(|read_at| time < read_at + TRUSTED_FOR) {
            return;
        }
        // The main thread may have ended, and then has no mappings.
        let Some(text) = crate::procfs::maps(pid, tid) else { return };
        self.read_at = Some(time);
        let lines = String::from_utf8_lossy(&text);
        let is_code = |line: &&str| line.split(' ').nth(1).is_some_and(|mode| mode.contains('x'));
        let code: String = lines.split_inclusive('\n').filter(is_code).collect();
        if code != self.sent && !code.is_empty() {
            self.code = code.lines().filter_map(range).collect();
            let agent = code.lines().find(|line| line.contains(AGENT));
            self.agent = agent.and_then(range).unwrap_or_default();
            let loader = code.lines().find(|line| line.contains("/ld-linux")).and_then(range);
            let is_loading =
                |loader: &Range<u64>| self.sent.is_empty() && loader.contains(&address);
            self.loading = loader.filter(is_loading).unwrap_or_default();
            (self.sent, self.has_changed) = (code, true);
            events.send(&Event::Maps { pid, text: &text });
        }
    }
}

fn range(line: &str) -> Option<Range<u64>> {
    Some(Mapping::parse(line)?.addresses)
}

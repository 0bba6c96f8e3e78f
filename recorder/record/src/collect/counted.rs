//! Samples of perf's events. Each has a weight of its own, so no thread's clock is shared out.

use anyhow::Result;
use stackglass_analysis::import::PerfEvents;
use stackglass_analysis::model::{FunctionKind, KERNEL};

use super::recording::Recording;
use super::stacks::{Frame, Node};
use crate::assemble::ProfileAssembler;
use crate::event::{Counted, SpaceId, ThreadKey, UserStack};
use crate::runtimes::Runtimes;
use crate::unwind::PreviousStack;
use crate::unwind::address_space::AddressSpace;

const UNKNOWN: &str = "[unknown]";

#[derive(Default)]
pub struct CountedSamples {
    /// perf's name for each event.
    events: Vec<Vec<u8>>,
    rows: Vec<CountedRow>,
    cut_stacks: u64,
}

pub struct CountedRow {
    event: usize,
    pub stack: Node,
    pub thread: ThreadKey,
    pub time: Option<u64>,
    is_monotonic: bool,
    pub period: Option<u64>,
}

impl CountedSamples {
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn add(&mut self, sample: Counted, recording: &mut Recording) {
        let Counted { thread, event, period, time, is_monotonic, user, kernel } = sample;
        let (stack, is_cut) = stack_of(user, kernel, recording);
        self.cut_stacks += u64::from(is_cut);
        let event = self.events.iter().position(|known| known == event).unwrap_or_else(|| {
            self.events.push(event.into());
            self.events.len() - 1
        });
        self.rows.push(CountedRow { event, stack, thread: thread.key, time, is_monotonic, period });
    }

    /// Each with the name of its event.
    pub fn rows(&self) -> impl Iterator<Item = (&[u8], &CountedRow)> {
        self.rows.iter().map(|row| (&self.events[row.event][..], row))
    }

    /// Adds a metric for each event, and the samples.
    pub fn add_to(&self, assembler: &mut ProfileAssembler) -> Result<()> {
        let mut samples = PerfEvents::default();
        let mut threads = rustc_hash::FxHashMap::default();
        for row in &self.rows {
            let thread = *threads.entry(row.thread).or_insert_with(|| assembler.thread(row.thread));
            // Only this clock is that of a jitdump file.
            let stack = match row.time.filter(|_| row.is_monotonic) {
                Some(time) => assembler.stack_at(row.stack, time),
                None => assembler.stack(row.stack),
            };
            samples.add(&self.events[row.event], row.period, stack, thread, row.time)?;
        }
        samples.finish(&mut assembler.builder);
        assembler.builder.meta.cut_stacks += self.cut_stacks;
        Ok(())
    }
}

/// The kernel's functions under the user's, and whether that stack is cut.
pub(super) fn stack_of(
    user: UserStack,
    kernel: &[&str],
    recording: &mut Recording,
) -> (Node, bool) {
    let mut is_cut = false;
    let mut stack = match user {
        UserStack::Chain(space, addresses) => chain(space, addresses, recording),
        UserStack::Label(name) => {
            Some(recording.stacks.push_label(None, name, FunctionKind::Runtime))
        }
        UserStack::Raw(raw) => {
            // perf's samples show native frames only.
            let unwound =
                recording.unwind(raw, &mut PreviousStack::default(), &mut Runtimes::default());
            is_cut = unwound.is_cut;
            Some(unwound.node)
        }
    };
    let stacks = &mut recording.stacks;
    for &name in kernel {
        let frame = stacks.label(name, FunctionKind::Kernel);
        // Kernel frames with no names become one.
        if stack.is_none_or(|caller| name != KERNEL || stacks.get(caller).1 != frame) {
            stack = Some(stacks.push(stack, frame));
        }
    }
    let stack = stack.unwrap_or_else(|| stacks.push_label(None, UNKNOWN, FunctionKind::Unnamed));
    (stack, is_cut)
}

/// The stack with these addresses, innermost first.
fn chain(id: SpaceId, addresses: &[u64], recording: &mut Recording) -> Option<Node> {
    let Recording { spaces, modules, stacks, .. } = recording;
    let space = spaces.entry(id).or_insert_with(|| AddressSpace::new(id.pid));
    let mut map = space.at(space.latest_epoch());
    let mut stack = None;
    for (depth, address) in addresses.iter().enumerate().rev() {
        // A return address may lie just past its function.
        let site = map.site(modules, address.wrapping_sub(u64::from(depth > 0)));
        let frame = site.map_or_else(|| stacks.label(UNKNOWN, FunctionKind::Unnamed), Frame::Code);
        stack = Some(stacks.push(stack, frame));
    }
    stack
}

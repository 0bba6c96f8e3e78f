//! Copies turns, exchanges and processes.

use super::{Remapper, Translation};
use crate::model::*;

impl<T: Translation> Remapper<'_, T> {
    pub(super) fn copy_turn(&mut self, turn: &Turn) {
        let Turn { thread, start, duration, since_request, cpu } = *turn;
        if self.share_of(thread, start, duration) > 0.0 {
            let (thread, start) = (self.thread(thread), self.translation.time(start));
            self.to.turns.push(Turn { thread, start, duration, since_request, cpu });
        }
    }

    pub(super) fn copy_exchange(&mut self, exchange: &Exchange) {
        if self.subset.is_some_and(|subset| !subset.has_exchange(exchange)) {
            return;
        }
        let Exchange { peer, text, thread, stack, start, duration, since_request } = *exchange;
        let text = text.and_then(|text| self.translation.statement(&self.from.strings[text]));
        let copy = Exchange {
            peer,
            text: text.map(|text| self.to.string(&text)),
            thread: self.thread(thread),
            stack: stack.and_then(|stack| self.stack(stack)),
            start: self.translation.time(start),
            duration,
            since_request,
        };
        self.to.exchanges.push(copy);
    }

    /// Call it once the threads have been copied.
    pub(super) fn copy_process(&mut self, process: &Process) {
        let Process { pid, parent, name, command, threads } = process;
        let threads: Vec<_> = threads.iter().filter_map(|&thread| self.threads[thread]).collect();
        if threads.is_empty() && self.subset.is_some() {
            return;
        }
        let name = self.translation.process_name(&self.from.strings[*name]);
        let copy = Process {
            pid: *pid,
            parent: *parent,
            name: self.to.string(&name),
            command: self.translation.command(command),
            threads,
        };
        self.to.processes.push(copy);
    }
}

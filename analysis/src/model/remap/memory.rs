//! Copies allocations, resident sizes and the holders of locks. None of them has any text.

use super::{Remapper, Translation};
use crate::model::{Allocation, Hold, ResidentSize};

impl<T: Translation> Remapper<'_, T> {
    pub(super) fn copy_allocation(&mut self, allocation: &Allocation) {
        let kept = self.subset.map_or(Some(*allocation), |subset| subset.allocation(allocation));
        let Some(Allocation { stack, thread, kind, born, from, until, fate, weight }) = kept else {
            return;
        };
        let Some(stack) = self.stack(stack) else { return };
        let copy = Allocation {
            stack,
            thread: self.thread(thread),
            kind,
            born: born.saturating_add_unsigned(self.translation.time(0)),
            from: self.translation.time(from),
            until: self.translation.time(until),
            fate,
            weight,
        };
        self.to.allocations.push(copy);
    }

    pub(super) fn copy_resident_size(
        &mut self,
        &ResidentSize { thread, time, bytes }: &ResidentSize,
    ) {
        if self.share_of(thread, time, 0) > 0.0 {
            let (thread, time) = (self.thread(thread), self.translation.time(time));
            self.to.resident_sizes.push(ResidentSize { thread, time, bytes });
        }
    }

    pub(super) fn copy_hold(&mut self, &Hold { waiter, holder, stack, start, duration }: &Hold) {
        // A thread that is not selected is not sent as a holder either.
        let has_holder = self.subset.is_none_or(|subset| subset.has_thread(holder));
        if has_holder && self.share_of(waiter, start, duration) > 0.0 {
            let copy = Hold {
                waiter: self.thread(waiter),
                holder: self.thread(holder),
                stack: stack.and_then(|stack| self.stack(stack)),
                start: self.translation.time(start),
                duration,
            };
            self.to.holds.push(copy);
        }
    }
}

//! Pairs threads. Their ids differ from run to run, but they rise in order of creation.

use super::{Matching, Side};
use crate::model::{Profile, Thread, ThreadId};

pub(super) fn pair(sides: [&Profile; 2]) -> Matching<ThreadId> {
    let thread = |side: Side, id| sides[side as usize].threads[id];
    let names = |side: Side, id| {
        let Thread { process, name, .. } = thread(side, id);
        [process, name].map(|text| &sides[side as usize].strings[text])
    };
    let is_main = |side, id| thread(side, id).tid == thread(side, id).pid;
    // A thread without a name of its own has its program's, which may have been renamed.
    let own_name = |side, id| Some(names(side, id)).filter(|it| it[0] != it[1]).map(|it| it[1]);
    let rank = |side, id| (thread(side, id).pid, thread(side, id).tid);

    let mut matching = Matching::new(sides.map(|profile| profile.threads.len()));
    for alike in matching.candidates(|side, id| Some((names(side, id), is_main(side, id)))) {
        matching.join_in_order(alike, rank);
    }
    for alike in matching.candidates(|side, id| Some((own_name(side, id), is_main(side, id)))) {
        matching.join_in_order(alike, rank);
    }
    matching.join_unique(|side, id| is_main(side, id).then_some(()));
    matching
}

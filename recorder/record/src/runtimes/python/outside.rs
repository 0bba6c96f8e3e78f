//! Reads the Python stack of a thread that stands still, from outside its process.

use rustc_hash::FxHashMap;
use stackglass_interpreters::ThreadId;
use stackglass_interpreters::python::{Interpreter, KnownCodes, Walk, write_stack};

use crate::runtimes::remote_memory::{Payload, RemoteMemory};

#[derive(Default)]
pub struct OutsideReader {
    known: Option<Box<KnownCodes>>,
    /// By thread id, the state that was last found. A wrong one is noticed.
    states: FxHashMap<u32, u64>,
}

impl OutsideReader {
    /// Gives the payload of a record. Every one must reach the recorder, since code is described once.
    pub fn read(
        &mut self,
        python: Interpreter,
        (pid, tid, thread): (u32, u32, ThreadId),
        time: u64,
        memory: &mut RemoteMemory,
    ) -> Vec<u8> {
        const MOST_STATES: usize = 1 << 14;
        if self.states.len() > MOST_STATES {
            self.states.clear();
        }
        let (known, thread_state) =
            (self.known.get_or_insert_default(), self.states.entry(tid).or_default());
        let walk = Walk { python, thread, thread_state, known, salt: pid.into(), time };
        let mut payload = Payload::default();
        write_stack(walk, memory, &mut payload);
        payload.0
    }
}

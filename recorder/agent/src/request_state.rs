//! What a thread remembers for `--requests`.

use core::cell::Cell;

use stackglass_ring::requests::{MessageId, SqliteSteps};

#[derive(Default)]
pub struct RequestState {
    /// The session that knows this thread to be an event loop.
    pub is_loop_in: Cell<u64>,
    /// A record did not fit in the ring, and the recorder has yet to hear so.
    pub has_lost: Cell<bool>,
    pub node: NodeState,
    pub sqlite: SqliteState,
}

#[derive(Default)]
pub struct NodeState {
    pub has_script: Cell<bool>,
    pub owner: Cell<MessageId>,
}

#[derive(Default)]
pub struct SqliteState {
    /// An address in the frame of the call that is being timed, or 0. Calls inside it are its time.
    pub outer_call: Cell<usize>,
    pub unreported: Cell<SqliteSteps>,
}

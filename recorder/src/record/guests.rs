//! What is recorded beside native samples: interpreter frames, spans, counted calls and I/O.

use stackglass_ring::{Header, Record};

use super::{Naming, Options, Recording, Source, ruby};

#[derive(Default)]
pub struct Guests {
    pub ruby: ruby::Ruby,
}

impl Guests {
    /// Tells the agents, before any has started, what they are to record.
    pub fn new(_options: &Options, _header: &Header) -> Self {
        Self::default()
    }

    /// Takes a record of a kind that is not the core's, in its thread's order.
    pub fn record(&mut self, _recording: &mut Recording, _from: Source, _record: &Record) {}

    pub fn add_to(&self, _naming: &mut Naming) {}

    /// After a cut, when every [`Node`](super::Node) is void.
    pub fn forget(&mut self) {}
}

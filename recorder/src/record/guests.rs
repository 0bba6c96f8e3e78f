//! What is recorded beside native samples: interpreter frames, spans, counted calls and I/O.

use stackglass_ring::{Header, Record};

use super::{Options, ProfileAssembler, Recording, Source, calls, io, ruby, spans};

#[derive(Default)]
pub struct Guests {
    pub calls: calls::Calls,
    pub io: io::Log,
    pub ruby: ruby::Ruby,
    spans: spans::Spans,
}

impl Guests {
    /// Tells the agents, before any has started, what they are to record.
    pub fn new(options: &Options, header: &Header) -> Self {
        Self {
            ruby: ruby::Ruby::new(options, header),
            spans: spans::Spans::new(&options.spans, header),
            ..Self::default()
        }
    }

    /// Takes a record of a kind that is not the core's, in its thread's order.
    pub fn record(&mut self, recording: &Recording, from: Source, record: &Record) {
        self.ruby.record(from, record);
        self.spans.record(from, record, &recording.pauses);
    }

    pub fn add_to(&self, naming: &mut ProfileAssembler, recording: &Recording, end: u64) {
        self.ruby.add_to(naming);
        self.spans.add_to(naming, recording, end);
        self.calls.add_to(naming);
        self.io.add_to(naming);
    }

    /// After a cut, when every [`Node`](super::Node) is void.
    pub fn forget(&mut self, recording: &Recording) {
        self.ruby.forget();
        self.spans.forget(recording);
        self.calls.forget();
        self.io.forget();
    }
}

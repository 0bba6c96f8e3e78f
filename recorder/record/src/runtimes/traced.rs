//! Reads interpreters' stacks in the tracer's process, while a thread is stopped. The records are
//! like the agent's.

use object::{Object, ObjectSegment};
use rustc_hash::FxHashMap;
use stackglass_interpreters::ThreadId;
use stackglass_interpreters::python::{Interpreter, record};
use stackglass_ring::ruby::{TRACED_CALL, TRACED_FRAME, TRACED_SAMPLE};

use super::library_kind::LibraryKind;
use super::remote_memory::RemoteMemory;
use super::{python, ruby};
use crate::symbols::map_file;
use crate::unwind::address_space::Mapping;
use crate::unwind::modules;

#[derive(Default)]
pub struct TracedInterpreters {
    /// By a mapping's inode, offset and path. Addresses count from the start of that mapping.
    by_mapping: FxHashMap<(u64, u64, String), Option<Found>>,
    by_process: FxHashMap<u32, Running>,
    python: python::outside::OutsideReader,
}

enum Found {
    Python(Interpreter),
    Ruby(ruby::outside::binary::Binary),
}

enum Running {
    Python(Interpreter),
    Ruby(Box<ruby::outside::OutsideReader>),
}

/// A stopped thread.
pub struct Stop {
    pub pid: u32,
    pub tid: u32,
    pub thread_pointer: u64,
    pub sp: u64,
    /// That of the sample, or of the start of the call.
    pub time: u64,
    pub is_call: bool,
}

impl TracedInterpreters {
    /// Looks for an interpreter in the text of a process's `maps`.
    pub fn on_maps(&mut self, pid: u32, text: &str) {
        const MOST_MAPPINGS: usize = 1 << 12;
        if self.by_process.contains_key(&pid) {
            return;
        }
        if self.by_mapping.len() > MOST_MAPPINGS {
            self.by_mapping.clear();
        }
        let code =
            text.lines().filter_map(Mapping::parse).filter(|it| it.is_code && it.is_of_a_file());
        for mapping in code {
            let key = (mapping.inode, mapping.offset, mapping.path.clone());
            let start = mapping.addresses.start;
            let running = match self.by_mapping.entry(key).or_insert_with(|| find(pid, &mapping)) {
                Some(Found::Python(python)) => Running::Python(Interpreter {
                    runtime: python.runtime.wrapping_add(start),
                    ..*python
                }),
                Some(Found::Ruby(binary)) => Running::Ruby(Box::new(
                    ruby::outside::OutsideReader::new(binary.moved_by(start)),
                )),
                None => continue,
            };
            self.by_process.insert(pid, running);
        }
    }

    pub fn end_image(&mut self, pid: u32) {
        self.by_process.remove(&pid);
    }

    /// Gives each record's kind and payload to `send`.
    pub fn read(&mut self, stop: &Stop, mut send: impl FnMut(u32, &[u8])) {
        match self.by_process.get_mut(&stop.pid) {
            Some(Running::Python(python)) => {
                let thread = (stop.pid, stop.tid, ThreadId::Pthread(stop.thread_pointer));
                let payload =
                    self.python.read(*python, thread, stop.time, &mut RemoteMemory::new(stop.tid));
                send(if stop.is_call { record::CALL } else { record::SAMPLE }, &payload);
            }
            Some(Running::Ruby(reader)) => {
                let reading = reader.read(stop.tid, stop.sp, stop.time);
                reading.new_names.iter().for_each(|name| send(TRACED_FRAME, name));
                if let Some(stack) = reading.stack {
                    send(if stop.is_call { TRACED_CALL } else { TRACED_SAMPLE }, &stack);
                }
            }
            None => {}
        }
    }
}

pub fn holds_interpreter(pid: u32, mapping: &Mapping) -> bool {
    mapping.is_of_a_file() && find(pid, mapping).is_some()
}

fn find(pid: u32, mapping: &Mapping) -> Option<Found> {
    let bytes = map_file(&modules::open(pid, mapping)?.0)?;
    let file = object::File::parse(&*bytes).ok()?;
    let code = file.segments().filter(|it| it.permissions().executable());
    let segment = code.min_by_key(|it| it.file_range().0.abs_diff(mapping.offset))?;
    let start = segment.address().wrapping_sub(segment.file_range().0).wrapping_add(mapping.offset);
    Some(match LibraryKind::of_interpreter(&mapping.path, &bytes)? {
        LibraryKind::Ruby(binary) => Found::Ruby(binary.moved_by(start.wrapping_neg())),
        LibraryKind::Python(python::binary::Binary { python: Some(python), .. }) => {
            Found::Python(Interpreter { runtime: python.runtime.wrapping_sub(start), ..python })
        }
        _ => return None,
    })
}

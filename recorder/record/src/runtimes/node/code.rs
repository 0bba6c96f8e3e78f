//! Finds the bytecodes or the machine code that a frame runs, and their places in the source.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::functions::{Functions, JsFunction};
use super::heap::{Heap, Object, integer};
use super::layout::{CodeLayout, Layout};
use super::positions::{Position, PositionTable, baseline_parts};
use crate::now;
use crate::runtimes::jit::cache::{ObjectCache, fingerprint};
use crate::runtimes::jit::frames::{FrameTable, SourceLine};
use crate::unwind::jit::Shown;

pub struct Bytecodes {
    function: Rc<JsFunction>,
    length: u64,
    positions: PositionTable,
}

impl Bytecodes {
    pub fn holds(&self, offset: i64) -> bool {
        (offset as u64) < self.length
    }

    pub fn line(&self, offset: Option<i64>) -> SourceLine {
        self.function.line(offset.and_then(|offset| self.positions.at(offset)))
    }
}

pub struct Code {
    /// The address of its first instruction.
    pub start: u64,
    pub kind: CodeKind,
    /// What has been found for each offset.
    pub shown: RefCell<FxHashMap<u64, Shown>>,
}

pub enum CodeKind {
    /// Each part of it runs one bytecode. See [`baseline_parts`].
    Baseline {
        array: Object,
        parts: Vec<(u64, i64)>,
    },
    Optimised(Optimised),
    RegularExpression,
    Other,
}

pub struct Optimised {
    function: Rc<JsFunction>,
    positions: PositionTable,
    /// Each inlined call's position, and its callee.
    inlined: Vec<(Position, Rc<JsFunction>)>,
}

impl Optimised {
    /// Outermost first.
    pub fn lines(&self, offset: u64) -> Vec<SourceLine> {
        let (mut position, mut lines) = (self.positions.at(offset as i64), Vec::new());
        // A call is numbered after the one that it lies in.
        let mut limit = self.inlined.len();
        while let Some(index) = position.and_then(Position::inlining) {
            let Some((call, callee)) = self.inlined[..limit].get(index) else {
                return vec![self.function.line(None)];
            };
            lines.push(callee.line(position));
            (position, limit) = (Some(*call), index);
        }
        lines.push(self.function.line(position));
        lines.reverse();
        lines
    }
}

/// What reading any object takes.
pub struct ObjectReader<'a> {
    pub heap: &'a Heap,
    pub layout: &'a Layout,
    pub functions: &'a mut Functions,
    pub table: &'a mut FrameTable,
}

#[derive(Default)]
pub struct CodeTable {
    bytecodes: ObjectCache<Bytecodes>,
    machine_code: ObjectCache<Code>,
    /// When to search again from each page in which no object was found.
    next_searches: FxHashMap<u64, u64>,
}

impl CodeTable {
    /// A `BytecodeArray` does not know its function. `clues` are words that may lead to that.
    pub fn bytecodes(
        &mut self,
        array: Object,
        clues: &[Option<u64>],
        reader: &mut ObjectReader,
    ) -> Option<Rc<Bytecodes>> {
        let (heap, layout) = (reader.heap, reader.layout);
        let fingerprint = |address| {
            heap.start_of::<5>(Object(address), layout.types.bytecode_array).map(fingerprint)
        };
        self.bytecodes.at(array.0, fingerprint, || reader.bytecodes(array, clues))
    }

    pub fn machine_code(&mut self, address: u64, reader: &mut ObjectReader) -> Option<Rc<Code>> {
        const REST: u64 = 100_000_000;
        let (heap, layout) = (reader.heap, reader.layout);
        let search = || {
            let page = address >> 12;
            if self.next_searches.get(&page).is_some_and(|&next| now() < next) {
                return None;
            }
            let found = find_instructions(address, heap, layout);
            if found.is_none() {
                self.next_searches.insert(page, now() + REST);
            }
            found
        };
        let fingerprint = |start| {
            let (_, words) = code_of(Object(start), heap, layout)?;
            let word = |offset: u64| words[offset as usize / 8];
            let CodeLayout { deoptimisation_data, positions, size, .. } = layout.code;
            let size = (word(size) >> (size % 8 * 8)) as u32;
            Some(fingerprint((word(deoptimisation_data), word(positions), size)))
        };
        self.machine_code.around(address, search, fingerprint, |start| reader.code(Object(start)))
    }
}

/// The `Code` that describes an object with instructions, and its first words.
fn code_of(instructions: Object, heap: &Heap, layout: &Layout) -> Option<(Object, [u64; 8])> {
    const CODE: usize = 1;
    let words = heap.start_of(instructions, layout.types.instructions)?;
    if layout.types.instructions == layout.types.code {
        return Some((instructions, words));
    }
    let code = Object::of(words[CODE])?;
    let words = heap.memory.words(code.0)?;
    let first_instruction = words[layout.code.first_instruction as usize / 8];
    (first_instruction == instructions.0 + layout.code.instructions).then_some((code, words))
}

/// Searches back from an instruction for the header of its object. A function knows only its
/// latest code, and never the code that replaced a running loop.
fn find_instructions(address: u64, heap: &Heap, layout: &Layout) -> Option<u64> {
    const ALIGNMENT: u64 = 32;
    const PAGE: u64 = 4096;
    const MOST_PAGES: u64 = 256;
    for page in (0..MOST_PAGES).map_while(|back| (address / PAGE).checked_sub(back)) {
        let words = heap.memory.words::<{ PAGE as usize / 8 }>(page * PAGE)?;
        let words = words
            .iter()
            .enumerate()
            .rev()
            .map(|(index, word)| (page * PAGE + 8 * index as u64, word));
        let mut candidates = words.filter(|&(start, &word)| {
            let first = start + layout.code.instructions;
            first.is_multiple_of(ALIGNMENT)
                && first <= address
                && Object::of(word).and_then(|map| heap.type_in(map))
                    == Some(layout.types.instructions)
        });
        if let Some((start, _)) =
            candidates.find(|it| code_of(Object(it.0), heap, layout).is_some())
        {
            return Some(start);
        }
    }
    None
}

/// Follows a function's data, or a baseline function's, to the bytecodes.
fn bytecode_array(mut data: Object, heap: &Heap, layout: &Layout) -> Option<Object> {
    if heap.is(data, layout.types.code) {
        data = heap.field(data, layout.code.deoptimisation_data)?;
    }
    if heap.is(data, layout.types.interpreter_data) {
        data = heap.field(data, 8)?;
    }
    heap.is(data, layout.types.bytecode_array).then_some(data)
}

impl ObjectReader<'_> {
    pub fn function(&mut self, shared: Object) -> Option<Rc<JsFunction>> {
        self.functions.get(shared, self.heap, self.layout, self.table)
    }

    /// The function of a closure. The collector may have moved that since, but seldom overwritten it.
    pub fn function_of_closure(&mut self, closure: u64) -> Option<Rc<JsFunction>> {
        self.function(self.heap.field(Object::of(closure)?, self.layout.function_shared)?)
    }

    fn bytecodes(&mut self, array: Object, clues: &[Option<u64>]) -> Option<Bytecodes> {
        const FUNCTION_DATA: u64 = 8;
        let (heap, layout) = (self.heap, self.layout);
        let is_shared = |object| heap.is(object, layout.types.shared);
        let is_owner = |shared| {
            let data = heap.field(shared, FUNCTION_DATA);
            data.and_then(|it| bytecode_array(it, heap, layout)) == Some(array) && is_shared(shared)
        };
        // A closure and a feedback vector each have their function among their first fields.
        let fields =
            clues.iter().filter_map(|&clue| heap.memory.words::<4>(Object::of(clue?)?.0 + 8));
        let shared =
            fields.flatten().filter_map(Object::of).find(|&it| is_owner(it)).or_else(|| {
                // A young closure is soon overwritten. An inner function is in the same script.
                let constants =
                    heap.field(array, layout.bytecode_constants).and_then(|it| heap.objects(it));
                let inner = constants.into_iter().flatten().find(|&it| is_shared(it));
                let script = inner.and_then(|it| heap.field(it, layout.shared_script));
                self.functions.search(script.into_iter(), (heap, layout), is_owner)
            })?;
        let positions = self.positions(array, layout.bytecode_positions);
        Some(Bytecodes { function: self.function(shared)?, length: heap.length(array)?, positions })
    }

    fn positions(&self, owner: Object, offset: u64) -> PositionTable {
        let bytes = self.heap.field(owner, offset).and_then(|it| self.heap.byte_array(it));
        PositionTable::parse(&bytes.unwrap_or_default())
    }

    /// Also gives the end of the instructions.
    fn code(&mut self, instructions: Object) -> Option<(Code, u64)> {
        const KIND_BITS: u32 = 15;
        const REGULAR_EXPRESSION: u32 = 3;
        let (heap, layout) = (self.heap, &self.layout.code);
        let (code, _) = code_of(instructions, heap, self.layout)?;
        let kind = match heap.memory.u32(code.0 + layout.flags)? & KIND_BITS {
            REGULAR_EXPRESSION => Some(CodeKind::RegularExpression),
            kind if kind == layout.baseline_kind => self.baseline(code),
            kind if kind > layout.baseline_kind => self.optimised(code).map(CodeKind::Optimised),
            _ => None,
        };
        let start = instructions.0 + layout.instructions;
        let end = start + u64::from(heap.memory.u32(code.0 + layout.size)?);
        let kind = kind.unwrap_or(CodeKind::Other);
        Some((Code { start, kind, shown: RefCell::default() }, end))
    }

    fn baseline(&mut self, code: Object) -> Option<CodeKind> {
        let (heap, layout, array) =
            (self.heap, self.layout, bytecode_array(code, self.heap, self.layout)?);
        let table = heap.byte_array(heap.field(code, layout.code.positions)?)?;
        let bytecodes = heap.memory.bytes(array.0 + layout.bytecodes, heap.length(array)?)?;
        Some(CodeKind::Baseline {
            array,
            parts: baseline_parts(&table, &bytecodes, &layout.bytecode_sizes),
        })
    }

    fn optimised(&mut self, code: Object) -> Option<Optimised> {
        let (heap, layout) = (self.heap, &self.layout.code);
        let data = heap.field(code, layout.deoptimisation_data)?;
        let item = |index| Object::of(heap.item(data, index)?);
        let function = self.wrapped_function(item(layout.shared)?)?;
        let mut inlined = Vec::new();
        if integer(heap.item(data, layout.inlined_count)?)? > 0 {
            let literals = item(layout.literals)?;
            // Each is a position, and the index of the callee among the literals.
            for call in heap.byte_array(item(layout.inlining_positions)?)?.as_chunks::<16>().0 {
                let call = u128::from_le_bytes(*call);
                let callee = match u64::try_from((call >> 64) as i32) {
                    Ok(index) => self.wrapped_function(Object::of(heap.item(literals, index)?)?)?,
                    Err(_) => function.clone(),
                };
                inlined.push((Position(call as u64), callee));
            }
        }
        Some(Optimised { function, positions: self.positions(code, layout.positions), inlined })
    }

    fn wrapped_function(&mut self, object: Object) -> Option<Rc<JsFunction>> {
        let is_wrapper =
            self.layout.types.shared_wrapper.is_some_and(|it| self.heap.is(object, it));
        self.function(if is_wrapper { self.heap.field(object, 8)? } else { object })
    }
}

//! Tells what a frame of V8's runs, and finds its caller.
//!
//! Every frame has a frame pointer. But the interpreter and other built-in code run on frames that
//! only their contents identify, and much of it has no frame at all.

use stackglass_analysis::model::FunctionKind;

use super::code::{Code, CodeKind, CodeTable, ObjectReader};
use super::heap::{Object, integer};
use crate::arch::lookahead::Lookahead;
use crate::arch::unwind::{self as arch, BP, FrameRegisters, SP};
use crate::arch::v8::{
    ARRAY_REGISTER, BYTECODE_ARRAY, BYTECODE_OFFSET, CLOSURE, CLOSURE_REGISTER, CONTEXT_OR_TYPE,
    FEEDBACK, OFFSET_REGISTER,
};
use crate::runtimes::jit::frames::SourceLine;
use crate::unwind::jit::{JitFrame, JitStep, Shown};

/// The bytecode offset of a function that has not begun its first.
const FUNCTION_ENTRY: i64 = -1;

const WEBASSEMBLY: u64 = 2 * 4;
const LAST_TYPE: u64 = 2 * 40;

pub struct Stepper<'a, 'b, 'c> {
    pub frame: &'a mut JitFrame<'b, 'c>,
    pub codes: &'a mut CodeTable,
    pub reader: ObjectReader<'a>,
}

impl Stepper<'_, '_, '_> {
    /// For a frame in generated code, or else in V8's binary.
    pub fn step(&mut self, is_generated: bool) -> Option<JitStep> {
        let Self { frame, reader, .. } = self;
        let (ip, marker) = (frame.registers.ip(), frame.slot(CONTEXT_OR_TYPE));
        let near = frame.is_interrupted.then(|| {
            let read_code = |address, buffer: &mut [u8]| reader.heap.memory.read(address, buffer);
            let stack = &mut *frame.context.memory;
            let mut caller = Lookahead::new(frame.registers, stack, read_code).caller(stack)?;
            // A tail call may put more arguments under the return address.
            caller.set(SP, Some(caller.sp().max(frame.registers.sp().saturating_add(8))));
            Some(caller)
        });
        let near = near.flatten().filter(|caller| frame.is_generated(caller.ip()).is_some());
        let caller = near.or_else(|| frame.caller_by_frame_pointer());
        if is_generated && marker == Some(WEBASSEMBLY) {
            return Some(JitStep {
                shown: self.label("[WebAssembly]", FunctionKind::Runtime),
                caller,
            });
        }
        let address = ip.wrapping_sub(u64::from(!frame.is_interrupted));
        let code = is_generated.then(|| self.codes.machine_code(address, reader)).flatten();
        if let Some(step) = code.and_then(|code| self.compiled(&code, caller)) {
            return Some(step);
        }

        let is_named = !is_generated && self.reader.layout.has_names;
        let built_in = if is_named { Shown::Native } else { Shown::Hidden };
        let bp = self.frame.registers.get(BP);
        let has_no_frame = near.is_some_and(|caller| caller.get(BP) == bp);
        if marker.and_then(Object::of).is_none() {
            let is_v8 = marker.is_none_or(|it| it <= LAST_TYPE) || near.is_some();
            return is_v8.then_some(JitStep { shown: built_in, caller });
        }
        // The frame is a JavaScript function's.
        let inner = if has_no_frame { near } else { self.caller_on_same_frame() };
        let is_interpreter = inner.is_none_or(|it| {
            self.has_interpreters_registers() && !self.is_in_machine_code(it.ip())
        });
        if let Some(shown) = is_interpreter.then(|| self.interpreted()).flatten() {
            let caller = self.frame.caller_by_frame_pointer();
            return Some(JitStep { shown, caller });
        }
        Some(match inner {
            Some(_) => JitStep { shown: built_in, caller: inner },
            None => JitStep { shown: self.by_closure(), caller },
        })
    }

    /// `caller` is that of the code, if it has a frame or is near its entry or its return.
    fn compiled(&mut self, code: &Code, mut caller: Option<FrameRegisters>) -> Option<JitStep> {
        // The instruction before is the call, or else the one during which the interrupt came.
        let offset = self.frame.registers.ip().saturating_sub(code.start + 1);
        // The entry of baseline code calls a built-in that makes its frame.
        if let CodeKind::Baseline { parts, .. } = &code.kind
            && self.frame.is_interrupted
            && self.frame.registers.ip() < code.start + parts.first().map_or(0, |part| part.0)
        {
            caller = self.return_through(self.frame.registers.sp());
        }
        if let Some(&shown) = code.shown.borrow().get(&offset) {
            return Some(JitStep { shown, caller });
        }
        let shown = match &code.kind {
            CodeKind::Optimised(code) => self.reader.table.show(&code.lines(offset)),
            CodeKind::Baseline { array, parts } => {
                let part = parts.partition_point(|part| part.0 <= offset);
                let clues = self.clues();
                match self.codes.bytecodes(*array, &clues, &mut self.reader) {
                    Some(bytecodes) => self.show(bytecodes.line(parts.get(part).map(|it| it.1))),
                    // Another frame may have better clues.
                    None => return Some(JitStep { shown: self.unnamed(), caller }),
                }
            }
            CodeKind::RegularExpression => {
                self.label("[regular expression]", FunctionKind::Runtime)
            }
            CodeKind::Other => return None,
        };
        code.shown.borrow_mut().insert(offset, shown);
        Some(JitStep { shown, caller })
    }

    /// `None` if the frame is not an interpreted one.
    fn interpreted(&mut self) -> Option<Shown> {
        let array = Object::of(self.frame.slot(BYTECODE_ARRAY)?)?;
        let saved = integer(self.frame.slot(BYTECODE_OFFSET)?)?;
        let clues = self.clues();
        let bytecodes = self.codes.bytecodes(array, &clues, &mut self.reader)?;
        // The frame has the offset only during calls. Both count from the tagged pointer.
        let current =
            self.frame.registers.get(OFFSET_REGISTER).filter(|_| self.has_interpreters_registers());
        let from_start =
            |offset: i64| offset.wrapping_add(1).wrapping_sub(self.reader.layout.bytecodes as i64);
        // The frame's bytecodes may have been freed since, and others put at their address.
        let saved = Some(from_start(saved.into()))
            .filter(|&it| it == FUNCTION_ENTRY || bytecodes.holds(it))?;
        let current = current.map(|it| from_start(it as i64)).filter(|&it| bytecodes.holds(it));
        Some(self.show(bytecodes.line(current.or(Some(saved)))))
    }

    fn has_interpreters_registers(&mut self) -> bool {
        self.frame
            .registers
            .get(ARRAY_REGISTER)
            .is_some_and(|it| self.frame.slot(BYTECODE_ARRAY) == Some(it))
    }

    /// The words that may lead to the function of an interpreted or baseline frame.
    fn clues(&mut self) -> [Option<u64>; 4] {
        let [closure, vector, later_vector] =
            [CLOSURE, BYTECODE_OFFSET, FEEDBACK].map(|it| self.frame.slot(it));
        [closure, vector, later_vector, self.frame.registers.get(CLOSURE_REGISTER)]
    }

    /// For a frame whose code says nothing, as that of `Array.prototype.map` does.
    fn by_closure(&mut self) -> Shown {
        let Some(closure) = self.frame.slot(CLOSURE) else { return Shown::Hidden };
        match self.reader.function_of_closure(closure) {
            Some(function) if function.is_nameless_built_in() => Shown::Hidden,
            Some(function) => self.show(function.line(None)),
            None => self.unnamed(),
        }
    }

    /// The caller of interrupted code without a frame, whose return address lies under what it has
    /// pushed. A built-in function has a frame, in which old return addresses may linger.
    fn caller_on_same_frame(&mut self) -> Option<FrameRegisters> {
        const MOST_PUSHES: usize = 24;
        let end = self
            .frame
            .frame_pointer()
            .filter(|_| self.frame.is_interrupted)?
            .checked_sub(CLOSURE)?;
        let slot = (self.frame.registers.sp()..end).step_by(8).take(MOST_PUSHES).find(|&slot| {
            let word = self.frame.context.memory.word(slot);
            word.is_some_and(|word| self.is_after_call(word))
        })?;
        let function = self.frame.slot(CLOSURE).and_then(|it| self.reader.function_of_closure(it));
        self.return_through(slot).filter(|_| function.is_none_or(|it| !it.is_built_in()))
    }

    fn is_after_call(&mut self, address: u64) -> bool {
        self.frame.is_generated(address).is_some()
            && (self.reader.heap.memory.array(address.wrapping_sub(7)))
                .is_some_and(|code| arch::call_ending_in(code, address).is_some())
    }

    fn is_in_machine_code(&mut self, address: u64) -> bool {
        self.frame.is_generated(address) == Some(true)
            && (self.codes.machine_code(address - 1, &mut self.reader))
                .is_some_and(|code| !matches!(code.kind, CodeKind::Other))
    }

    fn return_through(&mut self, slot: u64) -> Option<FrameRegisters> {
        let mut caller = self.frame.registers;
        caller.return_through(slot, caller.get(BP), self.frame.context.memory).map(|()| caller)
    }

    fn show(&mut self, line: SourceLine) -> Shown {
        self.reader.table.show(&[line])
    }

    fn label(&mut self, name: &'static str, kind: FunctionKind) -> Shown {
        let line = self.reader.table.label(name, kind);
        self.show(line)
    }

    /// The collector moved or freed the function, or the process ended, before it could be read.
    fn unnamed(&mut self) -> Shown {
        self.label("[unnamed JavaScript function]", FunctionKind::Unnamed)
    }
}

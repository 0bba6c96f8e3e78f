//! Finds the caller of a frame of HotSpot's generated code.

use stackglass_analysis::model::FunctionKind;

use super::Jvm;
use super::code_cache::{Blob, BlobKind};
use super::compiled::CompiledMethod;
use super::methods::unnamed;
use crate::arch::hotspot::{BYTECODE, BYTECODE_REGISTER, CALLER_SP, CALLER_SP_REGISTER, METHOD};
use crate::arch::lookahead::{Lookahead, Stop};
use crate::arch::unwind::{self as arch, BP, FrameRegisters, SP};
use crate::runtimes::jit::frames::FrameTable;
use crate::unwind::jit::{JitFrame, JitStep, Shown};

impl Jvm {
    pub(super) fn step_over(
        &mut self,
        frame: &mut JitFrame,
        table: &mut FrameTable,
    ) -> Option<JitStep> {
        let ip = frame.registers.ip();
        let address = ip.wrapping_sub(u64::from(!frame.is_interrupted));
        if !self.code.holds(address) {
            return None;
        }
        let Some(blob) = self.code.blob(address, &self.memory) else {
            let unknown = unnamed(table);
            return Some(JitStep { shown: table.show(&[unknown]), caller: None });
        };
        let ahead = frame.is_interrupted.then(|| {
            let read_code = |address, buffer: &mut [u8]| self.memory.read(address, buffer);
            Lookahead::new(frame.registers, frame.context.memory, read_code)
        });
        let shown = match &blob.kind {
            BlobKind::Interpreter => return Some(self.interpreted(frame, ahead, table)),
            BlobKind::Compiled(method) => self.show_compiled(method, frame, table),
            _ if ip == self.call_stub_return && !frame.is_interrupted => {
                return Some(JitStep {
                    shown: Shown::Hidden,
                    caller: frame.caller_by_frame_pointer(),
                });
            }
            _ if frame.is_interrupted || self.follows_call(ip) => Shown::Hidden,
            // The outer frames of a virtual thread stay in the heap until it returns to them. This
            // return address leads to the code that fetches them.
            _ => {
                let rest = table.label("[virtual thread]", FunctionKind::Runtime);
                return Some(JitStep { shown: table.show(&[rest]), caller: None });
            }
        };
        let caller = match ahead {
            Some(ahead) => self.caller_of_interrupted(&blob, frame, &ahead),
            None => self.caller_of_waiting(&blob, frame),
        };
        Some(JitStep { shown, caller })
    }

    fn show_compiled(
        &mut self,
        method: &CompiledMethod,
        frame: &mut JitFrame,
        table: &mut FrameTable,
    ) -> Shown {
        let (ip, sp) = (frame.registers.ip(), frame.registers.sp());
        let real =
            method.slot_for(ip).and_then(|slot| frame.context.memory.word(sp.checked_add(slot)?));
        let address = real.unwrap_or(ip);
        *method.shown.borrow_mut().entry(address).or_insert_with(|| {
            let scopes = method.scopes_before(address).into_iter();
            let lines =
                Vec::from_iter(scopes.filter_map(|(method, index)| {
                    match self.methods.get(method, &self.memory, table) {
                        Some(method) => method.line(index),
                        None => Some(unnamed(table)),
                    }
                }));
            table.show(&lines)
        })
    }

    /// For code that is not interpreted, and has made a call.
    fn caller_of_waiting(&mut self, blob: &Blob, frame: &mut JitFrame) -> Option<FrameRegisters> {
        let by_size = blob.frame_size.and_then(|size| caller_above(frame, size));
        if matches!(blob.kind, BlobKind::Compiled(_))
            && by_size.is_some_and(|it| self.code.holds(it.ip()))
        {
            return by_size;
        }
        let by_frame_pointer = frame.caller_by_frame_pointer();
        let of_barrier = caller_of_entry_barrier(frame);
        self.first_real([by_size, by_frame_pointer, of_barrier, caller_above(frame, 0)])
            // Native code calls Java through the stubs of the foreign function interface.
            .or_else(|| by_frame_pointer.filter(|it| frame.is_generated(it.ip()) == Some(false)))
    }

    /// For code that is not interpreted, and may be anywhere between its entry and its return.
    fn caller_of_interrupted(
        &mut self,
        blob: &Blob,
        frame: &mut JitFrame,
        ahead: &Lookahead,
    ) -> Option<FrameRegisters> {
        let stack = &mut *frame.context.memory;
        let near = ahead.caller(stack);
        let by_size = blob.frame_size.and_then(|size| ahead.caller_above(size, stack));
        let frameless = ahead.caller_above(0, stack);
        let on_top = caller_above(frame, 0);
        match blob.kind {
            BlobKind::Adapter => {
                let with_sp = frameless.map(|caller| {
                    with_stack_pointer(caller, ahead.registers.get(CALLER_SP_REGISTER))
                });
                // Only a compiled caller needs its stack pointer, and only its adapter passes that.
                let is_compiled = frameless.and_then(|it| self.code.blob(it.ip(), &self.memory));
                let is_compiled =
                    is_compiled.is_some_and(|it| matches!(it.kind, BlobKind::Compiled(_)));
                let has_moved = is_compiled && ahead.registers.sp() != frame.registers.sp();
                self.first_real([if has_moved { with_sp } else { frameless }, on_top])
            }
            BlobKind::Dispatch => self.first_real([near, frameless, on_top]),
            BlobKind::Compiled(_) => {
                let whole = blob.frame_size.and_then(|size| caller_above(frame, size));
                self.first_real([near, by_size, whole, frameless, on_top])
            }
            _ => {
                let by_frame_pointer = frame.caller_by_frame_pointer();
                let of_barrier = caller_of_entry_barrier(frame);
                let is_native = |it: &FrameRegisters| frame.is_generated(it.ip()) == Some(false);
                // The JVM's own functions call some stubs too.
                let from_native = near.filter(is_native);
                from_native
                    .or_else(|| {
                        self.first_real([
                            near,
                            by_size,
                            on_top,
                            by_frame_pointer,
                            of_barrier,
                            frameless,
                        ])
                    })
                    .or_else(|| {
                        by_frame_pointer.filter(|it| frame.is_generated(it.ip()) == Some(false))
                    })
            }
        }
    }

    fn interpreted(
        &mut self,
        frame: &mut JitFrame,
        ahead: Option<Lookahead>,
        table: &mut FrameTable,
    ) -> JitStep {
        if let Some(caller) = ahead.and_then(|ahead| self.caller_without_frame(frame, &ahead)) {
            return JitStep { shown: Shown::Hidden, caller: Some(caller) };
        }
        let [callers_sp, bytecode] = [CALLER_SP_REGISTER, BYTECODE_REGISTER]
            .map(|register| frame.registers.get(register).filter(|_| frame.is_interrupted));
        let caller = frame.caller_by_frame_pointer().filter(|it| self.code.holds(it.ip()));
        let caller =
            caller.map(|caller| with_stack_pointer(caller, frame.slot(CALLER_SP).or(callers_sp)));
        let Some(method) = frame.slot(METHOD).filter(|_| caller.is_some()) else {
            return JitStep { shown: Shown::Hidden, caller };
        };
        let line = match self.methods.get(method, &self.memory, table) {
            Some(method) => {
                let mut pointers = [bytecode, frame.slot(BYTECODE)].into_iter().flatten();
                let pointer = pointers.find(|it| method.bytecodes.contains(it));
                method.line(pointer.map(|it| (it - method.bytecodes.start) as u32))
            }
            None => Some(unnamed(table)),
        };
        JitStep { shown: table.show(line.as_slice()), caller }
    }

    /// The caller, if the interpreter is entering a method or has left one, so that the frame
    /// pointer is not its own.
    fn caller_without_frame(
        &mut self,
        frame: &mut JitFrame,
        ahead: &Lookahead,
    ) -> Option<FrameRegisters> {
        let caller = match ahead.stop {
            Stop::NewFrame => with_stack_pointer(
                ahead.caller(frame.context.memory)?,
                ahead.registers.get(CALLER_SP_REGISTER),
            ),
            Stop::Return => ahead.caller(frame.context.memory)?,
            Stop::Jump(target) => {
                let mut caller = FrameRegisters::at(target?, ahead.registers.sp());
                caller.set(BP, ahead.registers.get(BP));
                caller
            }
            Stop::Other => return None,
        };
        (caller.get(BP) == frame.registers.get(BP)).then(|| self.first_real([Some(caller)]))?
    }

    /// The first of these callers that is at an address to which a call can return.
    fn first_real<const N: usize>(
        &mut self,
        callers: [Option<FrameRegisters>; N],
    ) -> Option<FrameRegisters> {
        callers.into_iter().flatten().find(|caller| {
            let blob = self.code.blob(caller.ip().wrapping_sub(1), &self.memory);
            blob.is_some_and(|blob| match &blob.kind {
                // The interpreter pushes its return addresses itself.
                BlobKind::Interpreter => true,
                BlobKind::Compiled(method) if method.is_return_address(caller.ip()) => true,
                _ => self.follows_call(caller.ip()),
            })
        })
    }

    fn follows_call(&self, address: u64) -> bool {
        // Once the process has ended, nothing speaks against it.
        let code = self.memory.array(address.wrapping_sub(7));
        code.is_none_or(|code| arch::call_ending_in(code, address).is_some())
    }
}

/// The caller of a frame of `size` bytes, whose first push is the caller's frame pointer. With a
/// size of 0, that is still in its register.
fn caller_above(frame: &mut JitFrame, size: u64) -> Option<FrameRegisters> {
    let (mut caller, stack) = (frame.registers, &mut *frame.context.memory);
    let slot = caller.sp().checked_add(size)?;
    let bp = if size == 0 { caller.get(BP) } else { stack.word(slot - 8) };
    caller.return_through(slot, bp, stack).map(|()| caller)
}

/// The stub that guards a method's entry pushes a word before the frame pointer.
fn caller_of_entry_barrier(frame: &mut JitFrame) -> Option<FrameRegisters> {
    let mut caller = frame.caller_by_frame_pointer()?;
    caller.return_through(caller.sp(), caller.get(BP), frame.context.memory).map(|()| caller)
}

/// The interpreter puts a method's locals in its caller's frame, so it keeps the caller's own stack
/// pointer, which a compiled frame is measured from.
fn with_stack_pointer(mut caller: FrameRegisters, sp: Option<u64>) -> FrameRegisters {
    /// A method has at most 65,535 locals.
    const MOST_LOCALS: u64 = 1 << 20;
    if sp.is_some_and(|sp| sp.wrapping_sub(caller.sp()) < MOST_LOCALS) {
        caller.set(SP, sp);
    }
    caller
}

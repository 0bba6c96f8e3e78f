//! A library's call frame information, and unwinding by it with every register.
//!
//! framehop follows only the stack and frame pointers. That does not cross a signal trampoline, the
//! loader's lazy binding or a function that realigns its stack, so those are evaluated here.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use framehop::{ExplicitModuleSectionInfo, Module};
use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EvaluationResult, LittleEndian,
    RegisterRule, UnwindExpression, UnwindSection, Value,
};
use object::{Object, ObjectSection};
use stackglass_analysis::import::elf::{GoFrame, GoTable};

use super::{Memory, Outcome};
use crate::arch::unwind::{BP, FrameRegisters, IP, SP};

type Reader<'a> = gimli::EndianSlice<'a, LittleEndian>;

#[derive(Default)]
struct Section {
    addresses: Range<u64>,
    bytes: Arc<[u8]>,
}

pub struct Tables {
    eh_frame: Section,
    eh_frame_hdr: Section,
    debug_frame: Section,
    /// For a Go program that was built without `.debug_frame`.
    go: Option<GoTable>,
    /// In address order.
    functions: OnceLock<Vec<Entry>>,
}

struct Entry {
    addresses: Range<u64>,
    offset: u32,
    is_debug_frame: bool,
}

/// How to find the caller's registers from one address.
pub struct Rule {
    frame: CfaRule<usize>,
    registers: Vec<(usize, RegisterRule<usize>)>,
    is_debug_frame: bool,
    /// The "caller" was interrupted, so its address is not a return address.
    pub is_signal_frame: bool,
}

impl Tables {
    pub fn read(object: &object::File) -> Self {
        let read = |name| {
            let section = object.section_by_name(name)?;
            let addresses = section.address()..section.address().saturating_add(section.size());
            Some(Section { addresses, bytes: section.uncompressed_data().ok()?.into() })
        };
        let [eh_frame, eh_frame_hdr, debug_frame] = [".eh_frame", ".eh_frame_hdr", ".debug_frame"]
            .map(|name| read(name).unwrap_or_default());
        let go =
            debug_frame.bytes.is_empty().then(|| GoTable::read(object, Bytes::copy_from_slice));
        Self { eh_frame, eh_frame_hdr, debug_frame, go: go.flatten(), functions: OnceLock::new() }
    }

    /// The tables for framehop, as if the library lay in `addresses`.
    pub fn module(&self, addresses: Range<u64>) -> Module<Arc<[u8]>> {
        let index = Some(&self.eh_frame_hdr).filter(|section| !section.bytes.is_empty());
        let sections = ExplicitModuleSectionInfo {
            eh_frame_svma: Some(self.eh_frame.addresses.clone()),
            eh_frame: Some(self.eh_frame.bytes.clone()),
            eh_frame_hdr_svma: index.map(|section| section.addresses.clone()),
            eh_frame_hdr: index.map(|section| section.bytes.clone()),
            ..Default::default()
        };
        Module::new(String::new(), addresses.clone(), addresses.start, sections)
    }

    fn sections(&self) -> (EhFrame<Reader<'_>>, DebugFrame<Reader<'_>>, BaseAddresses) {
        (
            EhFrame::new(&self.eh_frame.bytes, LittleEndian),
            DebugFrame::new(&self.debug_frame.bytes, LittleEndian),
            BaseAddresses::default().set_eh_frame(self.eh_frame.addresses.start),
        )
    }

    fn entry(&self, address: u64) -> Option<&Entry> {
        let functions = self.functions.get_or_init(|| {
            let ((eh_frame, debug_frame, bases), mut functions) = (self.sections(), Vec::new());
            list(&debug_frame, &bases, true, &mut functions);
            list(&eh_frame, &bases, false, &mut functions);
            functions.sort_by_key(|entry| entry.addresses.start);
            functions
        });
        let after = functions.partition_point(|entry| entry.addresses.start <= address);
        functions[..after].last().filter(|entry| address < entry.addresses.end)
    }

    /// Where the function around `address` starts. Stripping leaves this.
    pub fn function_start(&self, address: u64) -> Option<u64> {
        let start = self.entry(address).map(|entry| entry.addresses.start);
        start.or_else(|| Some(self.go.as_ref()?.extent_at(address)?.start))
    }

    pub fn rule(&self, address: u64) -> Option<Rule> {
        let Some(entry) = self.entry(address) else {
            return self.go.as_ref()?.frame_at(address).map(Rule::of_go_frame);
        };
        let (eh_frame, debug_frame, bases) = self.sections();
        if entry.is_debug_frame {
            read_rule(&debug_frame, &bases, entry, address)
        } else {
            read_rule(&eh_frame, &bases, entry, address)
        }
    }

    /// Moves `state` to the caller.
    pub fn apply(
        &self,
        rule: &Rule,
        state: &mut FrameRegisters,
        memory: &mut dyn Memory,
    ) -> Result<(), Outcome> {
        let frame = match rule.frame {
            CfaRule::RegisterAndOffset { register, offset } => state
                .get(register.0.into())
                .ok_or(Outcome::NeedsRegister)?
                .wrapping_add_signed(offset),
            CfaRule::Expression(expression) => {
                self.evaluate(rule, expression, None, state, memory)?
            }
        };
        let callee = *state;
        state.forget_volatile();
        state.set(SP, Some(frame));
        for (register, how) in &rule.registers {
            let mut evaluate = |it| self.evaluate(rule, it, Some(frame), &callee, memory).ok();
            let value = match *how {
                RegisterRule::SameValue => callee.get(*register),
                // In an epilogue it is restored already, and its copy may lie below what we have.
                RegisterRule::Offset(offset) => {
                    memory.word(frame.wrapping_add_signed(offset)).or_else(|| {
                        callee
                            .get(*register)
                            .filter(|_| frame.wrapping_add_signed(offset) < callee.sp())
                    })
                }
                RegisterRule::ValOffset(offset) => Some(frame.wrapping_add_signed(offset)),
                RegisterRule::Register(other) => callee.get(other.0.into()),
                RegisterRule::Expression(it) => {
                    evaluate(it).and_then(|address| memory.word(address))
                }
                RegisterRule::ValExpression(it) => evaluate(it),
                _ => None,
            };
            state.set(*register, value);
        }
        state.get(IP).map(drop).ok_or(Outcome::NeedsRegister)
    }

    fn evaluate(
        &self,
        rule: &Rule,
        expression: UnwindExpression<usize>,
        initial: Option<u64>,
        state: &FrameRegisters,
        memory: &mut dyn Memory,
    ) -> Result<u64, Outcome> {
        let (eh_frame, debug_frame, _) = self.sections();
        let code = if rule.is_debug_frame {
            expression.get(&debug_frame)
        } else {
            expression.get(&eh_frame)
        };
        let encoding =
            gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
        let mut evaluation = code.or(Err(Outcome::Cut))?.evaluation(encoding);
        evaluation.set_max_iterations(200);
        initial.into_iter().for_each(|value| evaluation.set_initial_value(value));
        let mut progress = evaluation.evaluate();
        loop {
            progress = match progress.or(Err(Outcome::Cut))? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    let value = state.get(register.0.into()).ok_or(Outcome::NeedsRegister)?;
                    evaluation.resume_with_register(Value::Generic(value))
                }
                EvaluationResult::RequiresMemory { address, .. } => evaluation
                    .resume_with_memory(Value::Generic(memory.word(address).ok_or(Outcome::Cut)?)),
                _ => return Err(Outcome::Cut),
            };
        }
        match evaluation.as_result() {
            [gimli::Piece { location: gimli::Location::Address { address }, .. }] => Ok(*address),
            _ => Err(Outcome::Cut),
        }
    }
}

impl Rule {
    /// What Go's linker would have written in `.debug_frame`.
    fn of_go_frame(frame: GoFrame) -> Self {
        let (register, offset) = (gimli::Register(SP as u16), i64::from(frame.size) + 8);
        Self {
            frame: CfaRule::RegisterAndOffset { register, offset },
            registers: Vec::from_iter((!frame.is_root).then_some((IP, RegisterRule::Offset(-8)))),
            is_debug_frame: true,
            is_signal_frame: false,
        }
    }

    /// A thread's entry point says that it has no return address.
    pub fn is_root(&self) -> bool {
        !self
            .registers
            .iter()
            .any(|(register, how)| *register == IP && *how != RegisterRule::Undefined)
    }

    /// Whether framehop unwinds it correctly.
    pub fn is_plain(&self) -> bool {
        let is_saved = |(register, how): &(usize, RegisterRule<usize>)| {
            *register != SP
                && (![IP, BP].contains(register) || matches!(how, RegisterRule::Offset(_)))
        };
        !self.is_debug_frame
            && !self.is_signal_frame
            && matches!(self.base(), Some(SP | BP))
            && self.registers.iter().all(is_saved)
    }

    /// The register from which the frame is found.
    pub fn base(&self) -> Option<usize> {
        match self.frame {
            CfaRule::RegisterAndOffset { register, .. } => Some(register.0.into()),
            CfaRule::Expression(_) => None,
        }
    }
}

fn list<'a, S: UnwindSection<Reader<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    is_debug_frame: bool,
    functions: &mut Vec<Entry>,
) {
    let mut entries = section.entries(bases);
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(function) = partial.parse(S::cie_from_offset)
            // The linker leaves the entries of functions that it dropped at 0.
            && function.initial_address() != 0
        {
            let addresses = function.initial_address()..function.end_address();
            functions.push(Entry { addresses, offset: function.offset() as u32, is_debug_frame });
        }
    }
}

fn read_rule<'a, S: UnwindSection<Reader<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    entry: &Entry,
    address: u64,
) -> Option<Rule> {
    let function =
        section.fde_from_offset(bases, (entry.offset as usize).into(), S::cie_from_offset).ok()?;
    let mut context = gimli::UnwindContext::new();
    let row = function.unwind_info_for_address(section, bases, &mut context, address).ok()?;
    let registers = row.registers().map(|(register, how)| (usize::from(register.0), how.clone()));
    Some(Rule {
        frame: row.cfa().clone(),
        registers: registers.filter(|(register, _)| *register <= IP).collect(),
        is_debug_frame: entry.is_debug_frame,
        is_signal_frame: function.is_signal_trampoline(),
    })
}

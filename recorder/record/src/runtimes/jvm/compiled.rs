//! Reads which methods and bytecodes the machine code of an `nmethod` was compiled from.

use std::cell::RefCell;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::numbers::Numbers;
use super::structs::{Field, Structs};
use crate::runtimes::jit::memory::{ProcessMemory, as_address};
use crate::unwind::jit::Shown;

pub struct CompiledMethod {
    /// The address of its `Method`.
    method: u64,
    code_start: u64,
    /// A deoptimised frame returns to one of these, and keeps its real return address in a slot.
    deoptimisers: [u64; 2],
    slot_of_return_address: u64,
    /// The offset that follows each stretch of code, with the offset of its innermost scope.
    stretches: Vec<(u32, u32)>,
    scopes: Vec<u8>,
    /// The methods that scopes refer to by number, among other things.
    metadata: Vec<u8>,
    avoids_zero: bool,
    /// What has been found for each address.
    pub shown: RefCell<FxHashMap<u64, Shown>>,
}

/// The address of a `Method`, and the index of a bytecode in it if that is known.
pub type Scope = (u64, Option<u32>);

impl CompiledMethod {
    /// How far above the stack pointer the real return address is, if `address` is a substitute.
    pub fn slot_for(&self, address: u64) -> Option<u64> {
        self.deoptimisers.contains(&address).then_some(self.slot_of_return_address)
    }

    /// Whether a call can return to `address`. The wrapper of a native method does not say.
    pub fn is_return_address(&self, address: u64) -> bool {
        let is_described =
            self.stretch(address).is_some_and(|it| self.code_start + u64::from(it.0) == address);
        is_described || self.stretches.is_empty() || self.slot_for(address).is_some()
    }

    /// The stretch with the instruction before `address`. That one is the call, or else the one
    /// during which the interrupt came.
    fn stretch(&self, address: u64) -> Option<(u32, u32)> {
        let offset = address.checked_sub(self.code_start)?;
        self.stretches.get(self.stretches.partition_point(|it| u64::from(it.0) < offset)).copied()
    }

    /// What runs just before `address`, outermost first.
    pub fn scopes_before(&self, address: u64) -> Vec<Scope> {
        let inlined = self.stretch(address).and_then(|(_, innermost)| self.scopes_from(innermost));
        inlined.unwrap_or_else(|| vec![(self.method, None)])
    }

    fn scopes_from(&self, mut offset: u32) -> Option<Vec<Scope>> {
        let mut scopes = Vec::new();
        while offset != 0 {
            let bytes = self.scopes.get(offset as usize..)?;
            let mut numbers = Numbers { bytes, avoids_zero: self.avoids_zero };
            // A caller's scope is written before its callee's.
            offset = numbers.unsigned().filter(|&caller| caller < offset)?;
            let method =
                self.metadata.as_chunks().0.get(numbers.unsigned()?.checked_sub(1)? as usize)?;
            // Indices are stored plus one, since -1 stands for a method's entry.
            scopes.push((u64::from_ne_bytes(*method), Some(numbers.unsigned()?.saturating_sub(1))));
        }
        scopes.reverse();
        (scopes.first()?.0 == self.method).then_some(scopes)
    }
}

pub struct Layout {
    pub header_size: u64,
    pub compile_id: Field,
    method: Field,
    /// These are addresses up to Java 22, and offsets in the blob after that.
    code_start: Field,
    deoptimisers: [Field; 2],
    slot_of_return_address: Field,
    tables: Tables,
    stretches: Field,
    stretch_size: u64,
    stretch_end: Field,
    stretch_scope: Field,
    avoids_zero: bool,
}

/// Where the stretches, the scopes and the metadata are.
enum Tables {
    /// Up to Java 22 they follow the code.
    InBlob {
        metadata: Field,
        scopes_address: Field,
        end: Field,
    },
    Apart {
        address: Field,
        scopes: Field,
        size: Field,
        metadata: Metadata,
    },
}

enum Metadata {
    /// Java 23 and 24.
    InBlob {
        data: Field,
        offset: Field,
        blob_size: Field,
    },
    AfterRelocations {
        address: Field,
        offset: Field,
        size: Field,
    },
}

impl Layout {
    pub fn new(structs: &Structs, avoids_zero: bool) -> Option<Self> {
        let field = |names| structs.field(names);
        let metadata = || match field("CodeBlob::_mutable_data") {
            Some(address) => Some(Metadata::AfterRelocations {
                address,
                offset: field("CodeBlob::_relocation_size")?,
                size: field("CodeBlob::_mutable_data_size")?,
            }),
            None => Some(Metadata::InBlob {
                data: field("CodeBlob::_data_offset")?,
                offset: field("nmethod::_metadata_offset")?,
                blob_size: field("CodeBlob::_size")?,
            }),
        };
        let tables = match field("nmethod::_immutable_data") {
            Some(address) => Tables::Apart {
                address,
                scopes: field("nmethod::_scopes_data_offset")?,
                size: field("nmethod::_immutable_data_size")?,
                metadata: metadata()?,
            },
            None => Tables::InBlob {
                metadata: field("nmethod::_metadata_offset")?,
                scopes_address: field("CompiledMethod::_scopes_data_begin")?,
                end: field("nmethod::_dependencies_offset")?,
            },
        };
        Some(Self {
            header_size: structs.size("nmethod")?,
            compile_id: field("nmethod::_compile_id")?,
            method: field("nmethod::_method CompiledMethod::_method")?,
            code_start: field("CodeBlob::_code_begin CodeBlob::_code_offset")?,
            deoptimisers: [
                field("CompiledMethod::_deopt_handler_begin nmethod::_deopt_handler_offset")?,
                field("CompiledMethod::_deopt_mh_handler_begin nmethod::_deopt_mh_handler_offset")?,
            ],
            slot_of_return_address: field("nmethod::_orig_pc_offset")?,
            tables,
            stretches: field("nmethod::_scopes_pcs_offset")?,
            stretch_size: structs.size("PcDesc")?,
            stretch_end: field("PcDesc::_pc_offset")?,
            stretch_scope: field("PcDesc::_scope_decode_offset")?,
            avoids_zero,
        })
    }

    /// `header` is a copy of the start of the blob at the address `blob`.
    pub fn read(&self, blob: u64, header: &[u8], memory: &ProcessMemory) -> Option<CompiledMethod> {
        let base = if matches!(self.tables, Tables::InBlob { .. }) { 0 } else { blob };
        let address = |field: Field| field.of(header).map(|it| it.wrapping_add(base));
        let copy =
            |range: Range<u64>| memory.bytes(range.start, range.end.checked_sub(range.start)?);
        // The wrapper of a native method has no tables.
        let [stretches, scopes, metadata] =
            self.tables(blob, header).unwrap_or_default().map(|it| copy(it).unwrap_or_default());
        let stretches = stretches.chunks_exact(self.stretch_size as usize).filter_map(|stretch| {
            // The first is a sentinel at -1.
            let end = u32::try_from(self.stretch_end.of(stretch)? as i32).ok()?;
            Some((end, self.stretch_scope.of(stretch)? as u32))
        });
        Some(CompiledMethod {
            method: self.method.of(header)?,
            code_start: as_address(address(self.code_start)?)?,
            deoptimisers: [address(self.deoptimisers[0])?, address(self.deoptimisers[1])?],
            slot_of_return_address: self.slot_of_return_address.of(header)?,
            stretches: stretches.collect(),
            scopes,
            metadata,
            avoids_zero: self.avoids_zero,
            shown: RefCell::default(),
        })
    }

    /// The addresses of the stretches, the scopes and the metadata.
    fn tables(&self, blob: u64, header: &[u8]) -> Option<[Range<u64>; 3]> {
        let pointer = |field: &Field| as_address(field.of(header)?);
        let after = |base: u64, field: &Field| base.checked_add(field.of(header)?);
        Some(match &self.tables {
            Tables::InBlob { metadata, scopes_address, end } => {
                let (scopes, stretches) = (pointer(scopes_address)?, after(blob, &self.stretches)?);
                [stretches..after(blob, end)?, scopes..stretches, after(blob, metadata)?..scopes]
            }
            Tables::Apart { address, scopes, size, metadata } => {
                let base = pointer(address)?;
                let metadata = match metadata {
                    Metadata::InBlob { data, offset, blob_size } => {
                        after(after(blob, data)?, offset)?..after(blob, blob_size)?
                    }
                    Metadata::AfterRelocations { address, offset, size } => {
                        after(pointer(address)?, offset)?..after(pointer(address)?, size)?
                    }
                };
                let scopes = after(base, scopes)?;
                [after(base, &self.stretches)?..scopes, scopes..after(base, size)?, metadata]
            }
        })
    }
}

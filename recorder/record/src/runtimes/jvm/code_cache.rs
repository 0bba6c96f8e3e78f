//! Finds the blob of generated code that holds an address, in HotSpot's code cache.

use std::ops::Range;
use std::rc::Rc;

use super::compiled::{self, CompiledMethod};
use super::structs::{Field, Structs};
use crate::runtimes::jit::cache::{ObjectCache, fingerprint};
use crate::runtimes::jit::memory::{ProcessMemory, as_address};

pub struct Blob {
    /// The bytes of its frame below the return address, if it has a frame of one size.
    pub frame_size: Option<u64>,
    pub kind: BlobKind,
}

pub enum BlobKind {
    Interpreter,
    Compiled(CompiledMethod),
    /// It moves arguments between an interpreted and a compiled method.
    Adapter,
    /// It only chooses where a call goes, and has no frame.
    Dispatch,
    Stub,
}

struct Heap {
    addresses: Range<u64>,
    /// It has a byte for each segment: how many to go back on the way to the start of its block.
    segment_map: u64,
    segment_bits: u32,
}

pub struct CodeCache {
    layout: Layout,
    blobs: ObjectCache<Blob>,
}

struct Layout {
    heaps: Vec<Heap>,
    /// A blob follows this much of its block.
    block_header: u64,
    is_used: Field,
    name: Field,
    size: Field,
    frame_words: Field,
    compiled: compiled::Layout,
}

impl CodeCache {
    pub fn new(structs: &Structs, memory: &ProcessMemory, avoids_zero: bool) -> Option<Self> {
        const MOST_HEAPS: u64 = 8;
        let field = |names| structs.field(names);
        let list = memory.pointer(structs.address("CodeCache::_heaps")?)?;
        let count =
            field("GrowableArrayBase::_len GenericGrowableArray::_len")?.at(memory, list)?;
        let items = field("GrowableArray<int>::_data")?.pointer_at(memory, list)?;
        let (low, high) =
            (field("VirtualSpace::_low_boundary")?, field("VirtualSpace::_high_boundary")?);
        let heap = |index: u64| {
            let heap = memory.pointer(items + 8 * index)?;
            let space = heap + field("CodeHeap::_memory")?.offset;
            let segment_bits = field("CodeHeap::_log2_segment_size")?.at(memory, heap)?;
            Some(Heap {
                addresses: low.pointer_at(memory, space)?..high.pointer_at(memory, space)?,
                segment_map: low.pointer_at(memory, heap + field("CodeHeap::_segmap")?.offset)?,
                segment_bits: Some(segment_bits as u32).filter(|&bits| bits < 32)?,
            })
        };
        let layout = Layout {
            heaps: (0..count.min(MOST_HEAPS)).map(heap).collect::<Option<_>>()?,
            block_header: structs.size("HeapBlock")?,
            is_used: field("HeapBlock::Header::_used")?,
            name: field("CodeBlob::_name")?,
            size: field("CodeBlob::_size")?,
            frame_words: field("CodeBlob::_frame_size")?,
            compiled: compiled::Layout::new(structs, avoids_zero)?,
        };
        Some(Self { layout, blobs: ObjectCache::default() })
    }

    pub fn holds(&self, address: u64) -> bool {
        self.layout.heap(address).is_some()
    }

    pub fn blob(&mut self, address: u64, memory: &ProcessMemory) -> Option<Rc<Blob>> {
        let (layout, heap) = (&self.layout, self.layout.heap(address)?);
        self.blobs.around(
            address,
            || heap.find_block(address, memory),
            |block| layout.fingerprint(block, memory),
            |block| layout.read(block, memory),
        )
    }

    pub fn forget(&mut self) {
        self.blobs = ObjectCache::default();
    }
}

impl Heap {
    fn find_block(&self, address: u64, memory: &ProcessMemory) -> Option<u64> {
        const FREE: u8 = 0xff;
        let mut segment = (address - self.addresses.start) >> self.segment_bits;
        loop {
            match memory.array(self.segment_map + segment)? {
                [0] => return Some(self.addresses.start + (segment << self.segment_bits)),
                [FREE] => return None,
                [back] => segment = segment.checked_sub(back.into())?,
            }
        }
    }
}

impl Layout {
    fn heap(&self, address: u64) -> Option<&Heap> {
        self.heaps.iter().find(|heap| heap.addresses.contains(&address))
    }

    /// A copy of as much of a block's blob as a compiled method's fields take, or as is there.
    fn header(&self, block: u64, memory: &ProcessMemory) -> Option<Vec<u8>> {
        let mut bytes = vec![0; (self.block_header + self.compiled.header_size) as usize];
        memory.read(block, &mut bytes);
        (self.is_used.of(&bytes)? != 0).then(|| bytes.split_off(self.block_header as usize))
    }

    fn fingerprint(&self, block: u64, memory: &ProcessMemory) -> Option<u64> {
        let header = self.header(block, memory)?;
        let fields = [self.name, self.size, self.compiled.compile_id];
        Some(fingerprint(fields.map(|field| field.of(&header))))
    }

    fn read(&self, block: u64, memory: &ProcessMemory) -> Option<(Blob, u64)> {
        let (blob, header) = (block + self.block_header, self.header(block, memory)?);
        let kind = match &*memory.name(as_address(self.name.of(&header)?)?)? {
            "Interpreter" => BlobKind::Interpreter,
            "nmethod" | "native nmethod" => {
                BlobKind::Compiled(self.compiled.read(blob, &header, memory)?)
            }
            "I2C/C2I adapters" => BlobKind::Adapter,
            "vtable chunks" | "InlineCacheBuffer" | "MethodHandles adapters" => BlobKind::Dispatch,
            _ => BlobKind::Stub,
        };
        // The size counts the return address.
        let words = u64::try_from(self.frame_words.of(&header)? as i32).ok();
        let frame_size = words.filter(|&words| words > 1).map(|words| 8 * (words - 1));
        Some((Blob { frame_size, kind }, blob + self.size.of(&header)?))
    }
}

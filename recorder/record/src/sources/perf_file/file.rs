//! The container of a `perf.data` file, after `perf.data-file-format.txt` in perf's sources.
//!
//! The `linux-perf-data` crate parses the records. Its own container reader is not used, since it
//! allocates whatever length a file states and cannot read a recording that was killed.

use anyhow::{Context, Result, ensure};
use linux_perf_data::linux_perf_event_reader::{
    Endianness, PerfEventAttr, RawData, RawEventRecord, RecordParseInfo, RecordType, SampleFormat,
};
use linux_perf_data::{RawUserRecord, UserRecord, UserRecordType};
use rustc_hash::FxHashMap;

pub const MAGIC: &[u8] = b"PERFILE2";
/// The size of the header that `perf record -o -` writes.
const PIPE_HEADER: u64 = 16;
const THROUGH_PERF: &str = "open the output of `perf script` instead";

mod record {
    pub const FIRST_OF_PERF: u32 = 64;
    pub const ATTR: u32 = 64;
    pub const TRACING_DATA: u32 = 66;
    pub const BUILD_ID: u32 = 67;
    pub const AUXTRACE: u32 = 71;
    pub const FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    /// It states its length, since it is padded.
    pub const COMPRESSED_2: u32 = 83;
}

mod feature {
    pub const BUILD_ID: u64 = 2;
    pub const ARCH: u64 = 6;
    pub const CMDLINE: u64 = 11;
    pub const EVENT_DESC: u64 = 12;
}

#[derive(Default)]
pub struct File<'a> {
    pub events: Vec<Event>,
    /// By path.
    pub build_ids: FxHashMap<&'a [u8], &'a [u8]>,
    /// Empty if unknown.
    pub arch: &'a [u8],
    pub command: Vec<&'a [u8]>,
    /// In time order.
    pub records: Vec<Record<'a>>,
    pub is_cut: bool,
    event_of_id: FxHashMap<u64, usize>,
}

pub struct Event {
    pub attributes: PerfEventAttr,
    /// Empty if unknown.
    pub name: Vec<u8>,
    layout: RecordParseInfo,
}

pub struct Record<'a> {
    pub event: usize,
    pub offset: usize,
    time: u64,
    kind: u32,
    misc: u16,
    body: &'a [u8],
}

impl<'a> File<'a> {
    /// `unpacked` takes the records that were compressed.
    pub fn parse(bytes: &'a [u8], unpacked: &'a mut Vec<u8>) -> Result<Self> {
        let mut file = Self::default();
        let header_size = Cursor(bytes).skip(MAGIC.len()).and_then(Cursor::u64);
        let (start, data) = match header_size {
            Some(PIPE_HEADER) => (PIPE_HEADER as usize, &bytes[PIPE_HEADER as usize..]),
            _ => {
                file.sections(bytes).context("its header is cut off or damaged: record it again")?
            }
        };
        let packed = file.add_records(start, data)?;
        if !packed.is_empty() {
            file.is_cut |= !super::compressed::unpack(packed, unpacked)?;
            ensure!(!unpacked.is_empty(), "its compressed records are damaged: record it again");
            file.add_records(0, unpacked).context("after unpacking")?;
        }
        let reads_counters =
            |event: &Event| event.attributes.sample_format.contains(SampleFormat::READ);
        ensure!(
            !file.events.iter().any(reads_counters),
            "its samples read a group of counters (`:S`): {THROUGH_PERF}"
        );
        file.records.sort_by_key(|record| record.time);
        Ok(file)
    }

    /// `data` is at offset `start`. Returns the contents of the compressed records among them.
    fn add_records(&mut self, start: usize, data: &'a [u8]) -> Result<Vec<u8>> {
        let (mut rest, mut packed) = (Cursor(data), Vec::new());
        while !rest.0.is_empty() {
            let offset = start + data.len() - rest.0.len();
            let Some((kind, misc, body)) = rest.record() else {
                ensure!(
                    rest.0.len() < usize::from(u16::MAX) || self.is_cut,
                    "the record at byte {offset} is damaged: record it again"
                );
                self.is_cut = true;
                break;
            };
            match kind {
                ..record::FIRST_OF_PERF => self.add_record(offset, kind, misc, body)?,
                record::ATTR => {
                    self.add_event(body, &[]).context("an event's attributes are damaged")?
                }
                record::BUILD_ID => _ = self.add_build_id(misc, body),
                record::FEATURE => {
                    let mut body = Cursor(body);
                    body.u64().and_then(|number| self.add_feature(number, body));
                }
                // Their data follows them, outside the size that they state.
                record::AUXTRACE => _ = Cursor(body).u64().and_then(|size| rest.take(size)),
                record::TRACING_DATA => {
                    _ = Cursor(body).u32().and_then(|size| rest.take(size.into()))
                }
                record::COMPRESSED => packed.extend(body),
                record::COMPRESSED_2 => {
                    let mut body = Cursor(body);
                    packed.extend(body.u64().and_then(|size| body.take(size)).unwrap_or_default());
                }
                _ => {}
            }
        }
        Ok(packed)
    }

    pub fn raw(&self, record: &Record<'a>) -> RawEventRecord<'a> {
        let layout = self.events[record.event].layout;
        RawEventRecord::new(
            RecordType(record.kind),
            record.misc,
            RawData::Single(record.body),
            layout,
        )
    }

    /// Reads the events and the features. Returns the records, and where they start.
    fn sections(&mut self, bytes: &'a [u8]) -> Option<(usize, &'a [u8])> {
        let mut header = Cursor(bytes.get(PIPE_HEADER as usize..)?);
        let entry_size = header.u64().filter(|&size| size > 16)? as usize;
        let mut ids_left = bytes.len();
        for entry in header.section(bytes)?.chunks_exact(entry_size) {
            let (attributes, ids) = entry.split_at(entry_size - 16);
            let ids = Cursor(ids).section(bytes)?;
            ids_left = ids_left.checked_sub(ids.len())?;
            self.add_event(attributes, ids)?;
        }
        let (start, size) = (header.u64()? as usize, header.u64()?);
        let mut rest = Cursor(bytes.get(start..)?);
        // perf writes the size and the features as it exits.
        let Some(data) = rest.take(size).filter(|_| size > 0) else {
            self.is_cut = true;
            return Some((start, &bytes[start..]));
        };
        let present = header.skip(16)?.u64()?;
        for number in (0..64).filter(|number| present >> number & 1 == 1) {
            match rest.section(bytes) {
                Some(section) => _ = self.add_feature(number, Cursor(section)),
                None => self.is_cut = true,
            }
        }
        Some((start, data))
    }

    /// In a pipe, the ids follow the attributes in `body`.
    fn add_event(&mut self, body: &[u8], ids: &[u8]) -> Option<()> {
        let (record_type, endian) = (UserRecordType::PERF_HEADER_ATTR, Endianness::LittleEndian);
        let raw = RawUserRecord { record_type, endian, misc: 0, data: RawData::Single(body) };
        let UserRecord::HeaderAttr(event) = raw.parse().ok()? else { return None };
        let ids = ids.as_chunks().0.iter().copied().map(u64::from_le_bytes).chain(event.ids);
        self.event_of_id.extend(ids.map(|id| (id, self.events.len())));
        let layout = RecordParseInfo::new(&event.attr, endian);
        self.events.push(Event { attributes: event.attr, name: Vec::new(), layout });
        Some(())
    }

    fn add_record(&mut self, offset: usize, kind: u32, misc: u16, body: &'a [u8]) -> Result<()> {
        ensure!(!self.events.is_empty(), "the record at byte {offset} belongs to no event");
        let mut record = Record { event: 0, offset, time: 0, kind, misc, body };
        // perf sees to it that every event has its id in the same place.
        let id = self.raw(&record).id();
        record.event = id.and_then(|id| self.event_of_id.get(&id)).copied().unwrap_or(0);
        record.time = self.raw(&record).timestamp().unwrap_or(0);
        self.records.push(record);
        Ok(())
    }

    fn add_feature(&mut self, number: u64, mut body: Cursor<'a>) -> Option<()> {
        match number {
            feature::BUILD_ID => {
                while let Some((_, misc, entry)) = body.record() {
                    self.add_build_id(misc, entry)?;
                }
            }
            feature::ARCH => self.arch = body.string()?,
            feature::CMDLINE => {
                self.command = (0..body.u32()?).map_while(|_| body.string()).collect()
            }
            feature::EVENT_DESC => {
                let (count, size) = (body.u32()?, body.u32()?);
                for event in self.events.iter_mut().take(count as usize) {
                    let ids = body.skip(size as usize)?.u32()?;
                    event.name = body.string()?.into();
                    body.take(u64::from(ids) * 8)?;
                }
            }
            _ => {}
        }
        Some(())
    }

    fn add_build_id(&mut self, misc: u16, body: &'a [u8]) -> Option<()> {
        const STATES_SIZE: u16 = 1 << 15;
        let (id, path) = body.get(4..)?.split_at_checked(24)?;
        let size = if misc & STATES_SIZE == 0 { 20 } else { id[20].min(20) };
        self.build_ids.insert(until_nul(path), &id[..size.into()]);
        Some(())
    }
}

fn until_nul(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(0, text).unwrap_or(text.len())]
}

/// The unread part of some little-endian data.
struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, size: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(size).ok()?)
    }

    fn skip(&mut self, size: usize) -> Option<&mut Self> {
        self.0.split_off(..size)?;
        Some(self)
    }

    fn u32(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(*self.take(4)?.first_chunk()?))
    }

    fn u64(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(*self.take(8)?.first_chunk()?))
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let size = self.u32()?;
        self.take(size.into()).map(until_nul)
    }

    /// The part of `file` at an offset and a size.
    fn section(&mut self, file: &'a [u8]) -> Option<&'a [u8]> {
        let (offset, size) = (self.u64()?, self.u64()?);
        Cursor(file).skip(offset as usize)?.take(size)
    }

    /// The kind, the flags and the body.
    fn record(&mut self) -> Option<(u32, u16, &'a [u8])> {
        let (kind, flags_and_size) = (self.u32()?, self.u32()?);
        Some((
            kind,
            flags_and_size as u16,
            self.take(u64::from(flags_and_size >> 16).checked_sub(8)?)?,
        ))
    }
}

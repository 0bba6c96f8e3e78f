//! pprof's `profile.proto`.
//!
//! It has no timestamps. Samples keep their labels, and some of those also name their thread.

mod dropped_frames;
mod labels;
pub(crate) mod proto;

use std::borrow::Cow;

use dropped_frames::DroppedFrames;
use prost::Message;
use rustc_hash::FxHashMap;

use super::binaries::{Address, Binaries};
use super::frames::{self, StackPath};
use super::{Input, OpenError, OpenOptions, elf};
use crate::model::*;

const SAMPLE_FIELD: u64 = 2;
/// Each sample type is a column in every row.
const MOST_SAMPLE_TYPES: usize = 256;

/// The format has no magic number, so its first fields have to be well formed.
pub(super) fn recognises(head: &[u8]) -> bool {
    let mut fields = Fields { bytes: head, offset: 0 };
    let mut count = 0;
    for field in fields.by_ref().take(32) {
        if proto::Profile::decode(field.whole).is_err()
            || field.number == 1 && field.body.len() > 22
        {
            return false;
        }
        count += 1;
    }
    let is_binary = head[..fields.offset].iter().any(|&byte| byte < b'\t');
    is_binary && (count == 32 || count >= 2 && !fields.is_at_bad_key())
}

pub(super) fn import(input: &mut Input, options: &mut OpenOptions) -> Result<Profile, OpenError> {
    let bytes = input.rest()?;
    // Samples come before the tables that they refer to, and are most of the file. So they are
    // read in a second pass, one at a time.
    let mut tables = proto::Profile::default();
    let mut fields = Fields { bytes: &bytes, offset: 0 };
    for field in fields.by_ref().filter(|field| field.number != SAMPLE_FIELD) {
        tables.merge(field.whole).map_err(|error| field.error(error.to_string()))?;
    }
    if fields.is_at_bad_key() {
        return Err(OpenError::at_offset(fields.offset as u64, "this is no field of a profile"));
    }
    if fields.offset < bytes.len() {
        input.cut_short();
    }
    let mut reader = Reader::new(&tables, input.is_cut());
    let scales = reader.metrics()?;
    let locations = reader.locations(options)?;
    let dropped = reader.dropped_frames()?;
    let mut has_base = false;
    let (mut sample, mut path) = (proto::Sample::default(), StackPath::default());
    let (mut frames, mut costs) = (Vec::new(), Vec::new());
    let fields = Fields { bytes: &bytes, offset: 0 };
    for field in fields.filter(|field| field.number == SAMPLE_FIELD) {
        sample.clear();
        sample.merge(field.body).map_err(|error| field.error(error.to_string()))?;
        if sample.value.len() != scales.len() {
            let (has, wanted) = (sample.value.len(), scales.len());
            return Err(field.error(format!("a sample has {has} values for {wanted} sample types")));
        }
        if reader.is_of_the_base(&sample.label)? {
            has_base = true;
            continue;
        }
        frames.clear();
        for id in sample.location_id.iter().rev() {
            match locations.get(id) {
                _ if frames.len() > MAX_DEPTH => return Err(OpenError::too_deep()),
                Some(known) => frames.extend_from_slice(known),
                None if reader.is_cut => {
                    frames.push(frames::named(&mut reader.builder, "[unknown]"))
                }
                None => return Err(field.error(format!("there is no location {id}"))),
            }
        }
        if let Some(dropped) = &dropped {
            dropped.apply(&reader.builder, &mut frames);
        }
        if frames.is_empty() {
            frames.push(frames::named(&mut reader.builder, NO_STACK));
        }
        let thread = reader.thread(&sample.label)?;
        costs.clear();
        costs.extend(sample.value.iter().zip(&scales).map(|(&value, scale)| value as f64 * scale));
        if let Some(stack) = path.stack(&mut reader.builder, frames.iter().copied())? {
            reader.builder.sample(stack, thread, None, &costs);
            reader.label_last_sample(&sample.label)?;
        }
    }
    reader.describe()?;
    labels::note_common(&mut reader.builder);
    describe_comparison(&mut reader.builder, has_base);
    Ok(reader.builder.finish())
}

struct Reader<'a> {
    builder: ProfileBuilder,
    tables: &'a proto::Profile,
    /// The tables may be incomplete.
    is_cut: bool,
}

impl<'a> Reader<'a> {
    fn new(tables: &'a proto::Profile, is_cut: bool) -> Self {
        Self { builder: ProfileBuilder::new("pprof"), tables, is_cut }
    }

    fn string(&self, index: i64) -> Result<Cow<'a, str>, OpenError> {
        match usize::try_from(index).ok().and_then(|index| self.tables.string_table.get(index)) {
            Some(bytes) => Ok(String::from_utf8_lossy(bytes)),
            None if self.is_cut || index == 0 => Ok("".into()),
            None => Err(OpenError::new(format!("the string table has no entry {index}"))),
        }
    }

    /// Adds the metrics, and returns what turns each one's values into its unit.
    fn metrics(&mut self) -> Result<Vec<f64>, OpenError> {
        let types = &self.tables.sample_type;
        if !(1..=MOST_SAMPLE_TYPES).contains(&types.len()) {
            let cause =
                format!("it has {} sample types, not 1 to {MOST_SAMPLE_TYPES}", types.len());
            return Err(OpenError::new(cause));
        }
        let default = self.string(self.tables.default_sample_type)?;
        self.builder.meta.default_metric = types.len() - 1;
        let mut scales = Vec::new();
        for (index, sample_type) in types.iter().enumerate() {
            let mut name = self.string(sample_type.r#type)?.into_owned();
            let (unit, scale) = unit(&name, &self.string(sample_type.unit)?);
            if !default.is_empty() && name == default {
                self.builder.meta.default_metric = index;
            }
            while name.is_empty() || self.builder.metrics.iter().any(|metric| metric.name == name) {
                name = format!("{} {}", if name.is_empty() { "value" } else { &name }, index + 1);
            }
            self.builder.metric(&name, unit);
            scales.push(scale);
        }
        Ok(scales)
    }

    /// The frames of each location, outermost first.
    fn locations(
        &mut self,
        options: &mut OpenOptions,
    ) -> Result<FxHashMap<u64, Vec<LocationId>>, OpenError> {
        let mut mappings = FxHashMap::default();
        for mapping in &self.tables.mapping {
            let (path, build_id) = (self.string(mapping.filename)?, self.string(mapping.build_id)?);
            let path = if path.starts_with("[kernel.") { KERNEL } else { &path };
            if !path.is_empty() {
                let library =
                    self.builder.library(path, &hex::decode(&*build_id).unwrap_or_default());
                mappings.insert(mapping.id, (mapping, library));
            }
        }
        let stated: FxHashMap<_, _> = self.tables.function.iter().map(|it| (it.id, it)).collect();
        let (mut functions, mut homes) = (FxHashMap::default(), self.homes()?);
        let (mut binaries, mut locations) = (Binaries::default(), FxHashMap::default());
        for location in &self.tables.location {
            let mapping = mappings.get(&location.mapping_id);
            let library = mapping.map(|&(_, library)| library);
            let mut frames = Vec::new();
            for line in location.line.iter().rev() {
                let id = line.function_id;
                let function = match (functions.get(&(id, library)), stated.get(&id)) {
                    (Some(&known), _) => known,
                    (None, Some(stated)) => self.function(stated, library, &mut homes)?,
                    (None, None) if self.is_cut || id == 0 => None,
                    (None, None) => {
                        return Err(OpenError::new(format!("there is no function {id}")));
                    }
                };
                functions.insert((id, library), function);
                if let Some((function, file)) = function {
                    let place = Place { file, line: line.line.try_into().unwrap_or(0), address: 0 };
                    let inlined = !frames.is_empty();
                    frames.push(self.builder.location(Location { function, place, inlined }));
                }
            }
            if let (true, Some(&(mapping, library))) = (frames.is_empty(), mapping) {
                let offset = location.address.wrapping_sub(mapping.memory_start);
                let offset = Address::FileOffset(offset.wrapping_add(mapping.file_offset));
                frames = binaries.locations(&mut self.builder, options, library, offset);
            } else if frames.is_empty() {
                frames.push(
                    self.builder.frame(&format!("{:#x}", location.address), FunctionKind::Unnamed),
                );
            }
            locations.insert(location.id, frames);
        }
        binaries.report(&mut self.builder);
        Ok(locations)
    }

    /// A symboliser that knows no start lines repeats a native function for each file that gave it
    /// code. This is the file of each name that has one source file of its own, and none for a name
    /// that has several. Both are indices into the table of strings.
    fn homes(&self) -> Result<FxHashMap<i64, Option<i64>>, OpenError> {
        let mut homes = FxHashMap::default();
        for stated in self.tables.function.iter().filter(|stated| stated.start_line == 0) {
            if !frames::may_be_inlined_code(
                &self.string(stated.name)?,
                &self.string(stated.filename)?,
            ) {
                let home = homes.entry(stated.name).or_insert(Some(stated.filename));
                *home = home.filter(|&home| home == stated.filename);
            }
        }
        Ok(homes)
    }

    /// The function, if it has a name, and the file of its lines.
    fn function(
        &mut self,
        stated: &proto::Function,
        library: Option<LibraryId>,
        homes: &mut FxHashMap<i64, Option<i64>>,
    ) -> Result<Option<(FunctionId, Option<FileId>)>, OpenError> {
        let name = self.string(stated.name)?;
        let name = if name.is_empty() { self.string(stated.system_name)? } else { name };
        if name.is_empty() {
            return Ok(None);
        }
        let path = self.string(stated.filename)?;
        let mut function = frames::in_source(&mut self.builder, &elf::demangle(&name), &path);
        let file = function.file;
        (function.library, function.line) = (library, stated.start_line.try_into().unwrap_or(0));
        if function.line == 0
            && library.is_some()
            && stated.name != 0
            && frames::may_be_inlined_code(&name, &path)
            && let Some(home) = *homes.entry(stated.name).or_insert(Some(stated.filename))
        {
            let home = self.string(home)?;
            function.file = frames::in_source(&mut self.builder, &name, &home).file;
        }
        if library.is_some_and(|library| self.builder.library_path(library) == KERNEL) {
            function.kind = FunctionKind::Kernel;
        }
        Ok(Some((self.builder.function(function), file)))
    }

    fn dropped_frames(&mut self) -> Result<Option<DroppedFrames>, OpenError> {
        let (drop, keep) =
            (self.string(self.tables.drop_frames)?, self.string(self.tables.keep_frames)?);
        if drop.is_empty() {
            return Ok(None);
        }
        let dropped = DroppedFrames::new(&self.builder, &drop, &keep);
        if dropped.is_none() {
            self.builder.warn(
                "The file asks to drop some frames, by a pattern that cannot be read. Here they are shown.",
                "Hide them to give their cost to their callers.",
            );
        }
        Ok(dropped)
    }

    /// `pprof -diff_base` marks the samples of the run that it compares with, and negates them.
    fn is_of_the_base(&self, labels: &[proto::Label]) -> Result<bool, OpenError> {
        labels
            .iter()
            .try_fold(false, |found, label| Ok(found || self.string(label.key)? == "pprof::base"))
    }

    fn describe(&mut self) -> Result<(), OpenError> {
        let tables = self.tables;
        if let Some(period) = &tables.period_type {
            let name = self.string(period.r#type)?;
            if let (Unit::Nanoseconds, scale) = unit(&name, &self.string(period.unit)?) {
                self.builder.meta.interval = (tables.period as f64 * scale) as u64;
            }
            self.builder.meta.mode = match &*name {
                "cpu" => Some(Mode::Cpu),
                "wall" => Some(Mode::Wall),
                _ => None,
            };
        }
        if let Some(program) = tables.mapping.first() {
            self.builder.meta.title = base_name(&self.string(program.filename)?).into();
        }
        self.builder.meta.started = tables.time_nanos.try_into().ok().filter(|&time| time > 0);
        self.builder.meta.duration = tables.duration_nanos.try_into().unwrap_or(0);
        Ok(())
    }
}

/// Says so if the file is one that pprof saved of two runs. Its duration is then that of both.
fn describe_comparison(builder: &mut ProfileBuilder, has_base: bool) {
    let has_negative_counts = |(metric, column): (&Metric, &Vec<f64>)| {
        (metric.unit == Unit::Samples || metric.unit == Unit::Nanoseconds)
            && column.iter().any(|&cost| cost < 0.0)
    };
    let is_difference =
        builder.metrics.iter().zip(&builder.samples.costs.columns).any(has_negative_counts);
    let text = match (has_base, is_difference) {
        (true, _) => {
            "The file is a comparison that `pprof -diff_base` saved. Only the later run is shown."
        }
        (_, true) => {
            "The file is the difference of two runs, as `pprof -base` saves it. Each cost is a change."
        }
        _ => return,
    };
    builder.warn(text, "To compare the runs, give their own files to `stackglass diff`.");
    (builder.meta.duration, builder.meta.started) = (0, None);
    // A change in the number of samples is no number of samples.
    for metric in
        builder.metrics.iter_mut().filter(|metric| is_difference && metric.unit == Unit::Samples)
    {
        *metric = Metric { name: format!("change in {}", metric.name), unit: Unit::Count };
    }
}

/// The unit of a sample type, and how many of that one of its values is.
fn unit(name: &str, unit: &str) -> (Unit, f64) {
    let unit = unit.to_lowercase();
    match unit.strip_suffix('s').filter(|_| unit.len() > 2).unwrap_or(&unit) {
        "nanosecond" | "ns" => (Unit::Nanoseconds, 1.0),
        // The micro sign and the Greek letter, each without its `s`.
        "microsecond" | "us" | "µ" | "μ" => (Unit::Nanoseconds, 1e3),
        "millisecond" | "ms" => (Unit::Nanoseconds, 1e6),
        "second" | "sec" | "s" => (Unit::Nanoseconds, 1e9),
        "minute" => (Unit::Nanoseconds, 60e9),
        "byte" | "b" => (Unit::Bytes, 1.0),
        "kilobyte" | "kbyte" | "kb" => (Unit::Bytes, 1024.0),
        "megabyte" | "mbyte" | "mb" => (Unit::Bytes, 1024.0 * 1024.0),
        _ if matches!(name, SAMPLES | "sample") => (Unit::Samples, 1.0),
        _ => (Unit::Count, 1.0),
    }
}

/// The outermost fields of a message. It stops before one that is malformed or cut off.
struct Fields<'a> {
    bytes: &'a [u8],
    offset: usize,
}

struct Field<'a> {
    number: u64,
    offset: usize,
    whole: &'a [u8],
    /// Without the key and the length.
    body: &'a [u8],
}

impl Field<'_> {
    fn error(&self, cause: String) -> OpenError {
        OpenError::at_offset(self.offset as u64, cause)
    }
}

impl Fields<'_> {
    /// Every field of a profile is a varint or has a length.
    fn is_at_bad_key(&self) -> bool {
        varint(&mut &self.bytes[self.offset..])
            .is_some_and(|key| key < 8 || !matches!(key & 7, 0 | 2))
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    fn next(&mut self) -> Option<Field<'a>> {
        let (offset, mut rest) = (self.offset, &self.bytes[self.offset..]);
        let key = varint(&mut rest).filter(|_| !self.is_at_bad_key())?;
        let value = varint(&mut rest)?;
        let body = rest.split_off(..if key & 7 == 2 { value.try_into().ok()? } else { 0 })?;
        self.offset = self.bytes.len() - rest.len();
        Some(Field { number: key >> 3, offset, whole: &self.bytes[offset..self.offset], body })
    }
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    prost::encoding::decode_varint(bytes).ok()
}

//! The parts of a Firefox profile that hold samples, in every version's place for them.

use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::import::json::values::{Index, Scalar, Text};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct File {
    pub meta: Meta,
    pub libs: Vec<Lib>,
    pub shared: Thread,
    pub threads: Vec<Thread>,
    /// The Gecko format has a whole profile for each child process.
    pub processes: Vec<File>,
    /// The old developer tools wrapped the profile.
    pub profile: Option<Box<File>>,
}

/// Times are in milliseconds.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Meta {
    pub product: Text,
    pub interval: Option<f64>,
    pub start_time: Option<f64>,
    pub sample_units: Option<SampleUnits>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct SampleUnits {
    pub time: Text,
    #[serde(rename = "threadCPUDelta")]
    pub cpu: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Lib {
    pub name: Text,
    pub path: Text,
    /// On Linux, the build id.
    pub code_id: Text,
    /// Where it was mapped, in the Gecko format.
    pub start: Option<u64>,
    pub end: Option<u64>,
    pub offset: Option<u64>,
}

/// A thread, or the tables that threads share: the strings from version 56, the rest from 60.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Thread {
    pub name: Text,
    pub process_name: Text,
    pub pid: Scalar,
    pub tid: Scalar,
    pub samples: Samples,
    /// Before version 41.
    pub libs: Vec<Lib>,
    #[serde(alias = "stringTable")]
    pub string_array: Vec<Text>,
    pub stack_table: StackTable,
    pub frame_table: FrameTable,
    pub func_table: FuncTable,
    pub resource_table: ResourceTable,
    pub sources: Sources,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Samples {
    pub stack: Vec<Index>,
    pub time: Option<Vec<f64>>,
    pub time_deltas: Option<Vec<f64>>,
    pub weight: Option<Vec<f64>>,
    pub weight_type: Text,
    #[serde(rename = "threadCPUDelta")]
    pub cpu: Option<Vec<Option<f64>>>,
    pub schema: Schema,
    pub data: Rows,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct StackTable {
    pub frame: Vec<Index>,
    pub prefix: Vec<Index>,
    /// From version 66: how many rows back the caller is, or 0 for a root.
    pub prefix_offset: Vec<Index>,
    pub schema: Schema,
    pub data: Rows,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct FrameTable {
    pub func: Vec<Index>,
    /// Relative to the library.
    pub address: Vec<Index>,
    pub line: Vec<Index>,
    pub inline_depth: Vec<Index>,
    /// From version 70.
    pub lib: Vec<Index>,
    pub schema: Schema,
    pub data: Rows,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct FuncTable {
    pub name: Vec<Index>,
    pub resource: Vec<Index>,
    pub line_number: Vec<Index>,
    pub file_name: Vec<Index>,
    /// From version 58, in place of `file_name`.
    pub source: Vec<Index>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ResourceTable {
    pub lib: Vec<Index>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Sources {
    pub filename: Vec<Index>,
}

/// The Gecko format has rows, and a schema that gives each column's place in them.
pub(super) type Schema = FxHashMap<String, usize>;
pub(super) type Rows = Vec<Box<[Cell]>>;

/// NaN unless the value is a number.
pub(super) struct Cell(pub f64);

impl<'de> Deserialize<'de> for Cell {
    fn deserialize<D: serde::Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        Ok(Self(serde_json::Value::deserialize(parser)?.as_f64().unwrap_or(f64::NAN)))
    }
}

/// A column's entry, or none if the column is absent or shorter.
pub(super) fn entry(column: &[Index], row: usize) -> Index {
    column.get(row).copied().unwrap_or_default()
}

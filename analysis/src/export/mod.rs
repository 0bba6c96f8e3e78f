//! Writes a selection in the formats that other tools read.

mod callgrind;
mod dot;
mod flamegraph;
mod folded;
mod paths;
mod pdf;
mod pprof;
mod speedscope;
mod svg;

use std::io::{self, BufWriter, Write};

use crate::glass;
use crate::select::Selection;
pub use flamegraph::{FlameOptions, write_flame_graph};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Format {
    /// The whole profile, whatever the query.
    Glass,
    Folded,
    Callgrind,
    Pprof,
    Speedscope,
    /// The call graph for Graphviz.
    Dot,
    /// The call graph.
    Svg,
    /// The flame graph as SVG.
    Flamegraph,
    /// The call graph.
    Pdf,
}

impl Format {
    pub const ALL: &[Self] = &[
        Self::Glass,
        Self::Folded,
        Self::Callgrind,
        Self::Pprof,
        Self::Speedscope,
        Self::Dot,
        Self::Svg,
        Self::Flamegraph,
        Self::Pdf,
    ];

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|format| format.name().eq_ignore_ascii_case(name))
    }

    /// As `--format` takes it.
    pub fn name(self) -> &'static str {
        self.facts().0
    }

    /// How its files' names end, without the first dot.
    pub fn extension(self) -> &'static str {
        self.facts().1
    }

    pub fn media_type(self) -> &'static str {
        self.facts().2
    }

    fn facts(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Glass => ("glass", "glass", "application/octet-stream"),
            Self::Folded => ("folded", "folded", "text/plain"),
            Self::Callgrind => ("callgrind", "callgrind", "text/plain"),
            Self::Pprof => ("pprof", "pb.gz", "application/gzip"),
            Self::Speedscope => ("speedscope", "speedscope.json", "application/json"),
            Self::Dot => ("dot", "dot", "text/vnd.graphviz"),
            Self::Svg => ("svg", "svg", "image/svg+xml"),
            Self::Flamegraph => ("flamegraph", "flame.svg", "image/svg+xml"),
            Self::Pdf => ("pdf", "pdf", "application/pdf"),
        }
    }
}

/// Writes what the query keeps. `out` need not be buffered.
pub fn write(format: Format, selection: &Selection, out: impl Write) -> io::Result<()> {
    let out = &mut BufWriter::with_capacity(1 << 16, out);
    match format {
        Format::Glass => glass::write(selection.profile(), &mut *out),
        Format::Folded => folded::write(selection, out),
        Format::Callgrind => callgrind::write(selection, out),
        Format::Pprof => pprof::write(selection, out),
        Format::Speedscope => speedscope::write(selection, out),
        Format::Dot => dot::write(selection, out),
        Format::Svg => svg::write(selection, out),
        Format::Flamegraph => flamegraph::write(selection, out),
        Format::Pdf => pdf::write(selection, out),
    }?;
    out.flush()
}

//! Finds the inlined functions and the lines at an address, in DWARF debug information.

mod entries;
mod functions;
mod parameters;
mod sections;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use gimli::Reader as _;

use super::debug_files::{self, DebugFiles, folder_of};
use super::symbols::SymbolTable;
use entries::{Entry, Units};
pub(super) use functions::DescribedFunction;
use functions::{FunctionCache, Functions};
use sections::{Reader, Sections, Storage, reading_unit_headers};

self_cell::self_cell!(
    pub(super) struct DebugInfo {
        owner: Storage,
        #[not_covariant]
        dependent: Parsed,
    }
);

pub(super) struct Parsed<'data> {
    context: addr2line::Context<Reader<'data>>,
    units: Units<'data>,
    functions: FunctionCache,
    /// Where the binary is.
    path: PathBuf,
    /// The `.dwp` file beside the binary, once it has been looked for.
    package: Option<Option<gimli::DwarfPackage<Reader<'data>>>>,
    /// The first `.dwo` file that was wanted and not found.
    missing: Option<PathBuf>,
}

/// A function at an address, and the line in it.
pub(super) struct DwarfFrame {
    pub function: Option<DescribedFunction>,
    pub file: Option<Arc<str>>,
    pub line: u32,
}

impl DebugInfo {
    /// `bytes` are those of the file at `debug_path`, which describes the binary at `path`, whose
    /// code begins at `code_start`.
    pub fn read(
        (bytes, debug_path): (Bytes, &Path),
        path: &Path,
        code_start: u64,
        files: &mut dyn DebugFiles,
    ) -> Option<Self> {
        let parsed = Self::try_new(Storage::new(), |storage| {
            let sections = Sections::new(storage, bytes).ok_or(())?;
            let mut dwarf = sections.dwarf(code_start).ok_or(())?;
            let shared = debug_files::supplementary(&sections.file, debug_path, files);
            dwarf.sup = shared.and_then(|it| Sections::new(storage, it)?.dwarf(0)).map(Arc::new);
            dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
            let dwarf = Arc::new(dwarf);
            let context =
                reading_unit_headers(|| addr2line::Context::from_arc_dwarf(dwarf.clone()));
            Ok::<_, ()>(Parsed {
                context: context.map_err(drop)?,
                units: Units::new(dwarf),
                functions: FunctionCache::default(),
                path: path.into(),
                package: None,
                missing: None,
            })
        });
        parsed.ok()
    }

    /// Reads what `-gsplit-dwarf` left in another file for the code at `address`.
    pub fn load_split_units(&mut self, address: u64, files: &mut dyn DebugFiles) {
        self.with_dependent_mut(|storage, parsed| {
            let Parsed { context, path, package, missing, .. } = parsed;
            for (wanted, supply) in context.preload_units(address) {
                let mut read = |path: &Path| Sections::new(storage, files.read(path)?);
                let package = package
                    .get_or_insert_with(|| read(&path.with_added_extension("dwp"))?.package());
                let packaged = (package.as_ref())
                    .and_then(|package| package.find_cu(wanted.dwo_id, &wanted.parent).ok()?);
                let [folder, name] = [&wanted.comp_dir, &wanted.path]
                    .map(|part| PathBuf::from(part.as_ref().map(text).unwrap_or_default()));
                let (stated, beside) = (folder.join(&name), folder_of(path));
                // The folder in which it was built may have moved since.
                let file_name = name.file_name().unwrap_or_default();
                let places = [stated.clone(), beside.join(&name), beside.join(file_name)];
                let found = packaged.or_else(|| {
                    places.iter().find_map(|place| {
                        let mut dwarf = read(place)?.split_dwarf()?;
                        dwarf.make_dwo(&wanted.parent);
                        only_unit(dwarf, wanted.dwo_id)
                    })
                });
                if found.is_none() {
                    missing.get_or_insert(stated);
                }
                supply(found.map(Arc::new)).ok();
            }
        });
    }

    pub fn missing_split_file(&self) -> Option<PathBuf> {
        self.with_dependent(|_, parsed| parsed.missing.clone())
    }

    /// Outermost first. It is empty where the debug information is missing or damaged.
    pub fn frames(&self, address: u64, symbols: &SymbolTable) -> Vec<DwarfFrame> {
        self.with_dependent(|_, parsed| parsed.frames(address, symbols).unwrap_or_default())
    }

    /// Calls `row` with the address, file and line of each row of the line table in `addresses`.
    pub fn for_each_line(
        &self,
        addresses: Range<u64>,
        mut row: impl FnMut(u64, Option<&str>, u32),
    ) {
        self.with_dependent(|_, parsed| {
            let rows = parsed.context.find_location_range(addresses.start, addresses.end);
            for (address, _, at) in rows.into_iter().flatten() {
                let file = at.file.map(|path| parsed.functions.share_path(path));
                row(address, file.as_deref(), at.line.unwrap_or(0));
            }
        });
    }
}

impl Parsed<'_> {
    fn frames(&self, address: u64, symbols: &SymbolTable) -> Option<Vec<DwarfFrame>> {
        let Self { context, units, functions: cache, .. } = self;
        let functions = Functions { context, units, symbols, cache };
        let unit = context.find_dwarf_and_unit(address).skip_all_loads()?;
        let mut found = context.find_frames(address).skip_all_loads().ok()?;
        let mut frames = Vec::new();
        while let Some(frame) = found.next().ok()? {
            let (file, line) = frame.location.map_or((None, None), |at| (at.file, at.line));
            let entry = frame.dw_die_offset.map(|offset| Entry { unit, offset });
            frames.push(DwarfFrame {
                function: entry.and_then(|entry| functions.describe(entry)),
                file: file.map(|path| cache.share_path(path)),
                line: line.unwrap_or(0),
            });
        }
        frames.reverse();
        Some(frames)
    }
}

/// `dwarf` from its unit with this id on, since addr2line reads the first unit of a `.dwo` file.
/// A file of another build has no such unit.
fn only_unit(mut dwarf: gimli::Dwarf<Reader>, id: gimli::DwoId) -> Option<gimli::Dwarf<Reader>> {
    let is_wanted = |header: &gimli::UnitHeader<_>| match header.type_() {
        gimli::UnitType::SplitCompilation(stated) => stated == id,
        gimli::UnitType::SplitType { .. } => false,
        _ => dwarf.unit(header.clone()).is_ok_and(|unit| unit.dwo_id == Some(id)),
    };
    let offset = dwarf.units().map_while(Result::ok).find(is_wanted)?.offset().0;
    let mut rest = gimli::Section::reader(&dwarf.debug_info).clone();
    rest.skip(offset).ok()?;
    dwarf.debug_info = rest.into();
    Some(dwarf)
}

fn text(string: &Reader) -> String {
    string.inner().to_string_lossy().into_owned()
}

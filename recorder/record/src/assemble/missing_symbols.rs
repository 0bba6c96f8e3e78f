//! Warns of the libraries whose missing names or lines matter to a profile.

use stackglass_analysis::import::elf::{PLT, SymbolFrame};
use stackglass_analysis::model::Warning;

use crate::symbols::advice;
use crate::unwind::library::{Contents, Library};

/// What a stack lacks. Each is the index of a library.
#[derive(Clone, Copy, Default)]
pub struct Gaps {
    /// Its innermost code has no name.
    unnamed: Option<u32>,
    /// The innermost of the code that the user built has a name but no line.
    without_lines: Option<u32>,
}

/// The time with each kind of gap, by library.
pub struct MissingSymbols<'a> {
    libraries: &'a [Library],
    is_built_by_user: Vec<bool>,
    unnamed: Vec<f64>,
    without_lines: Vec<f64>,
    total: f64,
}

impl<'a> MissingSymbols<'a> {
    pub fn new(libraries: &'a [Library]) -> Self {
        let is_built_by_user = |library: &Library| {
            library.path.starts_with('/')
                && !library.is_agent()
                && !advice::is_from_a_package(&library.path)
        };
        Self {
            libraries,
            is_built_by_user: libraries.iter().map(is_built_by_user).collect(),
            unnamed: vec![0.0; libraries.len()],
            without_lines: vec![0.0; libraries.len()],
            total: 0.0,
        }
    }

    /// The gaps of a stack that ends with `frames` in `library`.
    pub fn gaps(&self, of_caller: Gaps, library: u32, frames: &[SymbolFrame]) -> Gaps {
        let without_lines = match frames.last() {
            _ if !self.is_built_by_user[library as usize] => of_caller.without_lines,
            Some(frame) if &*frame.name == PLT => of_caller.without_lines,
            Some(frame) if frame.file.is_none() => Some(library),
            _ => None,
        };
        Gaps { unnamed: frames.is_empty().then_some(library), without_lines }
    }

    pub fn add(&mut self, gaps: Gaps, time: f64) {
        self.total += time;
        if let Some(library) = gaps.unnamed {
            self.unnamed[library as usize] += time;
        }
        if let Some(library) = gaps.without_lines {
            self.without_lines[library as usize] += time;
        }
    }

    pub fn warnings(&self) -> impl Iterator<Item = Warning> {
        const NOTICEABLE_WITHOUT_NAMES: f64 = 0.02;
        const NOTICEABLE_WITHOUT_LINES: f64 = 0.1;
        self.libraries.iter().enumerate().filter_map(|(index, library)| {
            let path = &library.path;
            let lacks_names = self.unnamed[index] > self.total * NOTICEABLE_WITHOUT_NAMES;
            let lacks_lines = self.without_lines[index] > self.total * NOTICEABLE_WITHOUT_LINES;
            let of_binary = library.elf().and_then(|elf| {
                elf.symbols.with_binary(|binary| match (lacks_names, lacks_lines) {
                    (true, _) => Some(advice::for_unnamed(path, binary)),
                    (_, true) => Some(advice::for_missing_lines(path, binary)),
                    _ => advice::for_missing_split_file(path, binary),
                })
            });
            of_binary.unwrap_or_else(|| {
                lacks_names.then(|| match &library.contents {
                    Contents::Generated(symbols) => advice::for_generated(symbols.has_map()),
                    _ => advice::for_changed(path),
                })
            })
        })
    }
}

//! Gets an importer the binary that its profile names.

use std::path::Path;

use bytes::Bytes;

use super::{Binary, DebugFiles};
use crate::import::error::quote;
use crate::import::{OpenOptions, WantedBinary};
use crate::model::ProfileBuilder;

/// Asks the caller for the file at `path`, and for its debug files. If it `is_program`,
/// it may have been renamed, so any executable that the user gave will do.
pub(crate) fn load(
    options: &mut OpenOptions,
    builder: &mut ProfileBuilder,
    wanted: (&str, &[u8]),
    is_program: bool,
) -> Option<Binary> {
    let (path, build_id) = wanted;
    let mut bytes = options.binary(path, build_id);
    if bytes.is_none() && is_program && !path.is_empty() {
        bytes = (options.binaries)(&WantedBinary::default());
        options.missing.pop_if(|_| bytes.is_some());
    }
    let mut binary = Binary::open(bytes?.into(), Path::new(path), options)
        .and_then(|binary| binary.check_build(build_id).map(|()| binary))
        .inspect_err(|error| {
            let text = format!("The file given for {} was not used: {error}.", quote(path));
            builder.warn(text, "Give the very file that was profiled.");
        })
        .ok()?;
    let starts: Vec<u64> = binary.symbols().iter().map(|symbol| symbol.start).collect();
    for start in starts {
        binary.load_split_units(start, options);
    }
    Some(binary)
}

impl DebugFiles for OpenOptions<'_> {
    fn read(&mut self, path: &Path) -> Option<Bytes> {
        // An empty path would ask for any binary.
        let path = path.to_str().filter(|path| !path.is_empty())?.into();
        (self.binaries)(&WantedBinary { path, build_id: Vec::new() }).map(Bytes::from)
    }
}

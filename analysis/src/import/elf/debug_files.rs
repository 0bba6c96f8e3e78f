//! Finds the other files that hold a binary's symbols and debug information.
//!
//! The places are those of "Debugging Information in Separate Files" in GDB's manual. A file is
//! used only if it is of the same build.

use std::io::Read;
use std::path::Path;

use bytes::Bytes;
use object::{Object, ObjectSection};

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

/// Supplies the files that a binary refers to.
pub trait DebugFiles {
    /// The path comes from the binary, so it is not to be trusted.
    fn read(&mut self, path: &Path) -> Option<Bytes>;

    /// The debug file of a build that has none at any of the usual paths.
    fn fetch(&mut self, _build_id: &[u8]) -> Option<Bytes> {
        None
    }
}

/// For a binary that is read by itself.
pub struct NoDebugFiles;

impl DebugFiles for NoDebugFiles {
    fn read(&mut self, _: &Path) -> Option<Bytes> {
        None
    }
}

/// Where distributions install the debug file of a build.
pub fn installed_debug_file(build_id: &[u8]) -> Option<String> {
    let (first, rest) = build_id.split_first()?;
    let rest = hex::encode(rest);
    Some(format!("{SYSTEM_FOLDER}/.build-id/{first:02x}/{rest}.debug"))
}

pub(super) fn has_dwarf(file: &object::File) -> bool {
    let section = file.section_by_name(".debug_info");
    section.and_then(|section| section.file_range()).is_some_and(|(_, size)| size > 0)
}

/// The file that `objcopy --only-keep-debug` made of the binary at `path`, and where that is.
pub(super) fn separate(
    binary: &object::File,
    path: &Path,
    files: &mut dyn DebugFiles,
) -> Option<(Bytes, Box<Path>)> {
    let build_id = build_id(binary);
    let link = binary.gnu_debuglink().ok().flatten();
    let is_same_build = |bytes: &Bytes| {
        let Ok(debug) = object::File::parse(&**bytes) else { return false };
        let has_more =
            has_dwarf(&debug) || debug.symbol_table().is_some() && binary.symbol_table().is_none();
        has_more
            && match build_id {
                [] => link.is_some_and(|(_, stated)| stated == checksum(bytes)),
                _ => self::build_id(&debug) == build_id,
            }
    };
    let mut places = Vec::from_iter(installed_debug_file(build_id).map(Into::into));
    if let Some((name, _)) = link {
        let (name, folder) = (String::from_utf8_lossy(name), folder_of(path));
        let in_system = Path::new(SYSTEM_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
        let folders = [folder.into(), folder.join(".debug"), in_system];
        places.extend(folders.map(|folder| folder.join(&*name)));
    }
    let mut at_places = places.into_iter().filter(|place| place != path);
    at_places
        .find_map(|place| Some((files.read(&place).filter(is_same_build)?, place.into())))
        .or_else(|| Some((fetch(build_id, files)?, path.into())))
}

/// The file to which `dwz` moved what several debug files had in common. `debug` is at `path`.
pub(super) fn supplementary(
    debug: &object::File,
    path: &Path,
    files: &mut dyn DebugFiles,
) -> Option<Bytes> {
    let (name, id) = debug.gnu_debugaltlink().ok().flatten().or_else(|| debug_sup(debug))?;
    let is_wanted = |bytes: &Bytes| {
        object::File::parse(&**bytes).is_ok_and(|file| {
            build_id(&file) == id || debug_sup(&file).is_some_and(|(_, own)| own == id)
        })
    };
    let stated = folder_of(path).join(&*String::from_utf8_lossy(name));
    let mut places = [stated].into_iter().chain(installed_debug_file(id).map(Into::into));
    places.find_map(|place| files.read(&place).filter(is_wanted)).or_else(|| fetch(id, files))
}

/// The file name and the checksum in `.debug_sup`, after section 7.3.6 of DWARF 5.
fn debug_sup<'data>(file: &object::File<'data>) -> Option<(&'data [u8], &'data [u8])> {
    use gimli::Reader;
    const VERSION_AND_FLAG: usize = 3;
    let bytes = file.section_by_name(".debug_sup")?.data().ok()?.get(VERSION_AND_FLAG..)?;
    let mut rest = gimli::EndianSlice::new(bytes, super::endian(file));
    let name = rest.read_null_terminated_slice().ok()?;
    let length = usize::try_from(rest.read_uleb128().ok()?).ok()?;
    Some((name.slice(), rest.slice().get(..length)?))
}

/// The small ELF file of symbols that Fedora and others keep inside a stripped binary.
pub(super) fn embedded(binary: &object::File) -> Option<Vec<u8>> {
    const LARGEST: u64 = 256 << 20;
    let packed = binary.section_by_name(".gnu_debugdata")?.data().ok()?;
    let mut bytes = Vec::new();
    let reader = lzma_rust2::XzReader::new(packed, false);
    reader.take(LARGEST).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn fetch(wanted: &[u8], files: &mut dyn DebugFiles) -> Option<Bytes> {
    let bytes = if wanted.is_empty() { None } else { files.fetch(wanted) }?;
    let is_wanted = build_id(&object::File::parse(&*bytes).ok()?) == wanted;
    is_wanted.then_some(bytes)
}

pub(super) fn build_id<'data>(file: &object::File<'data>) -> &'data [u8] {
    file.build_id().ok().flatten().unwrap_or_default()
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn checksum(bytes: &[u8]) -> u32 {
    let mut checksum = flate2::Crc::new();
    checksum.update(bytes);
    checksum.sum()
}

//! Looks up the functions, files and lines at addresses of one ELF file.

use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use object::{Object, ObjectSegment, ObjectSymbol, SymbolKind};
use rustc_hash::FxHashMap;
use stackglass_analysis::import::elf::{demangle, inlined_names};
use tokio::runtime::Runtime;
use wholesym::{LookupAddress, SymbolManager, SymbolManagerConfig, SymbolMap};

use super::Named;
use crate::record::library::{Elf, VDSO};
use crate::record::shared::path_of;

/// The longest that a symbol server may take over one file, unless `DEBUGINFOD_TIMEOUT` says otherwise.
const DOWNLOAD_SECONDS: u64 = 90;

/// A file's symbols and debug information, which take a while to read.
#[derive(Clone, Default)]
pub struct Loaded(Arc<OnceLock<Option<SymbolMap>>>);

impl Loaded {
    /// Reads them, or waits for the thread that is doing so.
    pub fn get(&self, path: &str, has_debug_info: bool) -> Option<&SymbolMap> {
        self.0.get_or_init(|| runtime()?.block_on(load(path, has_debug_info))).as_ref()
    }
}

fn runtime() -> Option<Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().ok()
}

/// For each address its frames, outermost first. They are empty where no symbol covers it.
pub fn look_up(
    path: &str,
    elf: &Elf,
    loaded: &Loaded,
    addresses: &[u64],
) -> Option<Vec<Vec<Named>>> {
    let bytes = elf.bytes()?;
    let object = object::File::parse(&*bytes).ok()?;
    let base = object.segments().next().map_or(0, |segment| segment.address());
    let fresh = Loaded::default();
    // Only its own path leads to a debug link's file.
    let map = match elf.is_still_at(path) {
        true => loaded.get(path, elf.has_debug_info)?,
        false => fresh.get(&path_of(&elf.file), elf.has_debug_info)?,
    };
    runtime()?.block_on(async {
        let exported = exported_names(&object);
        let sizes: FxHashMap<_, _> =
            (object.dynamic_symbols().filter(|_| object.symbol_table().is_none()))
                .filter(|symbol| {
                    symbol.is_definition() && elf.tables.function_start(symbol.address()).is_none()
                })
                .map(|symbol| (symbol.address(), symbol.size()))
                .collect();
        let raw: FxHashMap<_, _> =
            map.iter_symbols().filter(|(_, name)| is_plain_with_underscore(name)).collect();
        // Where only `_name` is a symbol, that is what an inlined `name` was called.
        let mut underscored: FxHashMap<&str, &str> =
            raw.values().map(|name| (&name[1..], &**name)).collect();
        map.iter_symbols().for_each(|(_, name)| _ = underscored.remove(&*name));
        let mut files = FxHashMap::default();
        let mut all = Vec::with_capacity(addresses.len());
        for &address in addresses {
            let found = map.lookup(LookupAddress::Svma(address)).await;
            // wholesym makes up names for the functions that only the unwind tables know.
            let is_made_up =
                |name: &str, at: u32| name == "EntryPoint" || name == format!("fun_{at:x}");
            // It lets an exported function run on to the next, over any hidden ones between.
            let found = found.filter(|it| {
                let start = base + u64::from(it.symbol.address);
                it.frames.is_some()
                    || sizes.get(&start).is_none_or(|&size| address.wrapping_sub(start) < size)
            });
            let Some(found) = found.filter(|it| !is_made_up(&it.symbol.name, it.symbol.address))
            else {
                let is_stub = elf.stubs.iter().any(|stubs| stubs.contains(&address));
                let name = if is_stub { Some("[plt]") } else { (path == VDSO).then_some(VDSO) };
                all.push(name.map(Named::bare).into_iter().collect());
                continue;
            };
            let start = base + u64::from(found.symbol.address);
            let name = exported
                .get(&start)
                .copied()
                .or(raw.get(&found.symbol.address).map(|name| &**name));
            let mut frames = vec![Named::bare(original_name(
                &name.map_or_else(|| demangled(&found.symbol.name), Cow::from),
            ))];
            for (depth, frame) in found.frames.into_iter().flatten().rev().enumerate() {
                if depth > 0 {
                    let Some(name) = &frame.function else { continue };
                    let name = match name.strip_prefix("_GI_") {
                        Some(public) => public.into(),
                        // wholesym has taken the first of two underscores.
                        None if name.starts_with('_') && !name.contains([':', '(', '<']) => {
                            format!("_{name}").into()
                        }
                        None => demangled(name),
                    };
                    frames.push(Named::bare(underscored.get(&*name).unwrap_or(&&*name)));
                }
                if let Some(named) = frames.last_mut() {
                    named.file = frame.file_path.map(|path| path.into_raw_path().into());
                    (named.home, named.line) = (named.file.clone(), frame.line_number.unwrap_or(0));
                }
            }
            // A function's lines may come from several files, and it is still one function.
            if let Entry::Vacant(entry) = files.entry(start) {
                let first = map
                    .lookup(LookupAddress::Svma(start))
                    .await
                    .and_then(|it| it.frames?.pop()?.file_path);
                entry.insert(first.map(|path| path.into_raw_path().into()));
            }
            frames[0].home = files[&start].clone();
            all.push(frames);
        }
        if elf.has_debug_info {
            restore_underscores(&bytes, addresses, &mut all);
        }
        Some(all)
    })
}

/// wholesym leaves a name that it cannot demangle as it was, less the first underscore.
fn demangled(name: &str) -> Cow<'_, str> {
    let whole = name.starts_with('Z').then(|| format!("_{name}"));
    let readable = whole.as_deref().map(demangle).filter(|readable| !readable.starts_with("_Z"));
    readable.map_or(name.into(), |readable| readable.into_owned().into())
}

/// Only the debug information tells whether an inlined `helper` was written `_helper`.
fn restore_underscores(bytes: &[u8], addresses: &[u64], all: &mut [Vec<Named>]) {
    let is_plain = |frame: &Named| !frame.name.contains("::") && !frame.name.ends_with(')');
    let doubtful =
        addresses.iter().zip(all).filter(|(_, frames)| frames.iter().skip(1).any(is_plain));
    let (addresses, all): (Vec<u64>, Vec<_>) = doubtful.unzip();
    if addresses.is_empty() {
        return;
    }
    for (frames, names) in all.into_iter().zip(inlined_names(bytes, &addresses).unwrap_or_default())
    {
        for (frame, name) in frames[1..].iter_mut().zip(names) {
            let is_same = name.trim_start_matches('_') == frame.name.trim_start_matches('_');
            if is_same && !name.starts_with("_Z") {
                frame.name = name.into();
            }
        }
    }
}

async fn load(path: &str, has_debug_info: bool) -> Option<SymbolMap> {
    let load = async |config| {
        SymbolManager::with_config(config)
            .load_symbol_map_for_binary_at_path(Path::new(path), None)
            .await
            .ok()
    };
    let servers = std::env::var("DEBUGINFOD_URLS").unwrap_or_default();
    if !has_debug_info
        && !servers.trim().is_empty()
        && let Some(cache) = dirs::cache_dir().map(|folder| folder.join("stackglass/debuginfod"))
    {
        let config = SymbolManagerConfig::new()
            .use_debuginfod(true)
            .debuginfod_cache_dir_if_not_installed(cache);
        let seconds = std::env::var("DEBUGINFOD_TIMEOUT").ok().and_then(|it| it.parse().ok());
        let limit = Duration::from_secs(seconds.unwrap_or(DOWNLOAD_SECONDS));
        if let Ok(Some(map)) = tokio::time::timeout(limit, load(config)).await {
            return Some(map);
        }
    }
    load(SymbolManagerConfig::new()).await
}

/// wholesym drops the first underscore of such a name.
fn is_plain_with_underscore(name: &str) -> bool {
    name.starts_with('_') && !name.starts_with("_Z") && !name.starts_with("_R")
}

/// Of the names that C functions have, those that programs call them by: `malloc`, not `__GI___libc_malloc`.
fn exported_names<'a>(object: &object::File<'a>) -> FxHashMap<u64, &'a str> {
    let symbols =
        object.dynamic_symbols().chain(object.symbols().filter(|symbol| symbol.is_global()));
    let functions =
        symbols.filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition());
    let mut names: Vec<_> =
        functions.filter_map(|it| Some((it.address(), it.name().ok()?, it.is_weak()))).collect();
    names.retain(|(_, name, _)| !name.starts_with('_') || is_plain_with_underscore(name));
    let rank = |name: &str, is_weak| {
        (name.len() - name.trim_start_matches('_').len(), name == "cfree", is_weak, name.len())
    };
    names.sort_by_key(|&(_, name, is_weak)| std::cmp::Reverse(rank(name, is_weak)));
    names.into_iter().map(|(address, name, _)| (address, name)).collect()
}

/// The name of the function of which the compiler made this a copy or a part.
fn original_name(name: &str) -> &str {
    const MARKS: [&str; 8] =
        [" [clone .", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm.", ".cold.", "@"];
    let end = MARKS.iter().filter_map(|mark| name.find(mark)).filter(|&at| at > 0).min();
    let name = &name[..end.unwrap_or(name.len())];
    name.strip_suffix(".cold").unwrap_or(name)
}

//! Finds debug files in the caches and on the servers of `DEBUGINFOD_URLS`. The variables mean what they do to
//! elfutils' client, which gdb and perf use: see debuginfod-client-config(7).

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::Result;

/// Fetches a URL, and keeps the file at the path if there is one. It gives `None` if the server
/// has no such file.
pub type Downloader = fn(&str, Option<&PathBuf>) -> Result<Option<File>>;

static DOWNLOADER: OnceLock<Downloader> = OnceLock::new();

/// This crate speaks no HTTP. Without a downloader, only the caches are searched.
pub fn set_downloader(downloader: Downloader) {
    DOWNLOADER.get_or_init(|| downloader);
}

/// Why each server was given up. One that did not answer is not asked for every other library too.
static FAILURES: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

fn failures() -> MutexGuard<'static, BTreeMap<String, String>> {
    FAILURES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Why a server's answer is not known, if any went wrong.
pub fn failure() -> Option<String> {
    failures().values().next().cloned()
}

pub fn servers() -> Vec<String> {
    let list = std::env::var("DEBUGINFOD_URLS").unwrap_or_default();
    list.split_whitespace().map(|url| url.trim_end_matches('/').into()).collect()
}

/// The debug file of a build, from the cache or a server. It is `None` if no server is set.
pub fn debug_file(build_id: &[u8]) -> Option<File> {
    let servers = Some(servers()).filter(|servers| !servers.is_empty())?;
    let (id, caches) = (hex::encode(build_id), dirs::cache_dir());
    let own = caches.as_ref().map(|caches| caches.join("stackglass/debuginfod"));
    let of_elfutils = std::env::var_os("DEBUGINFOD_CACHE_PATH").map(PathBuf::from);
    let of_elfutils = of_elfutils.or(caches.map(|caches| caches.join("debuginfod_client")));
    let [own, of_elfutils] = [own, of_elfutils].map(|it| Some(it?.join(&id).join("debuginfo")));
    let mut cached = [&own, &of_elfutils].into_iter().flatten().flat_map(File::open);
    // elfutils notes a failed search with an empty file.
    cached.find(|file| file.metadata().is_ok_and(|it| it.len() > 0)).or_else(|| {
        let mut usable = servers.iter().filter(|server| !failures().contains_key(*server));
        usable.find_map(|server| {
            let url = format!("{server}/buildid/{id}/debuginfo");
            DOWNLOADER.get()?(&url, own.as_ref()).unwrap_or_else(|error| {
                // The outer errors repeat the URL, which may hold a password.
                failures().insert(server.clone(), error.root_cause().to_string());
                None
            })
        })
    })
}

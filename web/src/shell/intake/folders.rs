//! Lists the files of a drop, with those inside its folders.

use js_sys::{Array, Promise};
use wasm_bindgen::JsCast;
use wasm_bindgen_futures::JsFuture;
use web_sys::{
    DataTransfer, File, FileList, FileSystemDirectoryEntry, FileSystemEntry, FileSystemFileEntry,
};

use crate::browser;

/// Folders that are large, and hold neither profiles nor the user's sources.
const PASSED_OVER: [&str; 4] = [".git", ".hg", ".svn", "node_modules"];

pub(super) fn listed(list: Option<FileList>) -> Vec<File> {
    list.iter().flat_map(|list| (0..list.length()).filter_map(|index| list.get(index))).collect()
}

pub(super) fn folders(data: &DataTransfer) -> Vec<FileSystemEntry> {
    let items = data.items();
    let entries = (0..items.length()).filter_map(|at| items.get(at)?.webkit_get_as_entry().ok()?);
    entries.filter(FileSystemEntry::is_directory).collect()
}

/// Replaces the folders among `files` by what is in them, each file named by its path.
pub(super) async fn unpack(mut files: Vec<File>, mut entries: Vec<FileSystemEntry>) -> Vec<File> {
    files.retain(|file| entries.iter().all(|folder| folder.name() != file.name()));
    while let Some(entry) = entries.pop() {
        if entry.is_file() {
            let file = JsFuture::from(Promise::new(&mut |found, failed| {
                entry
                    .unchecked_ref::<FileSystemFileEntry>()
                    .file_with_callback_and_callback(&found, &failed);
            }));
            let path = entry.full_path();
            let named = |file: File| {
                browser::file(&file, path.trim_start_matches('/'), file.last_modified())
            };
            files.extend(file.await.and_then(|file| named(file.unchecked_into())));
        } else if !PASSED_OVER.contains(&&*entry.name()) {
            let reader = entry.unchecked_ref::<FileSystemDirectoryEntry>().create_reader();
            let batch = || {
                JsFuture::from(Promise::new(&mut |found, failed| {
                    let _ = reader.read_entries_with_callback_and_callback(&found, &failed);
                }))
            };
            while let Some(batch) =
                batch().await.ok().map(Array::unchecked_from_js).filter(|b: &Array| b.length() > 0)
            {
                entries.extend(batch.iter().map(JsCast::unchecked_into::<FileSystemEntry>));
            }
        }
    }
    files
}

//! Folders that only their owner can read, also where root writes into them under sudo.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, lchown};
use std::path::Path;

use nix::unistd::geteuid;

/// The permission bits of the group and of other users.
const OTHERS: u32 = 0o077;

/// Makes `folder` and the missing folders above it.
pub fn create(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let missing: Vec<&Path> = folder.ancestors().take_while(|above| !above.is_dir()).collect();
    for new in missing.into_iter().rev() {
        match DirBuilder::new().mode(0o700).create(new) {
            // Another process has made it meanwhile.
            Err(error) if error.kind() == ErrorKind::AlreadyExists && new.is_dir() => {}
            made => made.and_then(|()| inherit_owner(new))?,
        }
    }
    Ok(())
}

/// Gives what root has made to the owner of its folder, who could not read it otherwise.
pub fn inherit_owner(path: &Path) -> io::Result<()> {
    let Some(folder) = path.parent().filter(|_| geteuid().is_root()) else { return Ok(()) };
    match fs::metadata(folder)? {
        folder if folder.uid() == 0 => Ok(()),
        folder => lchown(path, Some(folder.uid()), Some(folder.gid())),
    }
}

/// Takes all rights from the group and other users, on `path` and on what it holds. A folder that
/// is private already is taken to have private contents.
pub fn close_to_others(path: &Path) -> io::Result<()> {
    let found = fs::metadata(path)?;
    if found.mode() & OTHERS == 0 {
        return Ok(());
    }
    if found.is_dir() {
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            if !entry.file_type()?.is_symlink() {
                close_to_others(&entry.path())?;
            }
        }
    }
    fs::set_permissions(path, Permissions::from_mode(found.mode() & !OTHERS))
}

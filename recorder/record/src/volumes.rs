//! Finds the files of a container's volumes among the recorder's own mounts.
//!
//! The kernel unmounts the volumes when the container's last process ends, which is often before its
//! sources are read. Holding them open would keep the program from unmounting them.

use std::fs::File;
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};

/// The text of a process's `mountinfo`.
#[derive(PartialEq)]
pub struct Mounts(String);

struct Mount<'a> {
    device: &'a str,
    /// The folder of the file system that is mounted.
    folder: PathBuf,
    mount_point: PathBuf,
}

impl Mounts {
    pub fn of(pid: u32) -> Self {
        Self(crate::procfs::mount_table(pid))
    }

    /// Opens `path` if it is in a volume that the recorder has too. It follows no links.
    pub fn open_in_volume(&self, path: &Path, flags: OFlag) -> Option<File> {
        let (volume, inside) = self.holding(path)?;
        if volume.mount_point == Path::new("/") {
            return None;
        }
        let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC);
        let ours = Self::of(std::process::id()).path_of(&volume)?;
        let ours = openat2(AT_FDCWD, &ours, how.resolve(ResolveFlag::RESOLVE_NO_SYMLINKS)).ok()?;
        let within = ResolveFlag::RESOLVE_NO_XDEV | ResolveFlag::RESOLVE_NO_SYMLINKS;
        Some(
            openat2(ours, &Path::new(".").join(inside), how.flags(flags).resolve(within))
                .ok()?
                .into(),
        )
    }

    /// The mount that `path` is in, and the rest of the path.
    fn holding<'a>(&self, path: &'a Path) -> Option<(Mount<'_>, &'a Path)> {
        // Another mount may hide the place to which `..` leads.
        if path.iter().any(|part| part == "..") {
            return None;
        }
        let around = self.all().filter(|mount| path.starts_with(&mount.mount_point));
        let mount = around.max_by_key(|mount| mount.mount_point.as_os_str().len())?;
        let inside = path.strip_prefix(&mount.mount_point).ok()?;
        Some((mount, inside))
    }

    /// Where these mounts show the folder that another process has mounted as `volume`.
    fn path_of(&self, volume: &Mount) -> Option<PathBuf> {
        self.all().filter(|mount| mount.device == volume.device).find_map(|mount| {
            let path = mount.mount_point.join(volume.folder.strip_prefix(&mount.folder).ok()?);
            let (top, _) = self.holding(&path)?;
            (top.device == mount.device && top.folder == mount.folder).then_some(path)
        })
    }

    fn all(&self) -> impl Iterator<Item = Mount<'_>> {
        self.0.lines().filter_map(|line| {
            let mut fields = line.split(' ').skip(2);
            let device = fields.next()?;
            let mut path = || fields.next().map(|it| PathBuf::from(it.replace("\\040", " ")));
            Some(Mount { device, folder: path()?, mount_point: path()? })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_volume_is_found_among_our_mounts_unless_another_hides_it() {
        let ours = Mounts("1 0 8:1 / / rw\n2 1 8:2 / /home rw\n3 2 0:9 / /home/b rw".into());
        let theirs = Mounts(
            "4 0 0:7 / / rw\n5 4 8:2 /a/my\\040app /app rw\n6 5 0:8 / /app/keys rw\n7 4 8:2 /b /b rw"
                .into(),
        );
        let found = |path: &str| {
            let (volume, inside) = theirs.holding(Path::new(path))?;
            Some(ours.path_of(&volume)?.join(inside))
        };
        assert_eq!(found("/app/src/main.c"), Some("/home/a/my app/src/main.c".into()));
        for hidden in ["/app/keys/key", "/app/src/../keys/key", "/apple/main.c", "/b/main.c"] {
            assert_eq!(found(hidden), None, "{hidden}");
        }
    }
}

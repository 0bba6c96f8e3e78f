//! Looks up what is at each address, for all libraries at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget};
use stackglass_analysis::model::base_name;

use super::jit;
use super::symbols::{self, Loaded};
use crate::record::code::Code;
use crate::record::library::{Contents, is_installed};

/// One frame at an address.
#[derive(Clone)]
pub struct Named {
    pub name: Box<str>,
    /// The file that the function is in.
    pub home: Option<Arc<str>>,
    /// Where the address is.
    pub file: Option<Arc<str>>,
    pub line: u32,
}

impl Named {
    /// These start a thread of Go's, or switch to its system stack. Nothing beneath is their caller.
    pub fn begins_go_stack(&self) -> bool {
        let name = self.name.strip_prefix("runtime.").map(|name| name.trim_end_matches(".abi0"));
        matches!(name, Some("clone" | "rt0_go" | "mcall" | "morestack" | "systemstack"))
    }

    pub fn bare(name: &str) -> Self {
        Self { name: name.into(), home: None, file: None, line: 0 }
    }
}

/// The frames of each site, outermost first, kept from one profile of a recording to the next.
#[derive(Default)]
pub struct Names {
    pub frames: Vec<Vec<Named>>,
    /// By library, for the system's. Others may be overwritten in place, and are not kept mapped.
    loaded: Vec<Option<Loaded>>,
}

impl Names {
    /// Starts to read the system's libraries that are new, so that little is left for the end.
    pub fn prepare(&mut self, code: &Code) {
        let mut jobs = Vec::new();
        for library in &code.libraries[self.loaded.len()..] {
            let elf = library
                .elf()
                .filter(|elf| is_installed(&library.path) && elf.is_still_at(&library.path));
            let job = elf.map(|elf| (Loaded::default(), library.path.clone(), elf.has_debug_info));
            self.loaded.push(job.as_ref().map(|job| job.0.clone()));
            jobs.extend(job);
        }
        if !jobs.is_empty() {
            let read = move || {
                jobs.iter().for_each(|(loaded, path, has_info)| _ = loaded.get(path, *has_info))
            };
            std::thread::Builder::new().spawn(read).ok();
        }
    }

    /// Looks up the sites that are new, a library to a core.
    pub fn update(&mut self, code: &Code) {
        let is_generated = |library: u32| {
            matches!(code.libraries[library as usize].contents, Contents::Generated { .. })
        };
        let mut wanted = vec![Vec::new(); code.libraries.len()];
        for (site, &(library, _)) in code.sites.iter().enumerate() {
            // A perf map may have grown since.
            if self.frames.get(site).is_none_or(|frames| frames.is_empty() && is_generated(library))
            {
                wanted[library as usize].push(site);
            }
        }
        self.frames.resize(code.sites.len(), Vec::new());
        let jobs: Vec<_> =
            wanted.iter().enumerate().filter(|(_, sites)| !sites.is_empty()).collect();
        let (next, progress) = (AtomicUsize::new(0), ProgressBar::hidden());
        let work = || {
            let mut found = Vec::new();
            while let Some(&(index, sites)) = jobs.get(next.fetch_add(1, Relaxed)) {
                let (library, loaded) =
                    (&code.libraries[index], self.loaded.get(index).cloned().flatten());
                progress.set_message(format!(
                    "reading the symbols of {}",
                    base_name(&library.path).escape_debug()
                ));
                let addresses: Vec<_> = sites.iter().map(|&site| code.sites[site].1).collect();
                let frames = match &library.contents {
                    Contents::Elf(elf) => symbols::look_up(
                        &library.path,
                        elf,
                        &loaded.unwrap_or_default(),
                        &addresses,
                    ),
                    Contents::Generated { pid } => Some(jit::look_up(*pid, &addresses)),
                    Contents::Lost => None,
                };
                found.extend(sites.iter().zip(frames.into_iter().flatten()));
            }
            found
        };
        std::thread::scope(|scope| {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            let (done, results) = std::sync::mpsc::channel();
            for done in vec![done; cores.min(jobs.len())] {
                scope.spawn(move || done.send(work()));
            }
            loop {
                match results.recv_timeout(Duration::from_secs(1)) {
                    Ok(found) => {
                        found.into_iter().for_each(|(&site, frames)| self.frames[site] = frames)
                    }
                    Err(std::sync::mpsc::RecvTimeoutError::Disconnected) => break,
                    Err(_) => show(&progress),
                }
            }
        });
        progress.finish_and_clear();
    }
}

fn show(progress: &ProgressBar) {
    if progress.is_hidden() {
        progress.set_style(indicatif::ProgressStyle::default_spinner());
        progress.set_draw_target(ProgressDrawTarget::stderr());
        progress.enable_steady_tick(Duration::from_millis(100));
    }
}

//! Looks up what is at each address, for all libraries at once.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use indicatif::{ProgressBar, ProgressDrawTarget};
use stackglass_analysis::import::elf::SymbolFrame;
use stackglass_analysis::model::base_name;

use crate::rights::Rights;
use crate::symbols::{ElfSymbols, NameHistory, UNKNOWN_TIME};
use crate::unwind::library::{Contents, Library, VDSO, is_installed};
use crate::unwind::modules::{CodeAddress, ModuleTable};

/// The frames of each site, kept from one profile of a recording to the next.
#[derive(Default)]
pub struct SymbolCache {
    sites: Vec<SiteNames>,
    /// How many libraries [`prepare`](Self::prepare) has seen.
    prepared: usize,
}

#[derive(Clone)]
enum SiteNames {
    /// Outermost first.
    Fixed(Vec<SymbolFrame>),
    Generated(NameHistory),
}

impl SymbolCache {
    /// An empty one, which reads the present libraries only once their names are wanted.
    pub fn unprepared(modules: &ModuleTable) -> Self {
        Self { sites: Vec::new(), prepared: modules.libraries.len() }
    }

    /// The frames of a site at `time`, outermost first, and the times at which they are the same.
    pub fn frames(&self, site: CodeAddress, time: u64) -> (&[SymbolFrame], RangeInclusive<u64>) {
        match &self.sites[site.0 as usize] {
            SiteNames::Fixed(frames) => (frames, 0..=UNKNOWN_TIME),
            SiteNames::Generated(history) => {
                let (frame, times) = history.at(time);
                (frame.map_or(&[], std::slice::from_ref), times)
            }
        }
    }

    /// Starts to read the system's libraries that are new, so that little is left for the end.
    /// Other files may be overwritten in place, and are not kept mapped.
    pub fn prepare(&mut self, modules: &ModuleTable) {
        let new =
            &modules.libraries[std::mem::replace(&mut self.prepared, modules.libraries.len())..];
        let jobs: Vec<_> = (new.iter().filter(|library| is_installed(&library.path)))
            .filter_map(|library| {
                let elf = library.elf()?;
                Some((elf.symbols.clone(), elf.bytes()?, library.path.clone(), library.rights()))
            })
            .collect();
        if !jobs.is_empty() {
            let read = move || {
                for (symbols, bytes, path, rights) in jobs {
                    symbols.look_up((bytes, &path), &rights, &[]);
                }
            };
            std::thread::Builder::new().spawn(read).ok();
        }
    }

    /// Looks up the sites that are new.
    pub fn update(&mut self, modules: &ModuleTable) {
        let found = self.wanted(modules).look_up();
        self.keep(found);
        // A map of generated code may have grown since, so all of its sites are looked up again.
        for (library, sites) in sites_by_library(modules, |_| true) {
            if let Contents::Generated(symbols) = &library.contents {
                let addresses: Vec<_> = sites.iter().map(|&site| modules.sites[site].1).collect();
                for (site, history) in sites.into_iter().zip(symbols.look_up(&addresses)) {
                    self.sites[site] = SiteNames::Generated(history);
                }
            }
        }
    }

    /// The new sites of ELF files. Their names must be given to [`keep`](Self::keep).
    pub fn wanted(&mut self, modules: &ModuleTable) -> Wanted {
        let known = self.sites.len();
        self.sites.resize(modules.sites.len(), SiteNames::Fixed(Vec::new()));
        // A library with no new site is read too, for its machine code and its warnings.
        let libraries = sites_by_library(modules, |site| site >= known);
        let files = libraries.filter_map(|(library, sites)| {
            let elf = library.elf()?;
            Some(WantedOfFile {
                symbols: elf.symbols.clone(),
                bytes: elf.bytes()?,
                path: library.path.clone(),
                rights: library.rights(),
                addresses: sites.iter().map(|&site| modules.sites[site].1).collect(),
                sites,
            })
        });
        Wanted(files.collect())
    }

    pub fn keep(&mut self, found: Vec<(usize, Vec<SymbolFrame>)>) {
        for (site, frames) in found {
            self.sites[site] = SiteNames::Fixed(frames);
        }
    }
}

/// Each library that has any site, with those of its sites that are wanted.
fn sites_by_library(
    modules: &ModuleTable,
    is_wanted: impl Fn(usize) -> bool,
) -> impl Iterator<Item = (&Library, Vec<usize>)> {
    let mut wanted = vec![None; modules.libraries.len()];
    for (site, &(library, _)) in modules.sites.iter().enumerate() {
        let sites = wanted[library as usize].get_or_insert_with(Vec::new);
        sites.extend(is_wanted(site).then_some(site));
    }
    modules.libraries.iter().zip(wanted).filter_map(|(library, sites)| Some((library, sites?)))
}

/// Addresses to look up. It borrows nothing, so that can happen beside the sampling.
pub struct Wanted(Vec<WantedOfFile>);

struct WantedOfFile {
    symbols: ElfSymbols,
    bytes: Bytes,
    path: String,
    rights: Rights,
    sites: Vec<usize>,
    addresses: Vec<u64>,
}

impl Wanted {
    /// Each site's frames. A library goes to one core, and debug files may be downloaded.
    pub fn look_up(self) -> Vec<(usize, Vec<SymbolFrame>)> {
        let (next, progress) = (AtomicUsize::new(0), ProgressBar::hidden());
        let work = || {
            let mut found = Vec::new();
            while let Some(file) = self.0.get(next.fetch_add(1, Relaxed)) {
                let name = base_name(&file.path).escape_debug();
                progress.set_message(format!("reading the symbols of {name}"));
                found.extend(file.sites.iter().copied().zip(file.look_up()));
            }
            found
        };
        let mut all = Vec::new();
        std::thread::scope(|scope| {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            let (done, results) = std::sync::mpsc::channel();
            for done in vec![done; cores.min(self.0.len())] {
                scope.spawn(move || done.send(work()));
            }
            loop {
                match results.recv_timeout(Duration::from_secs(1)) {
                    Ok(found) => all.extend(found),
                    Err(std::sync::mpsc::RecvTimeoutError::Disconnected) => break,
                    Err(_) => show(&progress),
                }
            }
        });
        progress.finish_and_clear();
        all
    }
}

impl WantedOfFile {
    fn look_up(&self) -> impl Iterator<Item = Vec<SymbolFrame>> {
        let file = (self.bytes.clone(), self.path.as_str());
        let found = self.symbols.look_up(file, &self.rights, &self.addresses);
        found.into_iter().map(|frames| match frames.is_empty() {
            true if self.path == VDSO => vec![SymbolFrame::named(VDSO)],
            _ => frames,
        })
    }
}

fn show(progress: &ProgressBar) {
    if progress.is_hidden() {
        progress.set_style(indicatif::ProgressStyle::default_spinner());
        progress.set_draw_target(ProgressDrawTarget::stderr());
        progress.enable_steady_tick(Duration::from_millis(100));
    }
}

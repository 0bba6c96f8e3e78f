//! Looks up what is at each address, for all libraries at once.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget};
use stackglass_analysis::import::elf::SymbolFrame;
use stackglass_analysis::model::base_name;

use crate::record::code::{Code, Site};
use crate::record::library::{Contents, Library, VDSO, is_installed};
use crate::symbols::{NameHistory, UNKNOWN_TIME};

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
    /// The frames of a site at `time`, outermost first, and the times at which they are the same.
    pub fn frames(&self, site: Site, time: u64) -> (&[SymbolFrame], RangeInclusive<u64>) {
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
    pub fn prepare(&mut self, code: &Code) {
        let new = &code.libraries[std::mem::replace(&mut self.prepared, code.libraries.len())..];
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

    /// Looks up the sites that are new, a library to a core.
    pub fn update(&mut self, code: &Code) {
        let mut wanted = vec![None; code.libraries.len()];
        for (site, &(library, _)) in code.sites.iter().enumerate() {
            // A library with no new site is read too, for its machine code and its warnings.
            let sites = wanted[library as usize].get_or_insert_with(Vec::new);
            // A map of generated code may have grown since.
            if !matches!(self.sites.get(site), Some(SiteNames::Fixed(_))) {
                sites.push(site);
            }
        }
        self.sites.resize(code.sites.len(), SiteNames::Fixed(Vec::new()));
        let jobs: Vec<_> = (code.libraries.iter().zip(wanted))
            .filter_map(|(library, sites)| Some((library, sites?)))
            .collect();
        let (next, progress) = (AtomicUsize::new(0), ProgressBar::hidden());
        let work = || {
            let mut found = Vec::new();
            while let Some((library, sites)) = jobs.get(next.fetch_add(1, Relaxed)) {
                let name = base_name(&library.path).escape_debug();
                progress.set_message(format!("reading the symbols of {name}"));
                let addresses: Vec<_> = sites.iter().map(|&site| code.sites[site].1).collect();
                found.extend(sites.iter().zip(look_up(library, &addresses)));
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
                        for (&site, names) in found {
                            self.sites[site] = names;
                        }
                    }
                    Err(std::sync::mpsc::RecvTimeoutError::Disconnected) => break,
                    Err(_) => show(&progress),
                }
            }
        });
        progress.finish_and_clear();
    }
}

/// The names at each address, or none at all if the library cannot be read.
fn look_up(library: &Library, addresses: &[u64]) -> Vec<SiteNames> {
    match &library.contents {
        Contents::Elf(elf) => {
            let Some(bytes) = elf.bytes() else { return Vec::new() };
            let found = elf.symbols.look_up((bytes, &library.path), &library.rights(), addresses);
            let names = found.into_iter().map(|frames| match frames.is_empty() {
                true if library.path == VDSO => vec![SymbolFrame::named(VDSO)],
                _ => frames,
            });
            names.map(SiteNames::Fixed).collect()
        }
        Contents::Generated(symbols) => {
            symbols.look_up(addresses).into_iter().map(SiteNames::Generated).collect()
        }
        Contents::Lost => Vec::new(),
    }
}

fn show(progress: &ProgressBar) {
    if progress.is_hidden() {
        progress.set_style(indicatif::ProgressStyle::default_spinner());
        progress.set_draw_target(ProgressDrawTarget::stderr());
        progress.enable_steady_tick(Duration::from_millis(100));
    }
}

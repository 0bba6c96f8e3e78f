//! Name compression, in which `(7) name` declares a number and `(7)` refers to it.

use rustc_hash::FxHashMap;

use crate::import::text::{decimal, lossy};

/// One of the three tables: of objects, of files, or of functions.
pub(super) struct Aliases<T> {
    /// Writers count from 1, so most ids can be indices.
    small: Vec<Option<T>>,
    large: FxHashMap<u64, Option<T>>,
    /// The ids that were used and have no name yet, each with the line of its first use. Early
    /// versions of Callgrind name some only later.
    awaited: FxHashMap<u64, u64>,
    /// What was made for such an id under a stand-in name, and the name that came for it.
    pub late: Vec<(T, String)>,
}

impl<T: Copy> Aliases<T> {
    pub fn new() -> Self {
        Self {
            small: Vec::new(),
            large: FxHashMap::default(),
            awaited: FxHashMap::default(),
            late: Vec::new(),
        }
    }

    /// What `text`, which is on line `line`, stands for. `named` makes that for a new name.
    pub fn read(&mut self, text: &[u8], line: u64, named: impl FnOnce(&str) -> T) -> T {
        let text = text.trim_ascii();
        let Some((id, name)) = split(text) else { return named(&lossy(text)) };
        let known = if id < 1 << 20 {
            self.small.resize(self.small.len().max(id as usize + 1), None);
            &mut self.small[id as usize]
        } else {
            self.large.entry(id).or_default()
        };
        match (*known, name) {
            (Some(known), []) => known,
            (None, []) => {
                self.awaited.insert(id, line);
                *known.insert(named(&format!("({id})")))
            }
            (Some(known), _) if self.awaited.remove(&id).is_some() => {
                self.late.push((known, lossy(name).into()));
                known
            }
            _ => *known.insert(named(&lossy(name))),
        }
    }

    pub fn get(&self, id: u64) -> Option<T> {
        *usize::try_from(id).ok().and_then(|id| self.small.get(id)).or(self.large.get(&id))?
    }

    /// The line and the id of the first use that no line has given a name.
    pub fn first_unnamed(&self) -> Option<(u64, u64)> {
        self.awaited.iter().map(|(&id, &line)| (line, id)).min()
    }
}

/// The id in front, and the rest.
pub(super) fn split(text: &[u8]) -> Option<(u64, &[u8])> {
    let text = text.strip_prefix(b"(")?;
    let (digits, rest) = text.split_at(text.iter().position(|byte| !byte.is_ascii_digit())?);
    let id = decimal(digits)?;
    Some((id, rest.strip_prefix(b")")?.trim_ascii_start()))
}

//! Names the kernel's addresses, if the kernel that was profiled is the one that runs here.

use std::fs;

use stackglass_analysis::model::KERNEL;

use crate::procfs;

#[derive(Default)]
pub struct KernelSymbols {
    /// At the recording's addresses, in order.
    symbols: Vec<(u64, String)>,
}

impl KernelSymbols {
    /// `anchor` is a symbol and its address in the recording. Each boot puts the kernel elsewhere.
    /// `build_id` is empty if it is not known.
    pub fn read(anchor: (&str, u64), build_id: &[u8]) -> Option<Self> {
        let listing = procfs::kernel_symbols()?;
        let all = || symbols(&listing);
        let shift = anchor.1.wrapping_sub(all().find(|symbol| symbol.2 == anchor.0)?.0);
        let notes = fs::read("/sys/kernel/notes").unwrap_or_default();
        let is_ours = match build_id {
            [] => shift == 0,
            _ => memchr::memmem::find(&notes, build_id).is_some(),
        };
        // After another boot, a module may be anywhere.
        is_ours.then(|| Self::of(all().filter(|&(.., in_module)| shift == 0 || !in_module), shift))
    }

    /// `None` if the system hides the addresses.
    pub fn of_running_kernel() -> Option<Self> {
        let listing = procfs::kernel_symbols()?;
        Some(Self::of(symbols(&listing), 0)).filter(|it| !it.symbols.is_empty())
    }

    fn of<'a>(all: impl Iterator<Item = Symbol<'a>>, shift: u64) -> Self {
        let code = all.filter(|&(_, kind, ..)| "tTwW".contains(kind));
        let mut symbols: Vec<_> = code
            .map(|(address, _, name, _)| (address.wrapping_add(shift), name.to_owned()))
            .collect();
        symbols.sort_by_key(|symbol| symbol.0);
        Self { symbols }
    }

    /// `chain` is innermost first, and the names are outermost first. [`KERNEL`] stands for each
    /// that is unknown.
    pub fn names_of_chain(&self, chain: &[u64]) -> Vec<&str> {
        // A return address may lie just past its function.
        let name =
            |(depth, address): (usize, &u64)| self.name(address.wrapping_sub(u64::from(depth > 0)));
        chain.iter().enumerate().rev().map(|frame| name(frame).unwrap_or(KERNEL)).collect()
    }

    fn name(&self, address: u64) -> Option<&str> {
        /// The list has no sizes, and no function is this long.
        const TOO_FAR: u64 = 1 << 18;
        let (start, name) =
            self.symbols[..self.symbols.partition_point(|it| it.0 <= address)].last()?;
        (address - start < TOO_FAR).then_some(name)
    }
}

/// An address, a kind, a name, and whether it is in a module.
type Symbol<'a> = (u64, &'a str, &'a str, bool);

fn symbols(listing: &str) -> impl Iterator<Item = Symbol<'_>> {
    listing.lines().filter_map(|line| {
        let mut fields = line.split_ascii_whitespace();
        let address = u64::from_str_radix(fields.next()?, 16).ok().filter(|&it| it != 0)?;
        Some((address, fields.next()?, fields.next()?, fields.next().is_some()))
    })
}

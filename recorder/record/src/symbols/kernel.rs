//! Names the kernel's addresses, if the kernel that was profiled is the one that runs here.

use std::fs;

#[derive(Default)]
pub struct KernelSymbols {
    /// At the recording's addresses, in order.
    symbols: Vec<(u64, String)>,
}

impl KernelSymbols {
    /// `anchor` is a symbol and its address in the recording. Each boot puts the kernel elsewhere.
    /// `build_id` is empty if it is not known.
    pub fn read(anchor: (&str, u64), build_id: &[u8]) -> Option<Self> {
        let listing = fs::read_to_string("/proc/kallsyms").ok()?;
        let all = || {
            listing.lines().filter_map(|line| {
                let mut fields = line.split_ascii_whitespace();
                let address = u64::from_str_radix(fields.next()?, 16).ok().filter(|&it| it != 0)?;
                Some((address, fields.next()?, fields.next()?, fields.next().is_some()))
            })
        };
        let shift = anchor.1.wrapping_sub(all().find(|symbol| symbol.2 == anchor.0)?.0);
        let notes = fs::read("/sys/kernel/notes").unwrap_or_default();
        let is_ours = match build_id {
            [] => shift == 0,
            _ => memchr::memmem::find(&notes, build_id).is_some(),
        };
        // After another boot, a module may be anywhere.
        let code = all()
            .filter(|&(_, kind, _, in_module)| "tTwW".contains(kind) && (shift == 0 || !in_module));
        let mut symbols: Vec<_> = code
            .map(|(address, _, name, _)| (address.wrapping_add(shift), name.to_owned()))
            .collect();
        symbols.sort_by_key(|symbol| symbol.0);
        is_ours.then_some(Self { symbols })
    }

    pub fn name(&self, address: u64) -> Option<&str> {
        /// The list has no sizes, and no function is this long.
        const TOO_FAR: u64 = 1 << 18;
        let (start, name) =
            self.symbols[..self.symbols.partition_point(|it| it.0 <= address)].last()?;
        (address - start < TOO_FAR).then_some(name)
    }
}

//! Damages files at random, from a seed. Each must be refused, or open as a valid profile that can
//! be queried and written.
//!
//! `FUZZ_ROUNDS` and `FUZZ_SEED` make a longer or another run, and `FUZZ_FILES` adds the files in
//! the subfolders of a folder.

use std::io::{self, Read};
use std::panic;
use std::path::Path;
use std::sync::Arc;

use flate2::read::{DeflateDecoder, DeflateEncoder, MultiGzDecoder};
use flate2::{Compression, Crc};
use stackglass_analysis::export::{self, Format};
use stackglass_analysis::glass;
use stackglass_analysis::import::{self, OpenOptions};
use stackglass_analysis::listing::{self, Listing};
use stackglass_analysis::model::Profile;
use stackglass_analysis::query::{Query, Transform};
use stackglass_analysis::select::{self, Selection};
use stackglass_analysis::share::{self, Part};
use stackglass_analysis::view::diff::Comparison;
use stackglass_analysis::view::table::{self, Grouping};
use stackglass_analysis::view::{calls, overview, spans};

use crate::samples::{ALL, CALLGRIND, PERF};
use crate::{exported, open};

/// Longer files are cut to their two ends.
const LONGEST: usize = 12_000;

#[rustfmt::skip]
const PIECES: &[&[u8]] = &[
    b"0", b"-1", b"1e308", b"-1e308", b"0.5", b"4294967295", b"2147483648", b"9223372036854775807",
    b"18446744073709551615", b"0xffffffffffffffff", b"null", b"[]", b"{}", b"\"\"", b"\n", b"\t",
    b" ", b";", b"(", b")", b"<", b">", b"\"", b"\\", b"=", b":", b"+", b"*", b"\xff", b"\0",
    b"\xff\xff\xff\xff\xff\xff\xff\xff", b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", "é".as_bytes(),
];

/// SplitMix64.
struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) as usize % limit.max(1)
    }

    fn damage(&mut self, bytes: &mut Vec<u8>) {
        let at = self.below(bytes.len());
        let end = bytes.len().min(at + 1 + self.below(40));
        let piece = PIECES[self.below(PIECES.len())];
        let mut replace = |range, with: &[u8]| drop(bytes.splice(range, with.to_vec()));
        match self.below(8) {
            0 => replace(at..end, b""),
            1 => replace(at..at, piece),
            2 => replace(at..end.min(at + piece.len()), piece),
            3 => replace(at..end.min(at + 1), &[self.below(256) as u8]),
            4 => bytes.truncate(at),
            5 => {
                let (copy, to) = (bytes[at..end].to_vec(), self.below(bytes.len()));
                bytes.splice(to..to, copy);
            }
            // Another number in a number's place leaves the syntax whole.
            _ => {
                let start =
                    at + bytes[at..].iter().take_while(|byte| !byte.is_ascii_digit()).count();
                let end =
                    start + bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
                let small = self.below(12).to_string();
                let number =
                    if self.below(2) == 0 { small.as_bytes() } else { PIECES[self.below(11)] };
                bytes.splice(start..end, number.to_vec());
            }
        }
    }

    /// Damages what one section of a `.glass` file holds, and seals it again. Any other damage
    /// stops at the checksum.
    fn damage_a_section(&mut self, file: &mut Vec<u8>) {
        let (mut sections, mut start) = (Vec::new(), glass::MAGIC.len() + 4);
        while start < file.len() {
            let packed = u64::from_le_bytes(*file[start + 4..].first_chunk().unwrap()) as usize;
            let mut plain = Vec::new();
            DeflateDecoder::new(&file[start + 20..][..packed]).read_to_end(&mut plain).unwrap();
            sections.extend((plain.len() > 1).then_some((start..start + 24 + packed, plain)));
            start += 24 + packed;
        }
        let (place, mut plain) = sections.swap_remove(self.below(sections.len()));
        // Most numbers take one byte, so another in its place leaves the rest readable.
        let at = self.below(plain.len());
        match self.below(6) {
            0 => self.damage(&mut plain),
            1 => drop(plain.splice(at..=at, *b"\xff\xff\xff\xff\x0f")),
            2 => drop(plain.splice(at..=at, *b"\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01")),
            3 => plain[at] = self.below(256) as u8,
            _ => plain[at] = self.below(4) as u8,
        }
        let mut packed = Vec::new();
        DeflateEncoder::new(&plain[..], Compression::fast()).read_to_end(&mut packed).unwrap();
        let sizes = [packed.len(), plain.len()].map(|size| (size as u64).to_le_bytes());
        let section = [&file[place.start..][..4], sizes.as_flattened(), &packed].concat();
        let mut checksum = Crc::new();
        checksum.update(&section);
        file.splice(place, section.into_iter().chain(checksum.sum().to_le_bytes()));
    }
}

struct Seed {
    name: String,
    bytes: Vec<u8>,
    /// The ELF files beside it.
    binaries: Arc<Vec<Vec<u8>>>,
}

fn seed(name: String, bytes: Vec<u8>, binaries: &Arc<Vec<Vec<u8>>>) -> Seed {
    let mut unpacked = Vec::new();
    let mut bytes = if MultiGzDecoder::new(&bytes[..]).read_to_end(&mut unpacked).is_ok() {
        unpacked
    } else {
        bytes
    };
    if bytes.len() > 3 * LONGEST && !bytes.starts_with(glass::MAGIC) {
        bytes.drain(LONGEST - 2000..bytes.len() - 2000);
    }
    Seed { name, bytes, binaries: binaries.clone() }
}

fn seeds() -> Vec<Seed> {
    let texts = ALL.into_iter().chain([CALLGRIND]).map(Vec::from);
    let written = [(Format::Pprof, PERF), (Format::Glass, PERF), (Format::Glass, CALLGRIND)];
    let written = written.map(|(format, text)| exported(format, &crate::select(&open(text), None)));
    let golden: [&[u8]; 2] =
        [include_bytes!("../golden/v1-stacks.glass"), include_bytes!("../golden/v1-edges.glass")];
    let own = texts.chain(written).chain(golden.map(Vec::from)).enumerate();
    let mut seeds: Vec<_> =
        own.map(|(at, bytes)| seed(format!("sample {at}"), bytes, &Arc::default())).collect();
    let list = |folder: &Path| {
        let mut paths: Vec<_> =
            folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths
    };
    for folder in
        std::env::var_os("FUZZ_FILES").map(|folder| list(folder.as_ref())).unwrap_or_default()
    {
        let files =
            list(&folder).into_iter().filter_map(|path| Some((std::fs::read(&path).ok()?, path)));
        let (binaries, files): (Vec<_>, Vec<_>) =
            files.partition(|(bytes, _)| import::is_binary(bytes));
        let binaries = Arc::new(binaries.into_iter().map(|(bytes, _)| bytes).collect());
        let found = files
            .into_iter()
            .map(|(bytes, path)| seed(path.display().to_string(), bytes, &binaries));
        seeds.extend(
            found.filter(|seed| exercise(&seed.bytes, seed.binaries.first(), Format::Folded)),
        );
    }
    seeds
}

/// Returns whether it opened.
fn exercise(bytes: &[u8], binary: Option<&Vec<u8>>, format: Format) -> bool {
    let mut options = OpenOptions::default();
    options.binaries = Box::new(|_| binary.cloned());
    let Ok(profile) = import::open(bytes, &mut options) else { return false };
    profile.validate().unwrap();
    let profile = Arc::new(profile);
    for (index, metric) in select::metrics(&profile).into_iter().take(2).enumerate() {
        let transforms = vec![Transform::CollapseRecursion; index];
        let query = Query { metric: Some(metric.name), transforms, ..Query::default() };
        let selection = Selection::new(profile.clone(), &query).unwrap();
        assert!(selection.total().is_finite());
        assert!(selection.functions().iter().all(|cost| cost.total.is_finite()));
        assert!(selection.calls().len() <= profile.functions.len().pow(2));
        // A format may refuse negative costs.
        export::write(format, &selection, io::sink()).ok();
        look_at(&selection);
    }
    Profile::merge(vec![Profile::clone(&profile); 2]).unwrap();
    true
}

/// No view may panic, and no function may cost more than the whole.
fn look_at(selection: &Selection) {
    let most = selection.whole() * (1.0 + 1e-9);
    for row in table::rows(selection, Grouping::Function) {
        assert!(row.own <= most && row.total <= Some(most), "{row:?} is more than {most}");
    }
    table::rows(selection, Grouping::Line);
    overview::overview(selection);
    for group in spans::groups(selection) {
        spans::slow_against_typical(selection, &group.name);
    }
    if let Some(function) = listing::first_function(selection) {
        let mut options = listing::Options::default();
        options.assembly = true;
        let comparison = Comparison::new(selection, selection, false).unwrap();
        Listing::compared(&comparison, function, &options).to_string();
        calls::of(selection, function);
    }
    if let Ok(shared) = share::without(selection, &[Part::Paths, Part::Unselected], &mut []) {
        shared.profile.validate().unwrap();
    }
}

#[test]
fn damaged_files_are_refused_or_open_whole() {
    let setting =
        |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (rounds, first) = (setting("FUZZ_ROUNDS", 150), setting("FUZZ_SEED", 0));
    let (mut opened, mut failures) = (0, Vec::new());
    let seeds = seeds();
    for seed in &seeds {
        for round in first..first + rounds {
            let (mut dice, mut bytes) =
                (Dice(round << 20 ^ seed.bytes.len() as u64), seed.bytes.clone());
            match bytes.starts_with(glass::MAGIC) {
                true => (0..=dice.below(2)).for_each(|_| dice.damage_a_section(&mut bytes)),
                false => (0..=dice.below(4)).for_each(|_| dice.damage(&mut bytes)),
            }
            let mut binary = seed.binaries.get(dice.below(seed.binaries.len())).cloned();
            if let Some(binary) = binary.as_mut().filter(|_| round % 2 == 0) {
                for _ in 0..20 {
                    let at = dice.below(binary.len());
                    binary[at] = dice.below(256) as u8;
                }
            }
            let format = Format::ALL[dice.below(Format::ALL.len())];
            match panic::catch_unwind(|| exercise(&bytes, binary.as_ref(), format)) {
                Ok(is_open) => opened += u64::from(is_open),
                Err(_) => {
                    let kept = Path::new(env!("CARGO_TARGET_TMPDIR"))
                        .join(format!("fuzz-{}", failures.len()));
                    std::fs::write(&kept, bytes).unwrap();
                    failures.push(format!("{}, FUZZ_SEED={round}: {}", seed.name, kept.display()));
                    break;
                }
            }
        }
    }
    let tried = rounds * seeds.len() as u64;
    println!("{opened} of {tried} damaged files opened");
    assert!(failures.is_empty(), "{failures:#?}");
    assert!(opened * 5 > tried, "so few opened that little was tested");
}

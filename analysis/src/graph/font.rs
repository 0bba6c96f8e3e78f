//! How wide text is in Helvetica, whose widths Arial and Liberation Sans share.

pub(crate) const FAMILY: &str = "Helvetica, Arial, 'Liberation Sans', sans-serif";

/// In thousandths of the font's size, for the characters from space to `~`.
const REGULAR: [u16; 95] = [
    278, 278, 355, 556, 556, 889, 667, 191, 333, 333, 389, 584, 278, 333, 278, 278, 556, 556, 556,
    556, 556, 556, 556, 556, 556, 556, 278, 278, 584, 584, 584, 556, 1015, 667, 667, 722, 722, 667,
    611, 778, 722, 278, 500, 667, 556, 833, 722, 778, 667, 778, 722, 667, 611, 722, 667, 944, 667,
    667, 611, 278, 278, 278, 469, 556, 333, 556, 556, 500, 556, 556, 278, 556, 556, 222, 222, 500,
    222, 833, 556, 556, 556, 556, 333, 500, 278, 556, 500, 722, 500, 500, 500, 334, 260, 334, 584,
];
const BOLD: [u16; 95] = [
    278, 333, 474, 556, 556, 889, 722, 238, 333, 333, 389, 584, 278, 333, 278, 278, 556, 556, 556,
    556, 556, 556, 556, 556, 556, 556, 333, 333, 584, 584, 584, 611, 975, 722, 722, 722, 722, 667,
    611, 778, 722, 278, 556, 722, 611, 833, 722, 778, 667, 778, 722, 667, 611, 722, 667, 944, 667,
    667, 611, 333, 278, 333, 584, 556, 333, 556, 611, 556, 611, 556, 333, 611, 611, 278, 278, 556,
    278, 889, 611, 611, 611, 611, 389, 556, 333, 611, 556, 778, 556, 556, 500, 389, 280, 389, 584,
];

/// Whether [`width`] is exact for `text`.
pub(crate) fn is_measured(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii() || "·µ≈−±…".contains(c))
}

/// Exact for ASCII and the signs that figures use. Other characters get room to spare.
pub(crate) fn width(text: &str, size: f64, bold: bool) -> f64 {
    let table = if bold { &BOLD } else { &REGULAR };
    let thousandths = text.chars().map(|c| match c {
        ' '..='~' => table[c as usize - 0x20],
        '·' => 278,
        'µ' | '≈' | '−' | '±' => 584,
        '\u{300}'..='\u{36f}' => 0,
        '…' => 1000,
        ..'\u{900}' => 720,
        ..'\u{1f000}' => 1000,
        _ => 1300,
    });
    thousandths.map(f64::from).sum::<f64>() * size / 1000.0
}

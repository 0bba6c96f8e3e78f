//! Starts the page's worker.

fn main() {
    stackglass_web::worker::start();
}

/// Replaces the toolchain's `memcmp`, which takes a byte at a time in WebAssembly. Importers compare
/// nearly every byte of a file with a name that they have seen.
///
/// # Safety
/// Both pointers lead to `length` readable bytes.
#[cfg(target_arch = "wasm32")]
#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(one: *const u8, other: *const u8, length: usize) -> i32 {
    let mut at = 0;
    // SAFETY: every read ends at or before `length`.
    unsafe {
        let word = |bytes: *const u8, at| bytes.add(at).cast::<u64>().read_unaligned();
        while length - at >= 8 && word(one, at) == word(other, at) {
            at += 8;
        }
        while at < length {
            let difference = i32::from(*one.add(at)) - i32::from(*other.add(at));
            if difference != 0 {
                return difference;
            }
            at += 1;
        }
    }
    0
}

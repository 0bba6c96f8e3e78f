//! The two variables that carry the agent across `exec`. The program sees neither.

use core::ffi::{CStr, c_char};
use core::ptr::null;
use core::sync::atomic::Ordering::Relaxed;

use stackglass_ring::{SESSION_VARIABLE, image};

use crate::session::Session;
use crate::sys::{self, Text};

pub type Strings = *const *const c_char;

const PRELOAD: &[u8] = b"LD_PRELOAD";

unsafe extern "C" {
    static mut environ: *mut *const c_char;
}

pub fn own() -> Strings {
    // SAFETY: libc's variable, read as libc's own functions read it.
    unsafe { environ }
}

/// # Safety
/// `strings` is null, or an array of C strings that ends with a null and outlives `'a`.
pub unsafe fn as_slice<'a>(strings: Strings) -> &'a [*const c_char] {
    if strings.is_null() {
        return &[];
    }
    // SAFETY: as the caller promised.
    unsafe {
        let length = (0..).take_while(|&index| !(*strings.add(index)).is_null()).count();
        core::slice::from_raw_parts(strings, length)
    }
}

/// The index and the value of a variable. Shells replace `getenv`, so it cannot be used.
///
/// # Safety
/// As for [`as_slice`].
pub unsafe fn find<'a>(strings: Strings, name: &[u8]) -> Option<(usize, &'a [u8])> {
    // SAFETY: as the caller promised.
    let entries =
        unsafe { as_slice(strings) }.iter().map(|&entry| unsafe { CStr::from_ptr(entry) });
    entries.enumerate().find_map(|(index, entry)| {
        Some((index, entry.to_bytes().strip_prefix(name)?.strip_prefix(b"=")?))
    })
}

pub fn number(digits: &[u8]) -> Option<u64> {
    core::str::from_utf8(digits).ok()?.parse().ok()
}

/// Removes our variables. Returns the locator, and the CPU time that the last image accounted for.
pub fn take_invitation() -> Option<(Text<64>, u64)> {
    // SAFETY: this runs before `main`, on the array and the strings that the kernel made.
    unsafe {
        let (index, value) = find(own(), SESSION_VARIABLE.to_bytes())?;
        let mut parts = value.split(|&byte| byte == b',');
        let mut locator = Text::new();
        locator.push(parts.next()?)?;
        remove(index);
        if let Some((index, value)) = find(own(), PRELOAD).filter(|it| it.1.starts_with(b"/proc/"))
        {
            match value.iter().position(|&byte| byte == b':') {
                // The name moves up to the libraries that the user preloads.
                Some(ours) => {
                    let entry = (*environ.add(index)).cast_mut();
                    entry.copy_to(entry.add(ours + 1), PRELOAD.len() + 1);
                    *environ.add(index) = entry.add(ours + 1);
                }
                None => remove(index),
            }
        }
        Some((locator, parts.next().and_then(number).unwrap_or(0)))
    }
}

/// # Safety
/// `index` is that of a variable, and no other thread uses the environment.
pub unsafe fn remove(index: usize) {
    // SAFETY: it moves the later entries and the final null.
    unsafe { environ.add(index + 1).copy_to(environ.add(index), as_slice(own()).len() - index) };
}

/// Our variables for a new image, each as `NAME=value`.
pub struct Invitation {
    pub preload: Text<1024>,
    pub session: Text<128>,
}

impl Invitation {
    /// `None` if the new image could not load the agent, which its loader would complain of.
    ///
    /// # Safety
    /// As for [`as_slice`].
    pub unsafe fn new(session: &Session, strings: Strings, accounted: u64) -> Option<Self> {
        let header = &session.table.header;
        let (pid, agent) =
            (header.recorder_pid.load(Relaxed), header.agent_descriptor.load(Relaxed));
        let path = Text::<64>::formatted(format_args!("/proc/{pid}/fd/{agent}"))?;
        let path = path.as_c_str();
        let is_agent = image::status(path)?.st_ino == header.agent_inode.load(Relaxed);
        if !is_agent || !image::is_accessible(path, libc::R_OK) {
            return None;
        }
        let mut preload = Text::formatted(format_args!("LD_PRELOAD={}", path.to_str().ok()?))?;
        // SAFETY: as the caller promised.
        if let Some((_, theirs)) = unsafe { find(strings, PRELOAD) } {
            preload.push(b":")?;
            preload.push(theirs)?;
        }
        let (name, locator) =
            (SESSION_VARIABLE.to_str().ok()?, session.locator.as_c_str().to_str().ok()?);
        Some(Self {
            preload,
            session: Text::formatted(format_args!("{name}={locator},{accounted}"))?,
        })
    }

    /// Calls `run` with `strings` and our variables.
    ///
    /// # Safety
    /// As for [`as_slice`].
    pub unsafe fn add_to<T>(&self, strings: Strings, run: impl FnOnce(Strings) -> T) -> T {
        // SAFETY: as the caller promised.
        let (theirs, preload) = unsafe { (as_slice(strings), find(strings, PRELOAD)) };
        // After `vfork` a mapping would stay behind in the parent, so the stack is better.
        let mut small = [null(); 512];
        let (count, length) = (theirs.len(), theirs.len() + 3);
        let large = if length > small.len() { sys::allocate(length * 8) } else { None };
        let array = match large {
            // SAFETY: the mapping is ours, zeroed and long enough.
            Some(address) => unsafe { core::slice::from_raw_parts_mut(address as *mut _, length) },
            None if length <= small.len() => &mut small[..length],
            None => return run(strings),
        };
        array[..count].copy_from_slice(theirs);
        array[count] = self.session.as_c_str().as_ptr();
        array[preload.map_or(count + 1, |(index, _)| index)] = self.preload.as_c_str().as_ptr();
        let result = run(array.as_ptr());
        if let Some(address) = large {
            // SAFETY: `run` has returned.
            unsafe { sys::release(address, length * 8) };
        }
        result
    }
}

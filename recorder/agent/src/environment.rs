//! The two variables that carry the agent across `exec`. The program sees neither.

use core::ffi::{CStr, c_char};
use core::ptr::null;
use core::sync::atomic::Ordering::Relaxed;

use stackglass_ring::{Header, PADDING_VARIABLE, SESSION_VARIABLE, image};

use crate::session::Session;
use crate::sys::{self, Text};

pub type Strings = *const *const c_char;

const PRELOAD: &[u8] = b"LD_PRELOAD";

// SAFETY: libc defines it with this type.
unsafe extern "C" {
    static mut environ: *mut *const c_char;
}

pub fn own() -> Strings {
    // SAFETY: libc's variable, read as libc's own functions read it.
    unsafe { environ }
}

/// Sets libc's variable as libc's own constructor will, if that has yet to run.
///
/// # Safety
/// `variables` is what the loader gives to constructors, and no other thread runs.
#[cfg(feature = "heap")]
pub unsafe fn provide(variables: Strings) {
    if own().is_null() {
        // SAFETY: as the caller promised.
        unsafe { environ = variables.cast_mut() };
    }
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

/// Removes our variables. Returns the ring path, and the CPU time that the last image accounted for.
pub fn take_variables() -> Option<(Text<64>, u64)> {
    // SAFETY: this runs before `main`, on the array and the strings that the kernel made.
    unsafe {
        let (index, value) = find(own(), SESSION_VARIABLE.to_bytes())?;
        let mut parts = value.split(|&byte| byte == b',');
        let mut ring_path = Text::new();
        ring_path.push(parts.next()?)?;
        let length = as_slice(own()).len();
        remove(index);
        if let Some((index, _)) = find(own(), PADDING_VARIABLE.to_bytes().split_last()?.1) {
            remove(index);
        }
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
        // The auxiliary vector follows the array's final null. It now starts two words earlier, with
        // an entry that readers pass over.
        if as_slice(own()).len() + 2 == length {
            *environ.add(length - 1) = libc::AT_IGNORE as *const c_char;
        }
        Some((ring_path, parts.next().and_then(sys::number).unwrap_or(0)))
    }
}

/// # Safety
/// `index` is that of a variable, and no other thread uses the environment.
pub unsafe fn remove(index: usize) {
    // SAFETY: it moves the later entries and the final null.
    unsafe { environ.add(index + 1).copy_to(environ.add(index), as_slice(own()).len() - index) };
}

/// Whether the process can still open the recorder's files after `exec` has recomputed its
/// capabilities, as capabilities(7) describes. That takes CAP_SYS_PTRACE, or all that the recorder has.
fn keeps_access(header: &Header) -> bool {
    const CAP_SYS_PTRACE: usize = 19;
    const SECBIT_NOROOT: isize = 1;
    // SAFETY: none of these calls takes a pointer.
    let call = |number, arguments: [usize; 5]| unsafe { sys::syscall(number, arguments) };
    let prctl = |option: i32, a, b| call(libc::SYS_prctl, [option as usize, a, b, 0, 0]);
    let id = |number| call(number, [0; 5]);
    // With differing ids the loader is in its secure mode, and preloads nothing.
    if id(libc::SYS_getuid) != id(libc::SYS_geteuid)
        || id(libc::SYS_getgid) != id(libc::SYS_getegid)
    {
        return false;
    }
    let is_root =
        id(libc::SYS_geteuid) == 0 && prctl(libc::PR_GET_SECUREBITS, 0, 0) & SECBIT_NOROOT == 0;
    let keeps = |capability| match is_root {
        true => prctl(libc::PR_CAPBSET_READ, capability, 0) == 1,
        false => prctl(libc::PR_CAP_AMBIENT, libc::PR_CAP_AMBIENT_IS_SET as usize, capability) == 1,
    };
    let needed = header.capabilities.load(Relaxed);
    needed == 0 || keeps(CAP_SYS_PTRACE) || (0..64).filter(|bit| needed >> bit & 1 == 1).all(keeps)
}

/// Our variables for a new image, each as `NAME=value`.
pub struct PreloadVariables {
    pub preload: Text<1024>,
    pub session: Text<128>,
    /// Present if `preload` replaces a variable, so that two are added either way.
    pub padding: Option<&'static CStr>,
}

impl PreloadVariables {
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
        if !is_agent || !image::is_accessible(path, libc::R_OK) || !keeps_access(header) {
            return None;
        }
        let mut preload = Text::formatted(format_args!("LD_PRELOAD={}", path.to_str().ok()?))?;
        // SAFETY: as the caller promised.
        let theirs = unsafe { find(strings, PRELOAD) };
        if let Some((_, theirs)) = theirs {
            preload.push(b":")?;
            preload.push(theirs)?;
        }
        let (name, ring_path) =
            (SESSION_VARIABLE.to_str().ok()?, session.ring_path.as_c_str().to_str().ok()?);
        Some(Self {
            preload,
            padding: theirs.map(|_| PADDING_VARIABLE),
            session: Text::formatted(format_args!("{name}={ring_path},{accounted}"))?,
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
        array[count + 1] = self.padding.map_or(null(), CStr::as_ptr);
        array[preload.map_or(count + 1, |(index, _)| index)] = self.preload.as_c_str().as_ptr();
        let result = run(array.as_ptr());
        if let Some(address) = large {
            // SAFETY: `run` has returned.
            unsafe { sys::release(address, length * 8) };
        }
        result
    }
}

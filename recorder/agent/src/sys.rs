//! Small tools over the kernel and the loader.

use core::ffi::{CStr, c_void};
use core::fmt;
use core::sync::atomic::{AtomicPtr, AtomicU32, Ordering::Relaxed};

pub use stackglass_ring::arch::syscall;
use stackglass_ring::image::File;
use stackglass_ring::wait_while;

/// The function that one of ours stands in front of.
#[macro_export]
macro_rules! next {
    ($name:literal as $type:ty) => {{
        static NEXT: $crate::sys::Next = $crate::sys::Next::new($name);
        // SAFETY: the caller states the function's type.
        #[allow(unused_unsafe, clippy::useless_transmute)]
        unsafe {
            core::mem::transmute::<*mut core::ffi::c_void, $type>(NEXT.address())
        }
    }};
}

pub struct Next {
    name: &'static CStr,
    /// The version that programs are linked with today, of a function that glibc has two of.
    version: Option<&'static CStr>,
    address: AtomicPtr<c_void>,
}

impl Next {
    pub const fn new(name: &'static CStr) -> Self {
        Self { name, version: None, address: AtomicPtr::new(core::ptr::null_mut()) }
    }

    pub const fn with_version(name: &'static CStr, version: &'static CStr) -> Self {
        Self { version: Some(version), ..Self::new(name) }
    }

    /// The first call takes the loader's lock, so it must not be in a handler or after `vfork`.
    pub fn address(&self) -> *mut c_void {
        if !self.is_found() {
            self.address.store(self.find(), Relaxed);
        }
        self.address.load(Relaxed)
    }

    /// Before glibc 2.36, `dlsym` with `RTLD_NEXT` gives a function's oldest version. It is asked first
    /// all the same, since another library's wrapper has no version.
    fn find(&self) -> *mut c_void {
        // SAFETY: the names are C strings.
        unsafe {
            let found = libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr());
            let of = |version: &CStr| {
                libc::dlvsym(libc::RTLD_NEXT, self.name.as_ptr(), version.as_ptr())
            };
            self.version.filter(|_| found == of(crate::arch::OLDEST_GLIBC)).map_or(found, of)
        }
    }

    pub fn is_found(&self) -> bool {
        !self.address.load(Relaxed).is_null()
    }
}

/// Where the program or one of its libraries has this function or variable. It takes the loader's lock.
pub fn symbol(name: &CStr) -> Option<usize> {
    // SAFETY: the name is a C string. The program must not find our failure in `dlerror`.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        (!address.is_null() || libc::dlerror().is_null()).then_some(address as usize)
    }
}

pub fn is_linked(name: &CStr) -> bool {
    symbol(name).is_some()
}

/// `CLOCK_MONOTONIC` nanoseconds, through the vDSO.
pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Reads a clock past anything that intercepts libc, as a signal handler must.
pub fn clock(id: libc::clockid_t) -> u64 {
    let mut time = [0u64; 2];
    // SAFETY: `time` is laid out as a `timespec`.
    unsafe { syscall(libc::SYS_clock_gettime, [id as usize, time.as_mut_ptr() as usize]) };
    time[0] * 1_000_000_000 + time[1]
}

pub fn cpu_time() -> u64 {
    clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

pub fn pid() -> u32 {
    // SAFETY: no arguments.
    unsafe { syscall(libc::SYS_getpid, []) as u32 }
}

/// 0 if the parent is outside this process's pid namespace.
pub fn parent_pid() -> u32 {
    // SAFETY: no arguments.
    unsafe { syscall(libc::SYS_getppid, []) as u32 }
}

pub fn number(digits: &[u8]) -> Option<u64> {
    core::str::from_utf8(digits).ok()?.parse().ok()
}

/// A field of a `stat` file in `/proc`, numbered as in proc_pid_stat(5), from 3 on.
pub fn with_stat_field<T>(
    path: fmt::Arguments,
    number: usize,
    read: impl FnOnce(&[u8]) -> Option<T>,
) -> Option<T> {
    let mut line = [0; 1024];
    let length = File::open(Text::<64>::formatted(path)?.as_c_str())?.read_at(0, &mut line);
    let after_name = line[..length].rsplit(|&byte| byte == b')').next()?;
    read(after_name.split(|&byte| byte == b' ').nth(number - 2)?)
}

pub fn sleep(nanoseconds: u64) {
    wait_while(&AtomicU32::new(0), 0, nanoseconds);
}

pub fn tid() -> u32 {
    // SAFETY: no arguments.
    unsafe { syscall(libc::SYS_gettid, []) as u32 }
}

/// Zeroed memory, which costs nothing until it is touched.
pub fn allocate(length: usize) -> Option<usize> {
    map(length, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, usize::MAX)
}

pub fn map(length: usize, flags: i32, descriptor: usize) -> Option<usize> {
    let protection = (libc::PROT_READ | libc::PROT_WRITE) as usize;
    // SAFETY: the kernel picks unused addresses.
    let result =
        unsafe { syscall(libc::SYS_mmap, [0, length, protection, flags as _, descriptor]) };
    usize::try_from(result).ok()
}

/// # Safety
/// The memory is the agent's, and nothing will use it again.
pub unsafe fn release(address: usize, length: usize) {
    // SAFETY: as the caller promised.
    unsafe { syscall(libc::SYS_munmap, [address, length]) };
}

/// # Safety
/// The memory is the agent's, and may lose its contents if `advice` says so.
pub unsafe fn advise(address: usize, length: usize, advice: i32) {
    // SAFETY: as the caller promised.
    unsafe { syscall(libc::SYS_madvise, [address, length, advice as usize]) };
}

/// A C string that is built in place. What does not fit is refused.
pub struct Text<const N: usize> {
    bytes: [u8; N],
    length: usize,
}

impl<const N: usize> Text<N> {
    pub const fn new() -> Self {
        Self { bytes: [0; N], length: 0 }
    }

    pub fn formatted(arguments: fmt::Arguments) -> Option<Self> {
        let mut text = Self::new();
        fmt::write(&mut text, arguments).ok().map(|()| text)
    }

    pub fn push(&mut self, bytes: &[u8]) -> Option<()> {
        let end = Some(self.length + bytes.len()).filter(|&end| end < N)?;
        self.bytes[self.length..end].copy_from_slice(bytes);
        self.bytes[end] = 0;
        self.length = end;
        Some(())
    }

    pub fn clear(&mut self) {
        (self.length, self.bytes[0]) = (0, 0);
    }

    pub fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }
}

impl<const N: usize> fmt::Write for Text<N> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes()).ok_or(fmt::Error)
    }
}

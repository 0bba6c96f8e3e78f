//! The functions that our exports stand in front of.

use core::ffi::{CStr, c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use stackglass_ring::PAGE;

use crate::sys::syscall;

pub struct Export {
    name: &'static CStr,
    next: AtomicPtr<c_void>,
}

impl Export {
    pub const fn new(name: &'static CStr) -> Self {
        Self { name, next: AtomicPtr::new(null_mut()) }
    }

    /// Null until it has been found.
    #[inline(always)]
    pub fn next(&self) -> *mut c_void {
        self.next.load(Relaxed)
    }

    /// If no library has the function, ours is taken out of the symbol table. A plugin that is
    /// loaded later, such as C++ in a C program, then binds to the one that it brings along, which
    /// `RTLD_NEXT` could not find.
    ///
    /// # Safety
    /// No other thread runs, and `ours` is the function that is exported under this name.
    pub unsafe fn find_or_withdraw(&self, ours: *const c_void) {
        // SAFETY: the name is a C string. The program must not find our failure in `dlerror`.
        unsafe {
            self.next.store(libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr()), Relaxed);
            if self.next().is_null() {
                libc::dlerror();
                withdraw(ours);
            }
        }
    }
}

/// # Safety
/// As for [`Export::find_or_withdraw`].
unsafe fn withdraw(function: *const c_void) {
    const RTLD_DL_SYMENT: c_int = 1;
    let mut symbol: *mut libc::Elf64_Sym = null_mut();
    // SAFETY: zeros are a valid `Dl_info`. The symbol table is on read-only pages without code, and
    // the loader passes over a symbol whose value is 0.
    unsafe {
        let mut library = core::mem::zeroed();
        libc::dladdr1(function, &mut library, (&raw mut symbol).cast(), RTLD_DL_SYMENT);
        // Where the program defines the function, the address is of that one, and ours is never used.
        if symbol.is_null() || library.dli_fbase != crate::own_library::own_library().dli_fbase {
            return;
        }
        let value = &raw mut (*symbol).st_value;
        let protect = |access: c_int| {
            syscall(libc::SYS_mprotect, [value as usize & !(PAGE - 1), PAGE, access as usize]) == 0
        };
        if protect(libc::PROT_READ | libc::PROT_WRITE) {
            value.write(0);
            protect(libc::PROT_READ);
        }
    }
}

/// Exports functions that stand in front of others, which each body calls as `$next`. It also defines
/// `find_next`. Until that has found a function, ours returns `$missing`.
macro_rules! wrappers {
    ($(
        $symbol:literal fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty,
        else $missing:expr, |$next:ident| $body:expr;
    )*) => {
        #[allow(non_upper_case_globals, reason = "each has its function's name")]
        mod following {
            use $crate::heap::exports::Export;

            $(pub static $name: Export = Export::new(
                match core::ffi::CStr::from_bytes_with_nul(concat!($symbol, "\0").as_bytes()) {
                    Ok(name) => name,
                    Err(_) => panic!("a symbol has no zero byte"),
                },
            );)*
        }

        /// It may be called again, also by the allocations that it causes.
        ///
        /// # Safety
        /// At the first call, no other thread runs. Starting one takes an allocation and a stack.
        #[cold]
        #[inline(never)]
        pub unsafe fn find_next() {
            use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

            static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
            if !HAS_BEGUN.swap(true, Relaxed) {
                // SAFETY: as the caller promised.
                $(unsafe { following::$name.find_or_withdraw($name as *const c_void) };)*
            }
        }

        $(
            #[unsafe(export_name = $symbol)]
            #[allow(clippy::unused_unit, reason = "`free` has no result")]
            pub unsafe extern "C" fn $name($($argument: $type),*) -> $result {
                type Next = unsafe extern "C" fn($($type),*) -> $result;
                // SAFETY: the next function has this one's type, and gets the caller's arguments.
                unsafe {
                    if following::$name.next().is_null() {
                        find_next();
                    }
                    let next = core::mem::transmute::<*mut c_void, Option<Next>>(following::$name.next());
                    let Some(next) = next else { return $missing };
                    let $next = || next($($argument),*);
                    $body
                }
            }
        )*
    };
}

pub(super) use wrappers;

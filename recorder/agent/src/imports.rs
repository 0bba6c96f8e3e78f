//! Points the loaded objects' imports of some functions at others.
//!
//! It is done in the global offset tables. Unlike exporting the functions' names, that touches only
//! the programs that need it, and works when the agent is loaded long after a program started.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ops::Range;
use core::slice::from_raw_parts;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use libc::{Elf64_Phdr, Elf64_Sym, dl_phdr_info};
use stackglass_ring::PAGE;

pub struct Redirection {
    pub real: usize,
    pub replacement: usize,
}

/// How far one user of [`redirect`] has come in the list of loaded objects.
pub struct Progress {
    done: AtomicUsize,
    unloaded: AtomicU64,
}

impl Progress {
    pub const fn new() -> Self {
        Self { done: AtomicUsize::new(0), unloaded: AtomicU64::new(0) }
    }
}

/// The object whose import is to be decided on.
pub struct Importer<'a> {
    object: &'a Object,
    handle: *mut c_void,
}

impl Importer<'_> {
    pub fn holds(&self, address: usize) -> bool {
        self.object.holds(address)
    }

    pub fn file_name(&self) -> &[u8] {
        // SAFETY: the name ends in a zero.
        let path = unsafe { CStr::from_ptr(self.object.name.as_ptr()) }.to_bytes();
        path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
    }

    /// What the loader would bind its import of `name` to, unless that depends on how it was opened.
    pub fn resolve(&self, name: &CStr) -> Option<usize> {
        // SAFETY: the object is open. The program must not find our failure in `dlerror`.
        let [global, own] = [libc::RTLD_DEFAULT, self.handle].map(|scope| unsafe {
            let address = libc::dlsym(scope, name.as_ptr()) as usize;
            libc::dlerror();
            Some(address).filter(|&address| address != 0)
        });
        global.or(own).filter(|&found| own.is_none_or(|own| own == found))
    }
}

/// Keeps the object with this address from being unloaded, and says whether that succeeded.
pub fn keep_loaded(address: usize) -> bool {
    let mut objects = (0..).map_while(Object::nth);
    objects.find(|object| object.holds(address)).is_some_and(|object| object.open().is_some())
}

/// Redirects, in the objects that are new since the last call, each import that `choose` names.
/// One thread at a time may call this with one `progress`.
pub fn redirect(progress: &Progress, choose: impl Fn(&Importer, &[u8]) -> Option<Redirection>) {
    while let Some(object) = Object::nth(progress.done.load(Relaxed)) {
        if progress.unloaded.swap(object.unloaded, Relaxed) != object.unloaded {
            progress.done.store(0, Relaxed);
            continue;
        }
        progress.done.fetch_add(1, Relaxed);
        let Some(handle) = object.open() else { continue };
        // SAFETY: the object stays loaded while it is open.
        unsafe {
            // The link map starts with the base, which differs for a namesake in another namespace.
            if *handle.cast::<usize>() == object.base {
                object.redirect(&|name| choose(&Importer { object: &object, handle }, name));
            }
            libc::dlclose(handle);
        }
    }
}

struct Object {
    base: usize,
    headers: &'static [Elf64_Phdr],
    name: [c_char; 1024],
    /// How many objects the process has ever unloaded.
    unloaded: u64,
}

#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: usize,
}

impl Object {
    fn nth(index: usize) -> Option<Self> {
        unsafe extern "C" fn visit(info: *mut dl_phdr_info, _: usize, data: *mut c_void) -> c_int {
            // SAFETY: the loader describes a loaded object, and `data` is the search below.
            unsafe {
                let (info, (skip, found)) = (&*info, &mut *data.cast::<(usize, Option<Object>)>());
                if *skip > 0 {
                    *skip -= 1;
                    return 0;
                }
                let headers = from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
                let (base, unloaded) = (info.dlpi_addr as usize, info.dlpi_subs);
                let object = found.insert(Object { base, headers, name: [0; 1024], unloaded });
                libc::strncpy(object.name.as_mut_ptr(), info.dlpi_name, object.name.len() - 1);
            }
            1
        }
        let mut search = (index, None);
        // SAFETY: `visit` is given the search that it expects.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.1
    }

    /// Waits until the loader has relocated it, and keeps it loaded until the handle is closed.
    fn open(&self) -> Option<*mut c_void> {
        let name = if self.name[0] == 0 { core::ptr::null() } else { self.name.as_ptr() };
        // SAFETY: the name is null or a C string. The program must not find a failure in `dlerror`.
        unsafe {
            let handle = libc::dlopen(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            libc::dlerror();
            (!handle.is_null()).then_some(handle)
        }
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.base + header.p_vaddr as usize;
            start..start + header.p_memsz as usize
        })
    }

    fn holds(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD).any(|segment| segment.contains(&address))
    }

    /// The value of `tag` in the dynamic section.
    ///
    /// # Safety
    /// The object must stay loaded during the call.
    unsafe fn dynamic(&self, tag: usize) -> Option<usize> {
        let section = self.segments(libc::PT_DYNAMIC).next()?;
        // SAFETY: the section is loaded, and is an array of tags and values.
        let entries =
            unsafe { from_raw_parts(section.start as *const [usize; 2], section.len() / 16) };
        entries
            .iter()
            .take_while(|entry| entry[0] != 0)
            .find(|entry| entry[0] == tag)
            .map(|entry| entry[1])
    }

    /// As `dynamic`, for an address, to which the loader may or may not have added the base.
    ///
    /// # Safety
    /// The object must stay loaded during the call.
    unsafe fn table(&self, tag: usize) -> Option<usize> {
        // SAFETY: as for `dynamic`.
        let address = unsafe { self.dynamic(tag) }?;
        [address, address.wrapping_add(self.base)].into_iter().find(|&address| self.holds(address))
    }

    /// # Safety
    /// The object must stay loaded during the call.
    unsafe fn redirect(&self, choose: &impl Fn(&[u8]) -> Option<Redirection>) {
        const STRINGS: usize = 5;
        const SYMBOLS: usize = 6;
        /// The tags of the address and the size of DT_RELA and of DT_JMPREL.
        const RELOCATIONS: [(usize, usize); 2] = [(7, 8), (23, 2)];
        // SAFETY: the object is loaded, so the loader has used these same tables.
        unsafe {
            let (Some(strings), Some(symbols)) = (self.table(STRINGS), self.table(SYMBOLS)) else {
                return;
            };
            let tables = RELOCATIONS.into_iter().filter_map(|(address, size)| {
                let count = self.dynamic(size)? / size_of::<Relocation>();
                Some(from_raw_parts(self.table(address)? as *const Relocation, count))
            });
            for import in tables.flatten().filter(|it| crate::arch::IMPORTS.contains(&it.kind)) {
                let symbol = &*(symbols as *const Elf64_Sym).add(import.symbol as usize);
                let name = CStr::from_ptr((strings + symbol.st_name as usize) as *const c_char);
                let Some(change) = choose(name.to_bytes()) else { continue };
                let entry = AtomicUsize::from_ptr((self.base + import.offset) as *mut usize);
                // An import that has not been called yet points into its own object.
                let is_usual =
                    entry.load(Relaxed) == change.real || self.holds(entry.load(Relaxed));
                if is_usual && !self.holds(change.replacement) {
                    self.store(entry, change.replacement);
                }
            }
        }
    }

    /// # Safety
    /// `entry` must be an import of this object, and `value` a function of the same type.
    unsafe fn store(&self, entry: &AtomicUsize, value: usize) {
        let page = entry.as_ptr() as usize & !(PAGE - 1);
        // The loader rounds both ends of this range down.
        let mut protected = self.segments(libc::PT_GNU_RELRO);
        let is_protected =
            protected.any(|range| page + PAGE > range.start && page + PAGE <= range.end);
        // SAFETY: the page is data, and gets back the protection that it had.
        let protect = |access| unsafe { libc::mprotect(page as *mut c_void, PAGE, access) == 0 };
        if !is_protected {
            entry.store(value, Relaxed);
        } else if protect(libc::PROT_READ | libc::PROT_WRITE) {
            entry.store(value, Relaxed);
            protect(libc::PROT_READ);
        }
    }
}

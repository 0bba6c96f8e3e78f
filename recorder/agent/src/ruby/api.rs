//! The part of Ruby's C API that the agent uses, found at run time.

use core::ffi::{CStr, c_char, c_int, c_uint, c_void};
use core::mem::{MaybeUninit, transmute};
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub type Value = usize;
pub type Job = extern "C" fn(*mut c_void);

macro_rules! api {
    (required { $($name:ident: $type:ty,)* } optional { $($optional:ident: $maybe:ty,)* }) => {
        pub struct Api {
            $(pub $name: $type,)*
            $(pub $optional: Option<$maybe>,)*
        }

        /// # Safety
        /// Whatever has these names in the process is Ruby's.
        unsafe fn look_up() -> Option<Api> {
            // SAFETY: the types are those of Ruby's headers.
            unsafe {
                Some(Api {
                    $($name: transmute::<*mut c_void, Option<$type>>(
                        symbol(concat!(stringify!($name), "\0")),
                    )?,)*
                    $($optional: transmute::<*mut c_void, Option<$maybe>>(
                        symbol(concat!(stringify!($optional), "\0")),
                    ),)*
                })
            }
        }
    };
}

api! {
    required {
        ruby_api_version: &'static [c_int; 3],
        rb_argv0: &'static core::sync::atomic::AtomicUsize,
        ruby_native_thread_p: unsafe extern "C" fn() -> c_int,
        ruby_vm_at_exit: unsafe extern "C" fn(extern "C" fn(*mut c_void)),
        rb_profile_frames: unsafe extern "C" fn(c_int, c_int, *mut Value, *mut c_int) -> c_int,
        rb_profile_frame_full_label: unsafe extern "C" fn(Value) -> Value,
        rb_profile_frame_path: unsafe extern "C" fn(Value) -> Value,
        rb_profile_frame_absolute_path: unsafe extern "C" fn(Value) -> Value,
        rb_profile_frame_first_lineno: unsafe extern "C" fn(Value) -> Value,
        rb_string_value_cstr: unsafe extern "C" fn(*mut Value) -> *const c_char,
        rb_protect: unsafe extern "C" fn(extern "C" fn(Value) -> Value, Value, *mut c_int) -> Value,
        rb_during_gc: unsafe extern "C" fn() -> c_int,
        rb_gc_mark_maybe: unsafe extern "C" fn(Value),
        rb_gc_register_mark_object: unsafe extern "C" fn(Value),
        rb_data_typed_object_wrap: unsafe extern "C" fn(Value, usize, *const DataType) -> Value,
        rb_tracepoint_new:
            unsafe extern "C" fn(Value, u32, extern "C" fn(Value, usize), usize) -> Value,
        rb_tracepoint_enable: unsafe extern "C" fn(Value) -> Value,
        rb_tracepoint_disable: unsafe extern "C" fn(Value) -> Value,
    }
    optional {
        ruby_thread_has_gvl_p: unsafe extern "C" fn() -> c_int,
        rb_postponed_job_preregister: unsafe extern "C" fn(c_uint, Job, usize) -> c_uint,
        rb_postponed_job_trigger: unsafe extern "C" fn(c_uint),
        rb_postponed_job_register_one: unsafe extern "C" fn(c_uint, Job, usize) -> c_int,
    }
}

/// `rb_data_type_t`, of which only the first two fields are used.
#[repr(C)]
pub struct DataType {
    pub name: &'static u8,
    pub mark: extern "C" fn(usize),
    pub rest: [usize; 14],
}

const ABSENT: u8 = 0;
const LOOKING: u8 = 1;
const FOUND: u8 = 2;
const ENDED: u8 = 3;

static STATE: AtomicU8 = AtomicU8::new(ABSENT);
static mut API: MaybeUninit<Api> = MaybeUninit::uninit();

/// Looks for Ruby 3.1 or later in this process. Not for a signal handler.
pub fn find() -> Option<&'static Api> {
    if STATE.compare_exchange(ABSENT, LOOKING, Acquire, Relaxed).is_ok() {
        // SAFETY: the names have Ruby's prefixes.
        let found = unsafe { look_up() }.filter(|api| api.version() >= (3, 1));
        let found = found.filter(|_| super::frames::allocate() && super::stack::allocate());
        // SAFETY: LOOKING keeps others away from API. The program must not see our lookups fail.
        let found = unsafe {
            libc::dlerror();
            found.map(|api| (&raw mut API).write(MaybeUninit::new(api)))
        };
        STATE.store(if found.is_some() { FOUND } else { ABSENT }, Release);
    }
    get()
}

/// Ruby, from when it is found until its VM ends.
#[inline]
pub fn get() -> Option<&'static Api> {
    // SAFETY: API is written once, before the state becomes FOUND.
    (STATE.load(Acquire) == FOUND).then(|| unsafe { &*(&raw const API).cast::<Api>() })
}

pub extern "C" fn on_vm_exit(_: *mut c_void) {
    STATE.store(ENDED, Release);
}

/// `name` ends in NUL.
pub fn symbol(name: &str) -> *mut c_void {
    let name = CStr::from_bytes_until_nul(name.as_bytes()).unwrap_or_default();
    // SAFETY: the name is a C string.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }
}

impl Api {
    pub fn version(&self) -> (c_int, c_int) {
        (self.ruby_api_version[0], self.ruby_api_version[1])
    }

    /// Whether the VM is built, and this thread is one of its own. Async-signal-safe.
    #[inline]
    pub fn runs_here(&self) -> bool {
        // SAFETY: it only reads a thread-local. `rb_argv0` is set once `ruby_init` has returned.
        self.rb_argv0.load(Relaxed) != 0 && unsafe { (self.ruby_native_thread_p)() } != 0
    }

    /// Has Ruby call `job` soon, with the GVL. Async-signal-safe.
    ///
    /// # Safety
    /// This thread has just shown a Ruby stack.
    pub unsafe fn postpone(&self, job: Job) {
        // SAFETY: each may be called from a signal handler. Registering again finds the same entry.
        unsafe {
            if let Some(register) = self.rb_postponed_job_preregister
                && let Some(trigger) = self.rb_postponed_job_trigger
            {
                let handle = register(0, job, 0);
                if handle != c_uint::MAX {
                    trigger(handle);
                }
            } else if let Some(register) = self.rb_postponed_job_register_one {
                register(0, job, 0);
            }
        }
    }

    /// Whether `frame` is a method entry or an instruction sequence. Ruby aborts if it is asked to
    /// name anything else, and a stack that is read in mid-call can hold stale values.
    ///
    /// # Safety
    /// `frame` can be read, or the caller recovers from a fault.
    pub unsafe fn is_frame(&self, frame: Value) -> bool {
        const T_IMEMO: usize = 0x1a;
        if !is_object(frame) {
            return false;
        }
        // SAFETY: the caller's promise. Every object starts with its flags.
        let flags = unsafe { (frame as *const usize).read_volatile() };
        // The kinds' numbers are not public, so they are trusted only where they are known.
        flags & 0x1f == T_IMEMO && (self.version() > (4, 0) || matches!(flags >> 12 & 0xf, 6 | 7))
    }
}

/// False for nil, whose value differs between versions, and for other immediates.
pub fn is_object(value: Value) -> bool {
    value > 8 && value & 7 == 0
}

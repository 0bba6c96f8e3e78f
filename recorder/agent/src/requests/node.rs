//! Reports which request the event loop of Node.js works for. In other programs it does nothing.
//!
//! Only the runtime knows which request a callback or a promise comes from. So on a thread's first
//! connection V8 is given `node.js` to run, which says so by reading [`DESCRIPTOR`].

use core::ffi::{CStr, c_int, c_void};
use core::mem::transmute;
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use stackglass_ring::requests::{MessageId, SWITCH, Switch};

use super::connections::{Side, with_side};
use super::report_value;
use crate::thread::{self, Thread};
use crate::{session, sys};

/// No process can have this descriptor. `node.js` has the same number, and the same questions.
pub(super) const DESCRIPTOR: c_int = 0x7fff_fff0;
/// A question and its argument. The answer, which is the new owner, replaces the question.
pub(super) type Message = [f64; 2];

const BEGIN_CALLBACK: u8 = 0;
const CONTINUE: u8 = 1;
const BEGIN_REQUEST: u8 = 2;
const BEGIN_SOCKET_CALLBACK: u8 = 3;

/// V8's C++ functions, whose names hold their parameters' types. With any missing, none is used.
const NAMES: [&CStr; 9] = [
    c"_ZN2v87Isolate13TryGetCurrentEv",
    c"_ZN2v87Isolate9InContextEv",
    c"_ZN2v811HandleScopeC1EPNS_7IsolateE",
    c"_ZN2v811HandleScopeD1Ev",
    c"_ZN2v87Isolate17GetCurrentContextEv",
    c"_ZN2v86String11NewFromUtf8EPNS_7IsolateEPKcNS_13NewStringTypeEi",
    c"_ZN2v86Script7CompileENS_5LocalINS_7ContextEEENS1_INS_6StringEEEPNS_12ScriptOriginE",
    c"_ZN2v86Script3RunENS_5LocalINS_7ContextEEE",
    c"node_module_register",
];
static FUNCTIONS: [AtomicPtr<c_void>; NAMES.len()] = [const { AtomicPtr::new(null_mut()) }; _];

pub(super) fn find_v8() {
    if NAMES.into_iter().all(sys::is_linked) {
        for (function, name) in FUNCTIONS.iter().zip(NAMES) {
            // SAFETY: the name is a C string.
            function.store(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }, Relaxed);
        }
    }
}

/// Call it where libuv has got a connection, which is between two callbacks of the loop.
pub(super) fn follow_callbacks() {
    /// A `Local` and a `MaybeLocal` are passed as one pointer, which is null for an empty one.
    type Pointer = *mut c_void;
    const SCRIPT: &str = include_str!("node.js");
    let functions = FUNCTIONS.each_ref().map(|function| function.load(Relaxed));
    let is_new = |thread: &Thread| !thread.requests.node.has_script.replace(true);
    if functions.contains(&null_mut()) || !thread::current().is_some_and(is_new) {
        return;
    }
    let [isolate, in_context, open_scope, close_scope, context, string, compile, run, _] =
        functions;
    macro_rules! call {
        ($function:ident($($argument:expr => $type:ty),*) -> $result:ty) => {
            transmute::<Pointer, unsafe extern "C" fn($($type),*) -> $result>($function)($($argument),*)
        };
    }
    // SAFETY: these are the types in V8's headers. The thread is the isolate's, Node.js has entered
    // its context around the loop, and the script throws nothing. A scope takes three words.
    unsafe {
        let isolate = call!(isolate() -> Pointer);
        if isolate.is_null() || !call!(in_context(isolate => Pointer) -> bool) {
            return;
        }
        let mut memory = [0usize; 16];
        let scope = (&raw mut memory).cast::<c_void>();
        call!(open_scope(scope => Pointer, isolate => Pointer) -> ());
        let context = call!(context(isolate => Pointer) -> Pointer);
        let (text, length) = (SCRIPT.as_ptr(), SCRIPT.len() as c_int);
        let source = call!(string(isolate => Pointer, text => *const u8, 0 => c_int, length => c_int) -> Pointer);
        if !source.is_null() {
            let script = call!(compile(context => Pointer, source => Pointer, null_mut() => Pointer) -> Pointer);
            if !script.is_null() {
                call!(run(script => Pointer, context => Pointer) -> Pointer);
            }
        }
        call!(close_scope(scope => Pointer) -> ());
    }
}

/// Gives what `read` is to return: nothing is read once the recording is over.
///
/// # Safety
/// `message` is readable and writable.
pub(super) unsafe fn answer(message: *mut Message) -> isize {
    let Some(thread) = thread::current().filter(|_| session::is_connected()) else { return 0 };
    // SAFETY: as the caller promised.
    let [question, argument] = unsafe { message.read_unaligned() };
    let owner = match question as u8 {
        BEGIN_CALLBACK | CONTINUE => Some(argument as MessageId),
        BEGIN_REQUEST => with_side(argument as c_int, |side| match side {
            Side::Accepted(connection) => connection.claim(),
            Side::Opened(_) => None,
        }),
        BEGIN_SOCKET_CALLBACK => with_side(argument as c_int, |side| match side {
            Side::Accepted(connection) => connection.latest_claimed(),
            Side::Opened(connection) => connection.being_read(),
        }),
        _ => None,
    };
    let owner = owner.unwrap_or(0);
    switch(thread, owner, question as u8 == CONTINUE);
    // SAFETY: as the caller promised.
    unsafe { message.cast::<f64>().write_unaligned(owner as f64) };
    size_of::<Message>() as isize
}

/// The loop is about to wait.
pub(super) fn end_turn(thread: &Thread) {
    switch(thread, 0, false);
}

fn switch(thread: &Thread, owner: MessageId, continues: bool) {
    let owner = if session::is_recording() { owner } else { 0 };
    let earlier = thread.requests.node.owner.replace(owner);
    if owner != 0 || earlier != 0 {
        let switch = Switch { owner, cpu: sys::cpu_time(), continues: continues.into() };
        report_value(SWITCH, sys::now(), switch);
    }
}

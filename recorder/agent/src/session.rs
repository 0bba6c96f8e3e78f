//! This process's connection to a recorder.

use core::ffi::{CStr, c_int};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};

use stackglass_ring::image::File;
use stackglass_ring::{
    Header, PAGE, PROTOCOL, RING_BYTES, Ring, Slot, Table, limits, ring_offset, role, settings,
    state, wait_while, wake,
};

use crate::reused_mappings::ReusedMappings;
use crate::sys::{self, Text, syscall};
use crate::timers;

/// It has a page of its own, which reads as zeros in a child: one made by a raw `clone` runs none of
/// our code, and has none of our rings.
pub struct Session {
    is_open: AtomicBool,
    /// Higher than that of any earlier session, also of an ancestor. They share the page.
    pub id: u64,
    /// That of this process's first session.
    first_id: u64,
    pub table: &'static Table,
    pub pid: u32,
    pub ring_path: Text<64>,
    /// The ring of the process, and its slot's number.
    pub ring: Ring<'static>,
    pub slot: u32,
    pub maps: MapProgress,
}

/// How far the process has got with sending its memory map.
pub struct MapProgress {
    /// The last epoch in which anything was sampled.
    pub opened: AtomicU32,
    pub is_sending: AtomicBool,
}

/// A closed session stays mapped, since a handler may still be using it.
static SESSION: AtomicPtr<Session> = AtomicPtr::new(null_mut());
/// What a child needs of its parent's session.
static INHERITED: (AtomicPtr<Table>, AtomicU32) = (AtomicPtr::new(null_mut()), AtomicU32::new(0));
static IS_HANDED_OVER: AtomicBool = AtomicBool::new(false);
static PROGRAM_HAS_NAMED_A_TRACER: AtomicBool = AtomicBool::new(false);
static TABLES: ReusedMappings<{ size_of::<Table>() }> = ReusedMappings::new();
static PROCESS_RINGS: ReusedMappings<RING_BYTES> = ReusedMappings::new();

#[inline]
pub fn current() -> Option<&'static Session> {
    let session = SESSION.load(Acquire);
    // SAFETY: a published session is never unmapped, and is whole if its flag is set.
    unsafe { (!session.is_null() && (*session).is_open.load(Acquire)).then(|| &*session) }
}

#[inline]
pub fn header() -> Option<&'static Header> {
    current().map(|session| &session.table.header).filter(|header| header.ended.load(Relaxed) == 0)
}

#[inline]
pub fn is_connected() -> bool {
    header().is_some()
}

#[inline]
pub fn is_recording() -> bool {
    header().is_some_and(|header| header.paused.load(Relaxed) == 0)
}

/// Whether the rings of the session with this id were mapped by this process. A child has none of
/// its parent's, and may have other things at their addresses.
pub fn has_mapped(id: u64) -> bool {
    let session = SESSION.load(Acquire);
    // SAFETY: a published session is never unmapped. Its page may have become zeros.
    !session.is_null() && (1..=id).contains(&unsafe { (*session).first_id })
}

/// Maps the recorder's table, and makes a session of it. `prepare` runs before that can be seen.
pub fn open(ring_path: &CStr, prepare: impl FnOnce()) -> Option<&'static Session> {
    let table = map_table(ring_path).filter(|_| shares_ids_with_recorder())?;
    prepare();
    let descriptor = ring_path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    let descriptor = sys::number(descriptor)?;
    INHERITED.0.store(core::ptr::from_ref(table).cast_mut(), Relaxed);
    INHERITED.1.store(descriptor as u32, Relaxed);
    publish(table)
}

pub fn close() {
    if let Some(session) = current() {
        session.is_open.store(false, Relaxed);
    }
    disinherit();
}

/// Has this process's children begin without a session.
pub fn disinherit() {
    INHERITED.0.store(null_mut(), Relaxed);
}

/// In a child of `fork`, ends the parent's session. If the child is recorded, `begin` is given its own.
pub fn reopen_in_child(begin: impl FnOnce(&'static Session)) {
    SESSION.store(null_mut(), Release);
    // SAFETY: a table is never unmapped.
    let Some(table) = (unsafe { INHERITED.0.load(Relaxed).as_ref() }) else { return };
    // Without a parent it is in a new namespace, where its ids mean nothing to the recorder.
    if sys::parent_pid() == 0 {
        disinherit();
    } else if table.header.ended.load(Relaxed) == 0
        && let Some(session) = publish(table)
    {
        begin(session);
    }
    table.header.forking.fetch_update(Release, Relaxed, |count| count.checked_sub(1)).ok();
}

/// Gives back the timers and the memory of a session that has been closed.
pub fn release(session: &Session) {
    session.delete_timers();
    // SAFETY: zeros are a table without room, and a ring takes any bytes.
    unsafe {
        TABLES.vacate(core::ptr::from_ref(session.table) as usize);
        PROCESS_RINGS.vacate(session.ring.address());
    }
}

/// Whether the agent has left this process to the tracer. It then must not even call the kernel.
pub fn is_handed_over() -> bool {
    IS_HANDED_OVER.load(Relaxed)
}

pub fn note_handover() {
    IS_HANDED_OVER.store(true, Relaxed);
}

/// A process can name only one tracer, and the program's choice comes before ours.
pub fn note_programs_tracer(has_one: bool) {
    PROGRAM_HAS_NAMED_A_TRACER.store(has_one, Relaxed);
}

/// The ring path leads through the recorder's `/proc`, which names this process as the recorder does.
fn shares_ids_with_recorder() -> bool {
    let mut name = [0; 16];
    let arguments = [c"/proc/self".as_ptr() as usize, name.as_mut_ptr() as usize, name.len()];
    // SAFETY: the path is a C string, and `name` is writable for its length.
    let length = unsafe { syscall(libc::SYS_readlink, arguments) }.max(0) as usize;
    sys::number(&name[..length]) == Some(sys::pid().into())
}

fn map_table(ring_path: &CStr) -> Option<&'static Table> {
    let file = File::open_with(ring_path, libc::O_RDWR | libc::O_NONBLOCK)?;
    let mut protocol = [0; 8];
    file.read_at(0, &mut protocol);
    if u64::from_ne_bytes(protocol) != PROTOCOL {
        return None;
    }
    let address = sys::map(size_of::<Table>(), libc::MAP_SHARED, file.0)?;
    // SAFETY: the mapping is ours for good, and a table is made of atomic integers.
    unsafe {
        sys::advise(address, size_of::<Table>(), libc::MADV_DONTDUMP);
        Some(&*(TABLES.reuse(address) as *const Table))
    }
}

fn publish(table: &'static Table) -> Option<&'static Session> {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    let (recorder, descriptor) =
        (table.header.recorder_pid.load(Relaxed), INHERITED.1.load(Relaxed));
    let ring_path = Text::formatted(format_args!("/proc/{recorder}/fd/{descriptor}"))?;
    let earlier = SESSION.load(Acquire) as usize;
    let (pid, page) = (sys::pid(), if earlier == 0 { sys::allocate(PAGE)? } else { earlier });
    let (slot, ring) = claim_ring(table, role::PROCESS, pid)?;
    // SAFETY: the ring has just been mapped.
    let ring = unsafe { Ring::new(ring.slot, PROCESS_RINGS.reuse(ring.address()) as *mut u8) };
    ring.slot.born.store(sys::clock(libc::CLOCK_MONOTONIC), Relaxed);
    ring.slot.state.store(state::LIVE, Release);
    let (is_open, maps) = (
        AtomicBool::new(false),
        MapProgress { opened: AtomicU32::new(u32::MAX), is_sending: AtomicBool::new(false) },
    );
    let (session, id) = (page as *mut Session, NEXT_ID.fetch_add(1, Relaxed));
    // SAFETY: the page is ours, and large enough. It holds zeros or a closed session.
    unsafe {
        let first_id = if has_mapped(id) { (*session).first_id } else { id };
        sys::advise(page, PAGE, libc::MADV_WIPEONFORK);
        session.write(Session { is_open, id, first_id, table, pid, ring_path, ring, slot, maps });
        (*session).is_open.store(true, Release);
    }
    SESSION.store(session, Release);
    if table.header.settings.load(Relaxed) & (settings::BEAT | settings::WALL) != 0 {
        allow_tracing(&table.header);
    }
    current()
}

/// Yama lets only ancestors trace a process or read its stacks, and the descendants of a process
/// that it names.
fn allow_tracing(header: &Header) {
    if !PROGRAM_HAS_NAMED_A_TRACER.load(Relaxed) {
        let recorder = header.recorder_pid.load(Relaxed);
        // SAFETY: the call takes no pointer.
        unsafe { syscall(libc::SYS_prctl, [libc::PR_SET_PTRACER as _, recorder as _]) };
    }
}

/// The session, unless this is a child of `vfork`, which only borrows its parent's memory.
pub fn own() -> Option<&'static Session> {
    current().filter(|session| session.pid == sys::pid())
}

/// The session, unless this is a child of `vfork` in a new pid namespace, whose ids mean other
/// processes to the recorder.
pub fn own_or_borrowed() -> Option<&'static Session> {
    current().filter(|session| session.pid == sys::pid() || session.pid == sys::parent_pid())
}

/// Takes the first free slot. It stays invisible to the recorder until it is made live.
fn claim(table: &Table, role: u32, pid: u32) -> Option<(u32, &Slot)> {
    let header = &table.header;
    let mut slots = (0..header.capacity.load(Relaxed)).zip(&table.slots);
    let Some((number, slot)) = slots.find(|(_, slot)| {
        slot.state.load(Relaxed) == state::FREE
            && slot.state.compare_exchange(state::FREE, state::CLAIMED, Acquire, Relaxed).is_ok()
    }) else {
        header.unplaced.fetch_add(1, Relaxed);
        return None;
    };
    slot.role.store(role, Relaxed);
    slot.pid.store(pid, Relaxed);
    header.used.fetch_max(number + 1, Release);
    Some((number, slot))
}

/// Claims a slot and maps its ring. That takes no descriptor, which the program may have closed or
/// lost the right to open: remapping no bytes of a shared mapping gives a second, longer view.
pub fn claim_ring(table: &'static Table, role: u32, pid: u32) -> Option<(u32, Ring<'static>)> {
    let (number, slot) = claim(table, role, pid)?;
    let (base, offset) = (core::ptr::from_ref(table) as usize, ring_offset(number as usize));
    // SAFETY: the new view is ours, and the table's own mapping stays as it is.
    unsafe {
        // After `mlockall`, the view would be filled and locked.
        syscall(libc::SYS_munlock, [base, size_of::<Table>()]);
        let arguments = [base, 0, offset + RING_BYTES, libc::MREMAP_MAYMOVE as usize];
        let Ok(view) = usize::try_from(syscall(libc::SYS_mremap, arguments)) else {
            table.header.unplaced.fetch_add(1, Relaxed);
            slot.state.store(state::FREE, Release);
            return None;
        };
        sys::release(view, offset);
        sys::advise(view + offset, RING_BYTES, libc::MADV_DONTFORK);
        Some((number, Ring::new(slot, (view + offset) as *mut u8)))
    }
}

impl Session {
    /// Deletes the CPU timers of all of this process's threads.
    pub fn delete_timers(&self) {
        let slots = self.table.slots.iter().take(self.table.header.used.load(Relaxed) as usize);
        for slot in slots.filter(|slot| {
            slot.process.load(Relaxed) == self.slot && slot.pid.load(Relaxed) == self.pid
        }) {
            if let Some(id) = slot.timer.swap(0, Relaxed).checked_sub(1) {
                timers::delete(id as c_int);
            }
        }
    }

    /// Asks the recorder to do what `role` says to the calling process or thread.
    pub fn request(&self, role: u32) {
        const PATIENCE: u64 = 1_000_000_000;
        self.check_recorder();
        if self.table.header.ended.load(Relaxed) != 0 {
            return;
        }
        allow_tracing(&self.table.header);
        if let Some((_, slot)) = claim(self.table, role, sys::pid()) {
            slot.tid.store(sys::tid(), Relaxed);
            slot.state.store(state::LIVE, Release);
            self.await_answer(slot, PATIENCE);
            slot.state.store(state::ENDED, Release);
        }
    }

    /// Whether the limits on this process's memory leave room for the agent in one more thread or
    /// image. Mapping a ring briefly takes the address space of all the slots before it.
    pub fn fits_limits(&self) -> bool {
        let header = &self.table.header;
        let fits = limits::have_room_for(header.used.load(Relaxed) + 2);
        header.limited.fetch_add((!fits).into(), Relaxed);
        fits
    }

    /// `patience` counts from the first request that the recorder has not looked at, so one that is
    /// stopped or dead holds the program up only once.
    pub fn await_answer(&self, slot: &Slot, patience: u64) {
        let (header, now) = (&self.table.header, sys::clock(libc::CLOCK_MONOTONIC));
        let since = header.unanswered_since.compare_exchange(0, now, Relaxed, Relaxed);
        header.requests.fetch_add(1, Release);
        wake(&header.requests);
        let waited = now.saturating_sub(since.err().unwrap_or(now));
        wait_while(&slot.answered, 0, patience.saturating_sub(waited));
        if slot.answered.load(Acquire) == 0 {
            self.check_recorder();
        }
    }

    /// Ends the recording for every process if the recorder has died.
    pub fn check_recorder(&self) {
        let header = &self.table.header;
        // SAFETY: signal 0 only asks whether the process exists.
        let result =
            unsafe { syscall(libc::SYS_kill, [header.recorder_pid.load(Relaxed) as _, 0]) };
        if result == -libc::ESRCH as isize {
            header.ended.store(1, Relaxed);
        }
    }
}

//! Finishes a system call that only tracing cut short.
//!
//! A tracee is woken by signals that it ignores, by the sampling signal and by the tracer's
//! interrupts. The kernel restarts most calls unseen, but some waits fail with EINTR and large
//! transfers return early. The thread is sent back to its `syscall` instruction for the rest, and
//! then given the registers and result that it would have had alone.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use super::{now, ptrace};
use crate::arch::tracee::{SYSCALL_INSTRUCTION, TraceeRegisters};
use crate::io::syscalls::Arguments;
use crate::io::{memory, sockets};
use crate::procfs;

const INTERRUPTED: i64 = -(libc::EINTR as i64);
const MILLISECOND: u64 = 1_000_000;
/// The most that one call moves, signals or not.
const MAX_RW_COUNT: u64 = 0x7fff_f000;

pub struct Restart {
    /// As the call first returned, but with the result so far.
    returned: TraceeRegisters,
    number: i64,
    rest: Rest,
}

enum Rest {
    /// The same call again, with a timeout in milliseconds cut down to this deadline.
    Wait { deadline: Option<u64> },
    /// `io_uring_enter` again, with nothing to submit. Its result is what it submitted at first.
    Completions,
    /// Calls that move one buffer each, the last one first.
    Transfer(Vec<Piece>),
}

struct Piece {
    number: i64,
    args: Arguments,
    /// The positions of the arguments that hold the buffer, if there is one, and its length.
    buffer: Option<usize>,
    length: usize,
}

impl Restart {
    /// What is left to do of the call that is returning, which began at `began` if that is known.
    pub fn of(pid: u32, tid: u32, returned: &TraceeRegisters, began: Option<u64>) -> Option<Self> {
        let (number, args) = (returned.call_number()?, returned.arguments());
        let rest = match returned.result() {
            INTERRUPTED if can_call_again(number) => {
                let is_epoll = matches!(number, libc::SYS_epoll_wait | libc::SYS_epoll_pwait);
                let timeout = u64::try_from(args[3] as i32).ok().filter(|_| is_epoll);
                let began = began.unwrap_or_else(now);
                Rest::Wait { deadline: timeout.map(|timeout| began + timeout * MILLISECOND) }
            }
            0.. if number == libc::SYS_io_uring_enter && lacks_completions(tid, &args) => {
                Rest::Completions
            }
            done @ 1.. if (done as u64) < MAX_RW_COUNT => {
                let mut pieces = pieces(tid, number, args, done as u64)?;
                limit(&mut pieces, MAX_RW_COUNT);
                advance(&mut pieces, done as u64);
                if pieces.is_empty() || !moves_everything(pid, tid, number, &args) {
                    return None;
                }
                Rest::Transfer(pieces)
            }
            _ => return None,
        };
        Some(Self { returned: *returned, number, rest })
    }

    pub fn is_transfer(&self) -> bool {
        matches!(self.rest, Rest::Transfer(_))
    }

    /// Sends the thread back to make the next call.
    pub fn rewind(&self, tid: u32) {
        ptrace::set_registers(tid, self.next_call(now()));
    }

    fn next_call(&self, time: u64) -> TraceeRegisters {
        let (mut number, mut args) = (self.number, self.returned.arguments());
        match &self.rest {
            Rest::Wait { deadline: None } => {}
            Rest::Wait { deadline: Some(deadline) } => {
                args[3] = deadline.saturating_sub(time).div_ceil(MILLISECOND);
            }
            Rest::Completions => args[1] = 0,
            Rest::Transfer(pieces) => {
                let next = pieces.last().expect("a finished transfer is not rewound");
                (number, args) = (next.number, next.args);
            }
        }
        self.returned.about_to_call(
            self.returned.ip() - SYSCALL_INSTRUCTION.len() as u64,
            number,
            args,
        )
    }

    /// Takes the outcome of the last call, and says whether that was the end.
    pub fn is_done_by(&mut self, outcome: &TraceeRegisters) -> bool {
        let result = outcome.result();
        match &mut self.rest {
            _ if result == INTERRUPTED || outcome.awaits_restart() => false,
            Rest::Wait { .. } => {
                self.returned = self.returned.with_result(result);
                true
            }
            Rest::Completions => true,
            Rest::Transfer(_) if result <= 0 => true,
            Rest::Transfer(pieces) => {
                self.returned = self.returned.with_result(self.returned.result() + result);
                advance(pieces, result as u64);
                pieces.is_empty()
            }
        }
    }

    /// Lets the call return with what it has so far.
    pub fn end(self, tid: u32) -> TraceeRegisters {
        ptrace::set_registers(tid, self.returned);
        self.returned
    }
}

/// Makes sure that a wait which the tracer has just interrupted starts again, and says whether the
/// thread is in one. The thread was running a moment before, so its timeout has hardly begun.
///
/// The kernel then restarts it unless a handler runs, with no tracer needed.
pub fn restart_if_just_begun(tid: u32, registers: &TraceeRegisters) -> bool {
    const ERESTARTNOHAND: i64 = -514;
    const ERESTART_RESTARTBLOCK: i64 = -516;
    let Some(number) = registers.call_number() else { return false };
    let needs_help = match registers.result() {
        INTERRUPTED => is_wait(number),
        // The kernel would go on by `restart_syscall`, which fails if a sample comes just before it.
        ERESTART_RESTARTBLOCK => number != libc::SYS_restart_syscall,
        _ => false,
    };
    if needs_help {
        ptrace::set_registers(tid, registers.with_result(ERESTARTNOHAND));
    }
    needs_help || registers.awaits_restart()
}

/// A call that fails with EINTR has done nothing. Only `close` has, as close(2) warns.
fn can_call_again(number: i64) -> bool {
    number != libc::SYS_close
}

/// Whether `io_uring_enter` has returned with fewer completions than it was to wait for. With a
/// timeout it may rightly have.
fn lacks_completions(tid: u32, args: &Arguments) -> bool {
    /// `IORING_ENTER_GETEVENTS`, and the flags that wake and wait for the kernel's polling thread.
    const WAITS: u64 = 1;
    const HARMLESS: u64 = 2 | 4;
    let info = procfs::descriptor_info(tid, args[0] as i32);
    let position = |name| info_field(&info, name)?.parse::<u32>().ok();
    let ready =
        position("CqTail:").zip(position("CqHead:")).map(|(tail, head)| tail.wrapping_sub(head));
    // A completion that is there may be that of a timeout request, which also ends the wait.
    args[3] as u32 as u64 & !HARMLESS == WAITS && args[2] as u32 > 0 && ready == Some(0)
}

/// The calls that signal(7) lists as failing with EINTR even where no handler runs.
fn is_wait(number: i64) -> bool {
    use libc::*;
    const IO_PGETEVENTS: i64 = 333;
    [
        SYS_epoll_wait,
        SYS_epoll_pwait,
        SYS_epoll_pwait2,
        SYS_rt_sigtimedwait,
        SYS_semop,
        SYS_semtimedop,
        SYS_io_getevents,
        IO_PGETEVENTS,
        SYS_io_uring_enter,
        // On a socket with a timeout.
        SYS_accept,
        SYS_accept4,
        SYS_connect,
        SYS_read,
        SYS_readv,
        SYS_recvfrom,
        SYS_recvmsg,
        SYS_recvmmsg,
        SYS_write,
        SYS_writev,
        SYS_sendto,
        SYS_sendmsg,
        SYS_sendmmsg,
    ]
    .contains(&number)
}

/// The whole of a transfer that a signal may have stopped after `done` bytes, last piece first.
fn pieces(tid: u32, number: i64, args: Arguments, done: u64) -> Option<Vec<Piece>> {
    let one = |buffer, length| Some(vec![Piece { number, args, buffer, length }]);
    let each = |number: i64, flags: u64, vectors: u64, count: u64| {
        let mut table = vec![0; count.min(libc::UIO_MAXIOV as u64) as usize * 16];
        let is_whole = memory::read(tid, vectors, &mut table) == table.len();
        let piece = |&vector| {
            let vector = u128::from_le_bytes(vector);
            let args = [args[0], vector as u64, (vector >> 64) as u64, flags, 0, 0];
            Piece { number, args, buffer: Some(1), length: 2 }
        };
        is_whole.then(|| table.as_chunks().0.iter().rev().map(piece).collect())
    };
    let of_message = |number| {
        let (vectors, count) = (memory::word(tid, args[1] + 16)?, memory::word(tid, args[1] + 24)?);
        each(number, args[2], vectors, count)
    };
    let has = |flags: u64, flag: i32| flags & flag as u64 != 0;
    let waits = |flags| !has(flags, libc::MSG_DONTWAIT | libc::MSG_PEEK | libc::MSG_OOB);
    match number {
        libc::SYS_write => one(Some(1), 2),
        // Devices look for signals between pages.
        libc::SYS_read | libc::SYS_pread64 if done.is_multiple_of(4096) => one(Some(1), 2),
        libc::SYS_readv => each(libc::SYS_read, 0, args[1], args[2]),
        libc::SYS_getrandom => one(Some(0), 1),
        libc::SYS_sendfile => one(None, 3),
        libc::SYS_copy_file_range => one(None, 4),
        libc::SYS_sendto if waits(args[3]) => one(Some(1), 2),
        libc::SYS_recvfrom if waits(args[3]) && has(args[3], libc::MSG_WAITALL) => one(Some(1), 2),
        libc::SYS_writev => each(libc::SYS_write, 0, args[1], args[2]),
        libc::SYS_sendmsg if waits(args[2]) => of_message(libc::SYS_sendto),
        libc::SYS_recvmsg if waits(args[2]) && has(args[2], libc::MSG_WAITALL) => {
            of_message(libc::SYS_recvfrom)
        }
        _ => None,
    }
}

/// Shortens the transfer to `most` bytes in all.
fn limit(pieces: &mut [Piece], mut most: u64) {
    for piece in pieces.iter_mut().rev() {
        piece.args[piece.length] = piece.args[piece.length].min(most);
        most -= piece.args[piece.length];
    }
}

fn advance(pieces: &mut Vec<Piece>, mut done: u64) {
    while let Some(piece) = pieces.last_mut() {
        let step = done.min(piece.args[piece.length]);
        done -= step;
        piece.args[piece.length] -= step;
        if let Some(buffer) = piece.buffer {
            piece.args[buffer] += step;
        }
        if piece.args[piece.length] > 0 {
            return;
        }
        pieces.pop();
    }
}

/// Whether the call, left alone, would have moved all that it was asked to.
fn moves_everything(pid: u32, tid: u32, number: i64, args: &Arguments) -> bool {
    const MEMORY_DEVICES: u32 = 1;
    let descriptor = args[0] as i32;
    if matches!(number, libc::SYS_getrandom | libc::SYS_copy_file_range) {
        return true;
    }
    let Ok(file) = fs::metadata(procfs::descriptor(tid, descriptor)) else { return false };
    let kind = file.file_type();
    match number {
        libc::SYS_read | libc::SYS_pread64 | libc::SYS_readv => {
            kind.is_char_device() && libc::major(file.rdev()) == MEMORY_DEVICES
        }
        libc::SYS_recvfrom | libc::SYS_recvmsg => {
            blocks(tid, descriptor) && sockets::is_stream_of(pid, descriptor)
        }
        // Into a pipe it moves only what fits. Into a file, it looks for signals between pages.
        libc::SYS_sendfile => !kind.is_fifo() && (kind.is_file() || blocks(tid, descriptor)),
        _ => !kind.is_file() && !kind.is_block_device() && blocks(tid, descriptor),
    }
}

fn blocks(tid: u32, descriptor: i32) -> bool {
    info_field(&procfs::descriptor_info(tid, descriptor), "flags:")
        .and_then(|flags| i32::from_str_radix(flags, 8).ok())
        .is_some_and(|flags| flags & libc::O_NONBLOCK == 0)
}

fn info_field<'a>(info: &'a str, name: &str) -> Option<&'a str> {
    info.lines().find_map(|line| Some(line.strip_prefix(name)?.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const AFTER_CALL: u64 = 0x1002;

    fn returning(number: i64, arguments: Arguments, result: i64) -> TraceeRegisters {
        TraceeRegisters::returning(AFTER_CALL, number, arguments, result)
    }

    #[test]
    fn an_interrupted_wait_goes_on_for_what_is_left_of_its_timeout() {
        let epoll = |result| returning(libc::SYS_epoll_wait, [3, 0x5000, 8, 100, 0, 0], result);
        let mut restart = Restart::of(0, 0, &epoll(INTERRUPTED), Some(0)).unwrap();
        let next = restart.next_call(30 * MILLISECOND + 1);
        assert_eq!((next.next_call_number(), next.call_number()), (libc::SYS_epoll_wait, None));
        assert_eq!(next.ip() + SYSCALL_INSTRUCTION.len() as u64, AFTER_CALL);
        assert_eq!(next.arguments(), [3, 0x5000, 8, 70, 0, 0]);
        assert!(!restart.is_done_by(&epoll(INTERRUPTED)));
        assert_eq!(restart.next_call(500 * MILLISECOND).arguments()[3], 0);
        assert!(restart.is_done_by(&epoll(2)));
        assert_eq!((restart.returned.result(), restart.returned.arguments()[3]), (2, 100));
    }

    #[test]
    fn a_transfer_goes_on_where_it_stopped_and_returns_the_sum() {
        let random = |result| returning(libc::SYS_getrandom, [0x5000, 10_000, 0, 0, 0, 0], result);
        let mut restart = Restart::of(0, 0, &random(4096), None).unwrap();
        assert_eq!(restart.next_call(0).arguments()[..2], [0x6000, 5904]);
        assert!(!restart.is_done_by(&random(4096)));
        assert_eq!(restart.next_call(0).arguments()[..2], [0x7000, 1808]);
        assert!(restart.is_done_by(&random(1808)));
        assert_eq!(restart.returned.result(), 10_000);

        let mut failing = Restart::of(0, 0, &random(4096), None).unwrap();
        assert!(failing.is_done_by(&random(-i64::from(libc::EFAULT))));
        assert_eq!(failing.returned.result(), 4096);
    }

    #[test]
    fn a_call_that_is_complete_or_cannot_be_repeated_is_left_alone() {
        let arguments = [0x5000, 4096, 0, 0, 0, 0];
        assert!(
            Restart::of(0, 0, &returning(libc::SYS_getrandom, arguments, 4096), None).is_none()
        );
        assert!(
            Restart::of(0, 0, &returning(libc::SYS_close, arguments, INTERRUPTED), None).is_none()
        );
    }
}

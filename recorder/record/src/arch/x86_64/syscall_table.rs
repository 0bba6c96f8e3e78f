//! The file and network system calls of x86-64.
#![allow(non_upper_case_globals, reason = "they are libc's names")]

use libc::*;

use crate::io::syscalls::{Outcome, Subject};

/// Describes a file or network call, or gives `None` for any other. Calls that map memory are
/// not among them: an allocator makes many, and they move nothing.
pub fn describe(number: i64) -> Option<(Subject, Outcome)> {
    use Subject::*;
    let subject = match number {
        SYS_read | SYS_write | SYS_pread64 | SYS_pwrite64 | SYS_readv | SYS_writev | SYS_preadv
        | SYS_pwritev | SYS_preadv2 | SYS_pwritev2 | SYS_recvfrom | SYS_recvmsg | SYS_sendfile
        | SYS_vmsplice => return Some((Descriptor(0), Outcome::Bytes)),
        // A copy is charged to where it goes.
        SYS_splice | SYS_copy_file_range => return Some((Descriptor(2), Outcome::Bytes)),
        SYS_tee => return Some((Descriptor(1), Outcome::Bytes)),
        SYS_sendto => return Some((Address(4), Outcome::Bytes)),
        SYS_sendmsg => return Some((Message, Outcome::Bytes)),
        SYS_sendmmsg => return Some((Message, Outcome::Messages)),
        SYS_recvmmsg => return Some((Descriptor(0), Outcome::Messages)),
        SYS_open | SYS_creat => return Some((Path(0), Outcome::Descriptor)),
        SYS_openat | SYS_openat2 => return Some((PathAt(0, 1), Outcome::Descriptor)),
        SYS_epoll_create
        | SYS_epoll_create1
        | SYS_eventfd
        | SYS_eventfd2
        | SYS_signalfd
        | SYS_signalfd4
        | SYS_timerfd_create
        | SYS_inotify_init
        | SYS_inotify_init1
        | SYS_memfd_create
        | SYS_open_by_handle_at
        | SYS_io_uring_setup => {
            return Some((Nothing, Outcome::Descriptor));
        }
        SYS_pipe | SYS_pipe2 => return Some((Nothing, Outcome::Pair(0))),
        SYS_socketpair => return Some((Nothing, Outcome::Pair(3))),

        SYS_close | SYS_fstat | SYS_lseek | SYS_ioctl | SYS_dup | SYS_dup2 | SYS_dup3
        | SYS_fcntl | SYS_flock | SYS_fsync | SYS_fdatasync | SYS_syncfs | SYS_sync_file_range
        | SYS_ftruncate | SYS_fallocate | SYS_fadvise64 | SYS_readahead | SYS_getdents
        | SYS_getdents64 | SYS_fchdir | SYS_fchmod | SYS_fchown | SYS_fstatfs | SYS_fsetxattr
        | SYS_fgetxattr | SYS_flistxattr | SYS_fremovexattr | SYS_accept | SYS_accept4
        | SYS_listen | SYS_shutdown | SYS_getsockname | SYS_getpeername | SYS_setsockopt
        | SYS_getsockopt | SYS_timerfd_settime | SYS_timerfd_gettime | SYS_inotify_rm_watch => {
            Descriptor(0)
        }
        SYS_epoll_ctl => Descriptor(2),
        SYS_connect | SYS_bind => Address(1),
        SYS_stat | SYS_lstat | SYS_access | SYS_execve | SYS_truncate | SYS_chdir | SYS_chroot
        | SYS_rename | SYS_mkdir | SYS_rmdir | SYS_unlink | SYS_readlink | SYS_chmod
        | SYS_chown | SYS_lchown | SYS_utime | SYS_utimes | SYS_mknod | SYS_statfs
        | SYS_umount2 | SYS_setxattr | SYS_lsetxattr | SYS_getxattr | SYS_lgetxattr
        | SYS_listxattr | SYS_llistxattr | SYS_removexattr | SYS_lremovexattr => Path(0),
        SYS_link | SYS_symlink | SYS_mount | SYS_inotify_add_watch => Path(1),
        SYS_newfstatat
        | SYS_statx
        | SYS_faccessat
        | SYS_faccessat2
        | SYS_mkdirat
        | SYS_mknodat
        | SYS_fchownat
        | SYS_fchmodat
        | SYS_fchmodat2
        | SYS_futimesat
        | SYS_utimensat
        | SYS_unlinkat
        | SYS_renameat
        | SYS_renameat2
        | SYS_readlinkat
        | SYS_execveat
        | SYS_name_to_handle_at => PathAt(0, 1),
        SYS_symlinkat => PathAt(1, 2),
        SYS_linkat => PathAt(2, 3),
        SYS_poll | SYS_ppoll => PollSet,
        SYS_select | SYS_pselect6 => SelectSets,
        SYS_socket | SYS_getcwd | SYS_sync | SYS_msync | SYS_close_range | SYS_epoll_wait
        | SYS_epoll_pwait | SYS_epoll_pwait2 | SYS_io_submit | SYS_io_getevents
        | SYS_io_uring_enter => Nothing,
        _ => return None,
    };
    Some((subject, Outcome::Other))
}

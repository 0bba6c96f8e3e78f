//! Tells the first line of strace's log from other text that has calls and results.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

use super::UNFINISHED;
use super::line::{Body, Line, Outcome};
use crate::import::text;

pub(in crate::import) fn recognises(head: &[u8]) -> bool {
    let lines = || text::lines(&head[..head.len().min(1 << 17)]).filter(|line| !line.is_empty());
    let is_call = |text: &[u8]| match Line::parse(text) {
        Some(Line { body: Body::Call(name, rest) | Body::Resumed(name, rest), .. }) => {
            is_system_call(name) && (rest.ends_with(UNFINISHED) || Outcome::parse(rest).is_some())
        }
        _ => false,
    };
    let Some(first) = lines().next().and_then(Line::parse) else { return false };
    match first.body {
        // A program may print `fib(30) = 832040`. Its output may also have broken the first line.
        Body::Call(name, _) => {
            (is_system_call(name) || first.pid.is_some() || first.stamp.is_some())
                && lines().take(20).any(is_call)
        }
        // The file of a thread that made none of the traced calls.
        Body::Exit => {
            let is_exit = |line: &[u8]| {
                line.ends_with(b" +++")
                    && [&b"+++ exited with "[..], b"+++ killed by SIG"]
                        .iter()
                        .any(|start| memchr::memmem::find(line, start).is_some())
            };
            lines().nth(1).is_none() && lines().all(is_exit)
        }
        _ => false,
    }
}

/// Whether `text` reads as a line of the log, with its id and time if it has them.
pub(in crate::import) fn is_line(text: &[u8]) -> bool {
    Line::parse(text).is_some_and(|line| match line.body {
        Body::Call(name, _) => is_system_call(name),
        _ => true,
    })
}

fn is_system_call(name: &[u8]) -> bool {
    static NAMES: LazyLock<FxHashSet<&[u8]>> =
        LazyLock::new(|| SYSTEM_CALLS.split(' ').map(str::as_bytes).collect());
    // strace numbers the calls that are newer than itself.
    NAMES.contains(name) || name.starts_with(b"syscall_0x")
}

/// Linux's system calls, in 64 and 32 bits.
const SYSTEM_CALLS: &str = "\
    _llseek _newselect _sysctl accept accept4 access acct add_key adjtimex alarm arch_prctl \
    bdflush bind bpf brk cachestat capget capset chdir chmod chown chown32 chroot clock_adjtime \
    clock_adjtime64 clock_getres clock_getres_time64 clock_gettime clock_gettime64 \
    clock_nanosleep clock_nanosleep_time64 clock_settime clock_settime64 clone clone3 close \
    close_range connect copy_file_range creat create_module delete_module dup dup2 dup3 \
    epoll_create epoll_create1 epoll_ctl epoll_ctl_old epoll_pwait epoll_pwait2 epoll_wait \
    epoll_wait_old eventfd eventfd2 execve execveat exit exit_group faccessat faccessat2 \
    fadvise64 fadvise64_64 fallocate fanotify_init fanotify_mark fchdir fchmod fchmodat \
    fchmodat2 fchown fchown32 fchownat fcntl fcntl64 fdatasync fgetxattr finit_module flistxattr \
    flock fork fremovexattr fsconfig fsetxattr fsmount fsopen fspick fstat fstat64 fstatat64 \
    fstatfs fstatfs64 fsync ftruncate ftruncate64 futex futex_requeue futex_time64 futex_wait \
    futex_waitv futex_wake futimesat get_kernel_syms get_mempolicy get_robust_list \
    get_thread_area getcpu getcwd getdents getdents64 getegid getegid32 geteuid geteuid32 getgid \
    getgid32 getgroups getgroups32 getitimer getpeername getpgid getpgrp getpid getppid \
    getpriority getrandom getresgid getresgid32 getresuid getresuid32 getrlimit getrusage getsid \
    getsockname getsockopt gettid gettimeofday getuid getuid32 getxattr getxattrat init_module \
    inotify_add_watch inotify_init inotify_init1 inotify_rm_watch io_cancel io_destroy \
    io_getevents io_pgetevents io_pgetevents_time64 io_setup io_submit io_uring_enter \
    io_uring_register io_uring_setup ioctl ioperm iopl ioprio_get ioprio_set ipc kcmp \
    kexec_file_load kexec_load keyctl kill landlock_add_rule landlock_create_ruleset \
    landlock_restrict_self lchown lchown32 lgetxattr link linkat listen listmount listxattr \
    listxattrat llistxattr lookup_dcookie lremovexattr lseek lsetxattr lsm_get_self_attr \
    lsm_list_modules lsm_set_self_attr lstat lstat64 madvise map_shadow_stack mbind membarrier \
    memfd_create memfd_secret migrate_pages mincore mkdir mkdirat mknod mknodat mlock mlock2 \
    mlockall mmap mmap2 modify_ldt mount mount_setattr move_mount move_pages mprotect \
    mq_getsetattr mq_notify mq_open mq_timedreceive mq_timedreceive_time64 mq_timedsend \
    mq_timedsend_time64 mq_unlink mremap mseal msgctl msgget msgrcv msgsnd msync munlock \
    munlockall munmap name_to_handle_at nanosleep newfstatat nfsservctl nice oldfstat oldlstat \
    oldolduname oldstat olduname open open_by_handle_at open_tree openat openat2 pause \
    perf_event_open personality pidfd_getfd pidfd_open pidfd_send_signal pipe pipe2 pivot_root \
    pkey_alloc pkey_free pkey_mprotect poll ppoll ppoll_time64 prctl pread64 preadv preadv2 \
    prlimit64 process_madvise process_mrelease process_vm_readv process_vm_writev pselect6 \
    pselect6_time64 ptrace pwrite64 pwritev pwritev2 query_module quotactl quotactl_fd read \
    readahead readdir readlink readlinkat readv reboot recv recvfrom recvmmsg recvmmsg_time64 \
    recvmsg remap_file_pages removexattr removexattrat rename renameat renameat2 request_key \
    restart_syscall riscv_hwprobe rmdir rseq rt_sigaction rt_sigpending rt_sigprocmask \
    rt_sigqueueinfo rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_sigtimedwait_time64 \
    rt_tgsigqueueinfo sched_get_priority_max sched_get_priority_min sched_getaffinity \
    sched_getattr sched_getparam sched_getscheduler sched_rr_get_interval \
    sched_rr_get_interval_time64 sched_setaffinity sched_setattr sched_setparam \
    sched_setscheduler sched_yield seccomp select semctl semget semop semtimedop \
    semtimedop_time64 send sendfile sendfile64 sendmmsg sendmsg sendto set_mempolicy \
    set_mempolicy_home_node set_robust_list set_thread_area set_tid_address set_tls \
    setdomainname setfsgid setfsgid32 setfsuid setfsuid32 setgid setgid32 setgroups setgroups32 \
    sethostname setitimer setns setpgid setpriority setregid setregid32 setresgid setresgid32 \
    setresuid setresuid32 setreuid setreuid32 setrlimit setsid setsockopt settimeofday setuid \
    setuid32 setxattr setxattrat sgetmask shmat shmctl shmdt shmget shutdown sigaction \
    sigaltstack signalfd signalfd4 sigpending sigprocmask sigreturn sigsuspend socket socketcall \
    socketpair splice ssetmask stat stat64 statfs statfs64 statmount statx stime swapoff swapon \
    symlink symlinkat sync sync_file_range syncfs sysfs sysinfo syslog tee tgkill time \
    timer_create timer_delete timer_getoverrun timer_gettime timer_gettime64 timer_settime \
    timer_settime64 timerfd_create timerfd_gettime timerfd_gettime64 timerfd_settime \
    timerfd_settime64 times tkill truncate truncate64 ugetrlimit umask umount umount2 uname \
    unlink unlinkat unshare uselib userfaultfd ustat utime utimensat utimensat_time64 utimes \
    vfork vhangup vm86 vm86old vmsplice wait4 waitid waitpid write writev";

/* Runs the steps that its arguments name, and prints all that it observes. Nothing that it prints
 * depends on timing or on ids, so two runs of one scenario print the same. */
#include "truth.h"
#include <dirent.h>
#include <elf.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

enum { ROUNDS = 40, LARGE = 8 << 20 };
extern char **environ;
static char *program, **first_environment, *large;
static int handled, failed_in_handler;
static const sigset_t none;

static void run(char **steps);

static void show_state(void) {
    sigset_t blocked, pending;
    stack_t stack;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    sigpending(&pending);
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        sigaction(number, NULL, &action);
        int is_handled = action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
        printf("%c%d%d%d ", is_handled ? 'h' : action.sa_handler == SIG_IGN ? 'i' : '-',
               sigismember(&blocked, number), sigismember(&pending, number), sigismember(&action.sa_mask, SIGURG));
    }
    sigaltstack(NULL, &stack);
    printf("\nhandled %d, failed %d, stack flags %d\nopen:", handled, failed_in_handler, stack.ss_flags);
    for (int descriptor = 0; descriptor < 64; descriptor++)
        if (fcntl(descriptor, F_GETFD) >= 0) printf(" %d", descriptor);
    char **variable = first_environment;
    for (; *variable; variable++) printf("\n%s", *variable);
    for (Elf64_auxv_t *entry = (void *)(variable + 1); entry->a_type != AT_NULL; entry++)
        if (entry->a_type == AT_PAGESZ) printf("\npage size %lu", entry->a_un.a_val);
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    printf("\nfiles %lu, children %d\n", files.rlim_cur, waitpid(-1, NULL, WNOHANG | __WALL));
}

static void handle(int number) {
    handled++;
    burn(0.003);
    /* docs/limits.md lists that a sample can end this wait if the program handles SIGURG. */
    struct sigaction urgent;
    sigaction(SIGURG, NULL, &urgent);
    if (urgent.sa_handler != handle) failed_in_handler += ppoll(NULL, 0, &(struct timespec){0, 50000}, &none) < 0;
}

static int wait_in_io_uring(void) {
    static __thread struct io_uring_params layout;
    static __thread char *queues;
    static __thread struct io_uring_sqe *requests;
    static __thread int ring, owner;
    if (owner != getpid()) {
        memset(&layout, 0, sizeof layout);
        if ((ring = syscall(SYS_io_uring_setup, 2, &layout)) < 0) return 1;
        queues = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
        requests = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
        owner = getpid();
    }
    struct __kernel_timespec length = {0, 300000};
    unsigned *head = (void *)(queues + layout.cq_off.head), *tail = (void *)(queues + layout.cq_off.tail);
    requests[0] = (struct io_uring_sqe){.opcode = IORING_OP_TIMEOUT, .addr = (long)&length, .len = 1};
    ++*(unsigned *)(queues + layout.sq_off.tail);
    int is_whole = syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) == 1 && *tail != *head;
    while (*(volatile unsigned *)tail == *head) syscall(SYS_io_uring_enter, ring, 0, 1, IORING_ENTER_GETEVENTS, NULL, 0);
    ++*head;
    return is_whole;
}

/* Whether a short wait of this kind ends by its timeout. */
static int wait_once(int kind) {
    struct timespec length = {0, 300000};
    int ends[2], is_whole = 0;
    char byte;
    switch (kind) {
    case 0: return nanosleep(&length, NULL) == 0;
    case 1: return poll(NULL, 0, 1) == 0;
    case 2: return pselect(0, NULL, NULL, NULL, &length, NULL) == 0;
    case 3: return sigtimedwait(&none, NULL, &length) < 0 && errno == EAGAIN;
    case 4:
        ends[0] = epoll_create1(0);
        is_whole = epoll_wait(ends[0], &(struct epoll_event){0}, 1, 1) == 0;
        close(ends[0]);
        return is_whole;
    case 5:
        ends[0] = semget(IPC_PRIVATE, 1, 0600);
        is_whole = semtimedop(ends[0], &(struct sembuf){0, -1, 0}, 1, &length) < 0 && errno == EAGAIN;
        semctl(ends[0], 0, IPC_RMID);
        return is_whole;
    case 6:
        socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
        setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 1000}, sizeof(struct timeval));
        is_whole = recv(ends[0], &byte, 1, 0) < 0 && errno == EAGAIN;
        close(ends[0]), close(ends[1]);
        return is_whole;
    default: return wait_in_io_uring();
    }
}

static void *drain(void *descriptor) {
    static char buffer[1 << 16];
    while (read((long)descriptor, buffer, sizeof buffer) > 0) {}
    return NULL;
}

static void *fill(void *descriptor) { return (void *)write((long)descriptor, large, LARGE); }

/* How much one large transfer of this kind moves. */
static long transfer(int kind) {
    struct iovec halves[] = {{large, LARGE / 2}, {large + LARGE / 2, LARGE / 2}};
    struct msghdr message = {.msg_iov = halves, .msg_iovlen = 2};
    int ends[2];
    long moved;
    pthread_t other;
    if (kind < 4) {
        ends[0] = open(kind % 2 ? "/dev/urandom" : "/dev/zero", O_RDONLY);
        moved = kind == 0 ? read(ends[0], large, LARGE) : kind == 1 ? pread(ends[0], large, LARGE, 0)
              : kind == 2 ? readv(ends[0], halves, 2) : getrandom(large, LARGE, 0);
    } else if (kind < 6) {
        ends[0] = memfd_create("from", 0), ends[1] = memfd_create("to", 0);
        MUST(pwrite(ends[0], large, LARGE, 0) == LARGE);
        moved = kind == 4 ? sendfile(ends[1], ends[0], NULL, LARGE) : copy_file_range(ends[0], NULL, ends[1], NULL, LARGE, 0);
        close(ends[1]);
    } else {
        MUST((kind == 6 ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) == 0);
        MUST(pthread_create(&other, NULL, kind == 9 ? fill : drain, (void *)(long)ends[0]) == 0);
        moved = kind == 6 ? write(ends[1], large, LARGE) : kind == 7 ? writev(ends[1], halves, 2)
              : kind == 8 ? sendmsg(ends[1], &message, 0) : recvmsg(ends[1], &message, MSG_WAITALL);
        close(ends[1]);
        pthread_join(other, NULL);
    }
    close(ends[0]);
    return moved;
}

static void *run_in_thread(void *steps) {
    run(steps);
    return NULL;
}

static void report_end(pid_t child) {
    int status;
    MUST(waitpid(child, &status, 0) == child);
    printf("child ended with %d\n", status);
}

/* A step that starts something hands it all the steps that are left. */
static void run(char **steps) {
    for (; *steps; steps++) {
        const char *name = strsep(&(char *){strdup(*steps)}, "=");
        int value = strchr(*steps, '=') ? atoi(strchr(*steps, '=') + 1) : 0, whole = 0;
        struct sigaction action = {.sa_handler = handle};
        sigset_t set = none;
        pthread_t thread;
        pid_t child;
        printf("%s\n", *steps);
        fflush(stdout);
#define ON(step) else if (!strcmp(name, step))
        if (!strcmp(name, "state")) show_state();
        ON("work") burn(0.01);
        ON("block") sigaddset(&set, value), sigprocmask(SIG_BLOCK, &set, NULL);
        ON("unblock") sigaddset(&set, value), sigprocmask(SIG_UNBLOCK, &set, NULL);
        ON("ignore") signal(value, SIG_IGN);
        ON("handle") sigfillset(&action.sa_mask), sigaction(value, &action, NULL);
        ON("raise") raise(value);
        ON("close") close(value);
        ON("files") setrlimit(RLIMIT_NOFILE, &(struct rlimit){value, value});
        ON("memory") setrlimit(RLIMIT_AS, &(struct rlimit){(long)value << 20, (long)value << 20});
        ON("wait") {
            for (int round = 0; round < ROUNDS; round++) burn(0.0003), whole += wait_once(value);
            printf("%d whole\n", whole);
        } ON("move") {
            for (int round = 0; round < 3; round++) printf("%ld moved\n", transfer(value));
        } ON("exec") {
            *steps = program;
            execv(program, steps);
        } ON("spawn") {
            *steps = program;
            MUST(posix_spawn(&child, program, NULL, NULL, steps, environ) == 0);
            return report_end(child);
        } ON("fork") {
            if ((child = fork())) return report_end(child);
        } ON("thread") {
            MUST(pthread_create(&thread, NULL, run_in_thread, steps + 1) == 0);
            pthread_join(thread, NULL);
            return;
        } ON("system") {
            printf("status %d\n", system("env; exit 3"));
        } else {
            exit(value);
        }
    }
    show_state();
}

int main(int argc, char **argv, char **envp) {
    program = argv[0], first_environment = envp;
    large = calloc(1, LARGE);
    run(argv + 1);
    fflush(stdout);
}

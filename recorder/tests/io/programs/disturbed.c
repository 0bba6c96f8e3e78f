// Waits and moves large buffers while signals that it ignores pour in. Alone, none of them is felt.
// Then checks that a signal with a handler still interrupts.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(it) ((it) ? 0 : (printf("failed: %s (%m)\n", #it), exit(1), 0))
enum { SIZE = 4 << 20 };
static char sent[SIZE], received[SIZE];

static void on_alarm(int signal) { (void)signal; }

static void echo_slowly(int from, int times) {
    for (long done = 0, length; done < (long)times * SIZE; done += length) {
        CHECK((length = read(from, received, SIZE - done % SIZE)) > 0);
        CHECK(memcmp(received, sent + done % SIZE, length) == 0);
        usleep(100);
    }
}

__attribute__((noipa)) static void send_whole(int pipe, int socket) {
    struct iovec halves[] = {{sent, 1000}, {sent + 1000, SIZE - 1000}};
    CHECK(write(pipe, sent, SIZE) == SIZE);
    CHECK(writev(pipe, halves, 2) == SIZE);
    CHECK(send(socket, sent, SIZE, 0) == SIZE);
    CHECK(sendmsg(socket, &(struct msghdr){.msg_iov = halves, .msg_iovlen = 2}, 0) == SIZE);
    CHECK(recv(socket, received, SIZE, MSG_WAITALL) == SIZE && !memcmp(sent, received, SIZE));
}

int main(void) {
    int ends[2], sockets[2], status, events = epoll_create1(0), zero = open("/dev/zero", O_RDONLY);
    struct epoll_event event;
    signal(SIGUSR1, SIG_IGN);
    pid_t parent = getpid(), pest = fork();
    for (int turn = 0; pest == 0; turn++, usleep(500))
        if (turn == 5000 || getppid() != parent || kill(parent, turn % 2 ? SIGUSR1 : SIGWINCH)) _exit(0);

    CHECK(getrandom(sent, SIZE, 0) == SIZE);
    CHECK(pipe(ends) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    pid_t reader = fork();
    if (reader == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        echo_slowly(ends[0], 2);
        echo_slowly(sockets[1], 2);
        _exit(write(sockets[1], sent, SIZE) != SIZE);
    }
    send_whole(ends[1], sockets[0]);
    CHECK(waitpid(reader, &status, 0) == reader && status == 0);
    for (int turn = 0; turn < 20; turn++) {
        CHECK(epoll_wait(events, &event, 1, 5) == 0);
        CHECK(poll(0, 0, 2) == 0 && usleep(2000) == 0);
        for (int i = 0; i < 10; i++) CHECK(read(zero, received, SIZE) == SIZE);
    }

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, 0);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 20000}, {0, 20000}}, 0);
    CHECK(epoll_wait(events, &event, 1, -1) == -1 && errno == EINTR);
    CHECK(read(ends[0], received, 1) == -1 && errno == EINTR);
    CHECK(write(ends[1], sent, SIZE) == fcntl(ends[1], F_GETPIPE_SZ));
    kill(pest, SIGKILL);
    return 0;
}

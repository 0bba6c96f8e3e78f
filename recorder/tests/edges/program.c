#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, noclone))

static volatile unsigned sink;

KEEP static void spin(int turns) {
    for (int turn = 0; turn < turns; turn++) sink += turn;
}

KEEP static int odd(int n);
KEEP static int even(int n) { spin(10); return n == 0 ? 1 : odd(n - 1) + 1; }
KEEP static int odd(int n) { spin(20); return n == 0 ? 0 : even(n - 1) + 1; }

KEEP static void before_fork(void) { spin(1000); }
KEEP static void in_child(void) { spin(100); }
KEEP static void *in_thread(void *unused) { spin(100); return unused; }

KEEP static void in_waiter(void) { spin(100); }
static pthread_barrier_t turns;
static void *waiter(void *unused) {
    in_waiter();
    for (int turn = 0; turn < 2; turn++) pthread_barrier_wait(&turns);
    return unused;
}

int main(int argc, char **argv) {
    const char *task = argc > 1 ? argv[1] : "";
    even(10);
    if (!strcmp(task, "burn")) {
        while (clock() < CLOCKS_PER_SEC / 2) spin(1000000);
    } else if (!strcmp(task, "family")) {
        pthread_t thread;
        pthread_create(&thread, NULL, in_thread, NULL);
        pthread_join(thread, NULL);
        pthread_barrier_init(&turns, NULL, 2);
        pthread_create(&thread, NULL, waiter, NULL);
        pthread_barrier_wait(&turns);
        before_fork();
        if (fork() == 0) {
            in_child();
            return 0;
        }
        wait(NULL);
        pthread_barrier_wait(&turns);
        pthread_join(thread, NULL);
        if (system("./program") != 0) return 1;
        execl("./program", "./program", NULL);
    } else if (!strcmp(task, "echo")) {
        putchar(getchar());
        fputs("to stderr\n", stderr);
        return 7;
    } else if (!strcmp(task, "wait")) {
        puts("ready");
        fflush(stdout);
        pause();
    }
    return 0;
}

/* Has a child and a grandchild before it greets. Once the file "go" exists, it starts another child,
   and each of the four works in a function of its own. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void await_go(void) {
    while (access("go", F_OK)) usleep(5000);
}

static int work(void) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;)
        for (volatile int i = 0; i < 100000; i++) {}
    while (wait(NULL) > 0) {}
    return 0;
}

void supervise(void) { exit(work() + 0); }
void present_child(void) { exit(work() + 1); }
void present_grandchild(void) { exit(work() + 2); }
void future_child(void) { exit(work() + 3); }

int main(void) {
    if (!fork()) {
        if (!fork()) {
            dprintf(1, "ready\n");
            await_go();
            present_grandchild();
        }
        await_go();
        present_child();
    }
    await_go();
    if (!fork()) future_child();
    supervise();
}

/* Switches between small stacks, each with a guard page on both sides. */
#include "truth.h"
#include <sys/mman.h>
#include <ucontext.h>

enum { PAGE = 4096, SIZE = 4 * PAGE, ROUNDS = 10 };
static ucontext_t home, contexts[2];

BURNER(red_work)
BURNER(blue_work)
BURNER(home_work)

FRAME void coroutine(int which) {
    for (;;) {
        truth(which ? "blue" : "red", which ? blue_work(0.02) : red_work(0.04));
        MUST(!swapcontext(&contexts[which], &home));
    }
}

static void prepare(int which) {
    char *area = mmap(NULL, SIZE + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(area != MAP_FAILED && !mprotect(area + PAGE, SIZE, PROT_READ | PROT_WRITE));
    MUST(!getcontext(&contexts[which]));
    contexts[which].uc_stack = (stack_t){.ss_sp = area + PAGE, .ss_size = SIZE};
    makecontext(&contexts[which], (void (*)(void))coroutine, 1, which);
}

int main(void) {
    prepare(0);
    prepare(1);
    for (volatile int round = 0; round < ROUNDS; round++) {
        MUST(!swapcontext(&home, &contexts[0]) && !swapcontext(&home, &contexts[1]));
        truth("home", home_work(0.02));
    }
    return 0;
}

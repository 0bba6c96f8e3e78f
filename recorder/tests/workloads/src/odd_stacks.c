/* A signal stack too small for a frame, a realigned frame, a handler on the thread's own stack, and
 * 32 MB of locals. */
#include "truth.h"
#include <pthread.h>
#include <signal.h>

BURNER(work)

FRAME void with_tiny_signal_stack(void) {
    static char tiny[2048];
    stack_t now;
    if (sigaltstack(&(stack_t){.ss_sp = tiny, .ss_size = sizeof tiny}, &now) == 0) {
        MUST(now.ss_flags == SS_DISABLE);
        MUST(!sigaltstack(NULL, &now) && now.ss_sp == tiny);
    }
    truth("tiny", work(0.25));
    NO_TAIL_CALL();
}

FRAME void realigned(size_t size, int b, int c, int d, int e, int f, int on_stack) {
    _Alignas(64) char fixed[64];
    char variable[size];
    truth("realigned", work(0.25));
    __asm__ volatile("" : : "r"(fixed), "r"(variable), "r"(b + c + d + e + f), "m"(on_stack) : "memory");
}

FRAME void on_signal(int signal) {
    truth("handler", work(signal ? 0.25 : 0));
    NO_TAIL_CALL();
}

FRAME void *huge(void *unused) {
    char locals[32 << 20];
    __asm__ volatile("" : : "r"(locals) : "memory");
    truth("huge", work(0.5));
    return unused;
}

int main(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    with_tiny_signal_stack();
    realigned(100, 0, 0, 0, 0, 0, 0);
    MUST(signal(SIGUSR1, on_signal) != SIG_ERR && !raise(SIGUSR1));
    MUST(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, 40 << 20));
    MUST(!pthread_create(&thread, &attributes, huge, NULL) && !pthread_join(thread, NULL));
    return 0;
}

/* Threads from C11, and threads that end by pthread_exit, by cancellation and after main. */
#include "truth.h"
#include <pthread.h>
#include <threads.h>

FRAME int standard(void *unused) {
    truth("standard", burn(0.2));
    return unused ? 0 : -7;
}

FRAME void *exiting(void *result) {
    truth("exiting", burn(0.2));
    pthread_exit(result);
}

FRAME void *cancelled(void *unused) {
    truth("cancelled", burn(0.2));
    pthread_cancel(pthread_self());
    MUST(system("sleep 5") < 0);
    return unused;
}

FRAME void *last(void *unused) {
    truth("last", burn(0.2));
    return unused;
}

int main(void) {
    pthread_t thread;
    thrd_t other;
    void *result;
    int code;
    MUST(thrd_create(&other, standard, NULL) == thrd_success && thrd_join(other, &code) == thrd_success);
    MUST(code == -7 && !pthread_create(&thread, NULL, exiting, &code));
    MUST(!pthread_join(thread, &result) && result == &code);
    MUST(!pthread_create(&thread, NULL, cancelled, NULL));
    MUST(!pthread_join(thread, &result) && result == PTHREAD_CANCELED);
    MUST(!pthread_create(&thread, NULL, last, NULL));
    pthread_exit(NULL);
}

/* Spans through the header, in C or C++. Prints how long the outer one took, from outside and in. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <time.h>

#include "stackglass.h"

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(void) {
    struct timespec pause = {0, 5000000};
    stackglass_end();
    long long before = now();
    stackglass_begin("outer");
    long long start = now();
    for (int i = 0; i < 3; i++) {
#ifdef __cplusplus
        stackglass::Span span("inner");
        nanosleep(&pause, NULL);
#else
        stackglass_begin("inner");
        nanosleep(&pause, NULL);
        stackglass_end();
#endif
    }
    long long inside = now() - start;
    stackglass_end();
    printf("[%lld, %lld]\n", inside, now() - before);

    stackglass_pause();
    stackglass_begin("while paused");
    stackglass_resume();
    stackglass_end();
    stackglass_begin("never ended");
    return 0;
}

/* Records itself again and again beside other threads, and prints what it holds after each time. */
#define _GNU_SOURCE
#include <dirent.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "stackglass.h"

static pthread_barrier_t step;

static void work(void) {
    stackglass_begin("work");
    for (volatile int i = 0; i < 1000000; i++) {}
    stackglass_end();
}

/* The main thread closes the recorder between the last two steps. */
static void *take_part(void *unused) {
    pthread_barrier_wait(&step);
    work();
    pthread_barrier_wait(&step);
    pthread_barrier_wait(&step);
    return unused;
}

static void *take_part_each_time(void *unused) {
    for (;;) take_part(unused);
    return unused;
}

static int entries(const char *path) {
    int count = 0;
    DIR *folder = opendir(path);
    while (readdir(folder)) count++;
    closedir(folder);
    return count - 2;
}

static long pages(void) {
    long count = -1;
    FILE *file = fopen("/proc/self/statm", "r");
    if (fscanf(file, "%ld", &count) < 1) abort();
    fclose(file);
    return count;
}

static int has_timers(void) {
    FILE *file = fopen("/proc/self/timers", "r");
    int has_any = file && fgetc(file) != EOF;
    if (file) fclose(file);
    return has_any;
}

int main(int count, char **words) {
    pthread_t lasting, passing;
    /* The recorder becomes a child of such a process, as it does of a container's first. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    setvbuf(stdout, NULL, _IONBF, 0);
    pthread_barrier_init(&step, NULL, 3);
    pthread_create(&lasting, NULL, take_part_each_time, NULL);
    for (int round = 0; count > 1 && round < atoi(words[1]); round++) {
        if (stackglass_open((const char *[]){round % 2 ? "--mode=wall" : "--mode=cpu", NULL})) return 1;
        stackglass_start();
        pthread_create(&passing, NULL, take_part, NULL);
        pthread_barrier_wait(&step);
        work();
        pthread_barrier_wait(&step);
        if (stackglass_save("last.glass") || stackglass_close()) return 2;
        int timers = has_timers();
        pthread_barrier_wait(&step);
        pthread_join(passing, NULL);
        /* A thread is listed for a moment after its end. */
        for (int tries = 0; tries < 5000 && entries("/proc/self/task") > 2; tries++) usleep(1000);
        printf("threads %d, timers %d, children %d, descriptors %d, pages %ld\n", entries("/proc/self/task"),
               timers, waitpid(-1, NULL, WNOHANG | __WALL) >= 0, entries("/proc/self/fd"), pages());
    }
}

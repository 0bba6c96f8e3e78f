#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

static volatile long sink;

__attribute__((noinline)) static void heavy(void) {
    for (long i = 0; i < ROUNDS * 3; i++) sink += i;
}

__attribute__((noinline)) static void light(void) {
    for (long i = 0; i < ROUNDS; i++) sink += i;
}

static void *work(void *unused) {
    char byte;
    light();
    int file = open("app.c", O_RDONLY);
    while (read(file, &byte, 1) == 1 && byte != '<') {}
    close(file);
    return unused;
}

int main(void) {
    pthread_t worker;
    pthread_create(&worker, 0, work, 0);
    heavy();
    return pthread_join(worker, 0);
}

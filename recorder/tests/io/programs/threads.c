// Eight threads and a child each copy 300 bytes, one at a time.
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((noipa)) static void *copy_bytes(void *unused) {
    int from = open("/dev/zero", O_RDONLY), to = open("/dev/null", O_WRONLY);
    char byte;
    for (int i = 0; i < 300; i++)
        if (read(from, &byte, 1) != 1 || write(to, &byte, 1) != 1) _exit(1);
    close(from);
    close(to);
    return unused;
}

__attribute__((noipa)) static void in_child(void) { _exit(copy_bytes(0) != 0); }

int main(void) {
    pthread_t threads[8];
    int status;
    // Otherwise malloc may look up the number of cores, depending on how the threads overlap.
    mallopt(M_ARENA_MAX, 1);
    if (fork() == 0) in_child();
    for (int i = 0; i < 8; i++) pthread_create(&threads[i], 0, copy_bytes, 0);
    for (int i = 0; i < 8; i++) pthread_join(threads[i], 0);
    wait(&status);
    return status != 0;
}

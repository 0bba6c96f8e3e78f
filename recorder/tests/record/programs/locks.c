/* Usage: locks SCENARIO. Each has threads wait for a lock, or for what only looks like one. */
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FRAME __attribute__((noinline))

pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static struct {
    long entries;
    pthread_rwlock_t lock;
} table = {0, PTHREAD_RWLOCK_INITIALIZER};
static pthread_cond_t filled = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t together;
static sem_t never;
static pthread_mutex_t *on_heap;

#define SPIN(turns) for (volatile int turn = 0; turn < (turns); turn++)

FRAME void inside(void) { SPIN(100000); }
FRAME void outside(void) { SPIN(100000); }

/* It holds the lock for much less than the time between two samples. */
FRAME void *briefly(void *unused) {
    for (int round = 0; round < 1500; round++) {
        pthread_mutex_lock(&first);
        inside();
        pthread_mutex_unlock(&first);
        outside();
    }
    return unused;
}

FRAME void *write_table(void *unused) {
    pthread_rwlock_wrlock(&table.lock);
    pthread_mutex_lock(on_heap);
    pthread_barrier_wait(&together);
    usleep(500000);
    pthread_mutex_unlock(on_heap);
    pthread_rwlock_unlock(&table.lock);
    return unused;
}

FRAME void *read_table(void *unused) {
    pthread_barrier_wait(&together);
    pthread_rwlock_rdlock(&table.lock);
    return unused;
}

FRAME void *lock_heap(void *unused) {
    pthread_barrier_wait(&together);
    pthread_mutex_lock(on_heap);
    return unused;
}

FRAME void *await_job(void *unused) {
    pthread_mutex_lock(&second);
    for (;;) pthread_cond_wait(&filled, &second);
    return unused;
}

FRAME void *await_post(void *unused) {
    sem_wait(&never);
    return unused;
}

FRAME void *nap(void *unused) {
    usleep(300000);
    return unused;
}

FRAME void *forwards(void *unused) {
    pthread_mutex_lock(&first);
    pthread_barrier_wait(&together);
    pthread_mutex_lock(&second);
    return unused;
}

FRAME void *backwards(void *unused) {
    pthread_mutex_lock(&second);
    pthread_barrier_wait(&together);
    pthread_mutex_lock(&first);
    return unused;
}

FRAME void *forget_to_unlock(void *unused) {
    pthread_mutex_lock(&first);
    usleep(50000);
    return unused;
}

static pthread_t start(void *(*routine)(void *)) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, routine, NULL)) abort();
    return thread;
}

int main(int count, char **arguments) {
    if (!strcmp(arguments[1], "brief")) {
        pthread_t threads[] = {start(briefly), start(briefly), start(briefly)};
        for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    } else if (!strcmp(arguments[1], "kinds")) {
        pthread_mutexattr_t inherits;
        pthread_mutexattr_init(&inherits);
        pthread_mutexattr_setprotocol(&inherits, PTHREAD_PRIO_INHERIT);
        pthread_mutex_init(on_heap = malloc(sizeof *on_heap), &inherits);
        pthread_barrier_init(&together, NULL, 3);
        pthread_t threads[] = {start(write_table), start(read_table), start(lock_heap)};
        for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    } else if (!strcmp(arguments[1], "idle")) {
        sem_init(&never, 0, 0);
        start(await_job);
        start(await_post);
        pthread_join(start(nap), NULL);
    } else if (!strcmp(arguments[1], "deadlock")) {
        pthread_barrier_init(&together, NULL, 2);
        start(forwards);
        start(backwards);
        sleep(1);
    } else {
        pthread_join(start(forget_to_unlock), NULL);
        alarm(1);
        pthread_mutex_lock(&first);
    }
}

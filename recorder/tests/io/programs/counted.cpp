// Calls functions a known number of times, leaves some of them abruptly, and ends as told.
#include <csetjmp>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile long sink;
static jmp_buf landing;

extern "C" {
static inline void inlined() { sink = sink + 1; }
void leaf() { inlined(); }
long fibonacci(long n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
void nap(int milliseconds) { usleep(milliseconds * 1000); }
void jumper(int depth) {
    if (depth == 0) longjmp(landing, 1);
    jumper(depth - 1);
    sink = 0;
}
void thrower(int depth) {
    if (depth == 0) throw 1;
    thrower(depth - 1);
    sink = 0;
}
void *worker(void *) {
    for (int i = 0; i < 250000; i++) leaf();
    return nullptr;
}
void jump_often() {
    for (volatile int i = 0; i < 50000; i = i + 1)
        if (!setjmp(landing)) jumper(2);
}
void finish(const char *how) {
    if (!strcmp(how, "kill")) raise(SIGKILL);
    exit(0);
}
}

int main(int, char **arguments) {
    pthread_t threads[3];
    for (auto &thread : threads) pthread_create(&thread, nullptr, worker, nullptr);
    for (auto thread : threads) pthread_join(thread, nullptr);
    if (fork() == 0) _exit(worker(nullptr) != nullptr);
    wait(nullptr);
    sink = fibonacci(20);
    jump_often();
    for (int i = 0; i < 100; i++) try { thrower(3); } catch (int) {}
    nap(10);
    nap(30);
    finish(arguments[1]);
}

/* Does what each argument says, in order, and prints what the calls return. */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "stackglass.h"

#define FOUND(type, name) ((type)dlsym(RTLD_DEFAULT, name))
typedef int (*plain)(void);
typedef int (*with_text)(const void *);

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

#define WORK(name)                                                  \
    __attribute__((noipa)) void name(void) {                        \
        for (double end = cpu_seconds() + 0.2; cpu_seconds() < end;) \
            for (volatile int i = 0; i < 100000; i++) {}            \
    }
WORK(first)
WORK(second)
WORK(third)

static void await_sampling(int wanted) {
    while (FOUND(plain, "ProfilingIsEnabledForAllThreads")() != wanted) usleep(1000);
}

static void on_child(int signal) { _exit(100 + signal); }

int main(int count, char **words) {
    signal(SIGCHLD, on_child);
    setvbuf(stdout, NULL, _IONBF, 0);
    for (char **word = words + 1; word < words + count; word++) {
#define ON(text) else if (!strcmp(*word, text))
        if (!strcmp(*word, "first")) first();
        ON("second") second();
        ON("third") third();
        ON("nap") usleep(300000);
        ON("resume") stackglass_resume();
        ON("pause") stackglass_pause();
        ON("await-on") await_sampling(1);
        ON("await-off") await_sampling(0);
        ON("await-file") for (++word; access(*word, F_OK); second()) {}
        ON("await-gone") for (++word; !access(*word, F_OK); second()) {}
        ON("usr1") kill(getppid(), SIGUSR1);
        ON("usr2") kill(getppid(), SIGUSR2);
        ON("raise") raise(atoi(*++word));
        ON("cd") printf("%d ", chdir(*++word));
        ON("load") printf("%d ", !dlopen(*++word, RTLD_NOW | RTLD_GLOBAL));
        ON("open") printf("%d ", FOUND(with_text, "stackglass_open")((const char *[]){*++word, NULL}));
        ON("start") printf("%d ", FOUND(plain, "stackglass_start")());
        ON("save") printf("%d ", FOUND(with_text, "stackglass_save")(*++word));
        ON("close") printf("%d ", FOUND(plain, "stackglass_close")());
        ON("ProfilerStart") printf("%d ", FOUND(with_text, "ProfilerStart")(*++word));
        ON("ProfilerStop") FOUND(plain, "ProfilerStop")();
        ON("ProfilerFlush") FOUND(plain, "ProfilerFlush")();
        ON("exists") printf("%d ", !access(*++word, F_OK));
        ON("childless") printf("%d ", waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD);
        ON("exec") execv(words[0], word);
        ON("_exit") _exit(atoi(*++word));
        else abort();
    }
}

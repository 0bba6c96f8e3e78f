/* Does what each argument says, in order, and prints what the calls return. */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/inotify.h>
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

/* Works until a file has been deleted, which may have been there too briefly to be seen. */
static void await_deletion(const char *name) {
    char events[4096];
    int watch = inotify_init1(IN_NONBLOCK);
    if (inotify_add_watch(watch, ".", IN_DELETE) < 0) abort();
    for (ssize_t length = 0; length <= 0 || !memmem(events, length, name, strlen(name));) {
        second();
        length = read(watch, events, sizeof events);
    }
}

/* These two are laid out as in gperftools' profiler.h. */
struct options {
    int (*filter)(void *);
    void *argument;
};
struct state {
    int enabled;
    time_t start_time;
    char name[1024];
    int samples;
};

static volatile int is_wanted;
static int read_flag(void *flag) { return *(volatile int *)flag; }

static void start_filtered(const char *path) {
    struct options options = {read_flag, (void *)&is_wanted};
    FOUND(int (*)(const char *, void *), "ProfilerStartWithOptions")(path, &options);
}

static void print_state(void) {
    struct state state;
    memset(&state, 1, sizeof state);
    FOUND(with_text, "ProfilerGetCurrentState")(&state);
    printf("%d,%d,%s,%d ", state.enabled, labs(time(NULL) - state.start_time) < 600, state.name, state.samples > 0);
}

/* Whether a trace that skips this function begins where this function returns to. */
__attribute__((noipa)) static int traces_its_caller(void) {
    void *frames[2] = {0};
    int depth = FOUND(int (*)(void **, int, int, void *), "ProfilerGetStackTrace")(frames, 1, 1, NULL);
    return depth == 1 && frames[0] == __builtin_return_address(0) && !frames[1];
}

/* The child does what the words up to `end` say, and the parent goes on from there. */
static char **run_in_child(char **word) {
    signal(SIGCHLD, SIG_DFL);
    int status;
    if (!fork()) return word;
    if (wait(&status) < 0 || status) abort();
    while (strcmp(*word, "end")) word++;
    return word;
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
        ON("await-deletion") await_deletion(*++word);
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
        ON("ProfilerEnable") FOUND(plain, "ProfilerEnable")();
        ON("ProfilerDisable") FOUND(plain, "ProfilerDisable")();
        ON("start-filtered") start_filtered(*++word);
        ON("want") is_wanted = !is_wanted;
        ON("state") print_state();
        ON("trace") printf("%d ", traces_its_caller());
        ON("fork") word = run_in_child(word);
        ON("end") exit(0);
        ON("set") putenv(*++word);
        ON("exists") printf("%d ", !access(*++word, F_OK));
        ON("childless") printf("%d ", waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD);
        ON("exec") execv(words[0], word);
        ON("_exit") _exit(atoi(*++word));
        else abort();
    }
}

/* Makes a process and replaces an image without libc, so that no wrapper sees it. */
#include "truth.h"
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

BURNER(cloned)
BURNER(replaced)

static long raw(long number, long a, long b, long c) {
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return number;
}

int main(int argc, char **argv) {
    int status;
    if (argc > 1) {
        replaced(0.8);
        emit("{}\n");
        return 0;
    }
    pid_t child = raw(SYS_clone, SIGCHLD, 0, 0);
    if (child == 0) {
        cloned(0.8);
        exit(0);
    }
    MUST(waitpid(child, &status, 0) == child && status == 0);
    raw(SYS_execve, (long)argv[0], (long)(char *[]){argv[0], "again", NULL}, (long)environ);
    return 1;
}

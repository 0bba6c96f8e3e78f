/* Gives up root if it has it, then starts a thread and a program. The loader must not complain. */
#include "truth.h"
#include <pthread.h>
#include <sys/wait.h>

BURNER(new_program)

FRAME void *new_thread(void *unused) {
    truth("thread", burn(0.3));
    return unused;
}

int main(int argc, char **argv) {
    int errors[2], status;
    char text[200] = "";
    pthread_t thread;
    if (argc > 1) {
        truth("program", new_program(0.4));
        return 0;
    }
    if (getuid() == 0) MUST(!setgid(65534) && !setuid(65534));
    MUST(!pthread_create(&thread, NULL, new_thread, NULL) && !pthread_join(thread, NULL) && !pipe(errors));
    if (fork() == 0) {
        dup2(errors[1], STDERR_FILENO);
        execl("/proc/self/exe", argv[0], "again", (char *)NULL);
        _exit(1);
    }
    close(errors[1]);
    if (read(errors[0], text, 60) != 0) complain("the program's errors: %s", text);
    MUST(wait(&status) > 0 && status == 0);
    return 0;
}

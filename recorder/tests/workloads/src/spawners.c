/* Starts itself in every way that libc offers. No child may see a trace of the profiler. */
#include "truth.h"
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

BURNER(by_vfork) BURNER(by_spawn) BURNER(by_system) BURNER(by_popen)
BURNER(by_execle) BURNER(by_execlp) BURNER(by_fexecve)

static const struct {
    const char *name;
    double (*work)(double);
} ways[] = {{"vfork", by_vfork},   {"spawn", by_spawn},   {"system", by_system},
            {"popen", by_popen},   {"execle", by_execle}, {"execlp", by_execlp},
            {"fexecve", by_fexecve}};

static void reap(pid_t child) {
    int status;
    MUST(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

int main(int argc, char **argv) {
    char line[200];
    pid_t child;
    for (char **variable = environ; *variable; variable++)
        if (strstr(*variable, "STACKGLASS_SESSION") || strstr(*variable, "LD_PRELOAD=/proc"))
            complain("the environment holds %.40s", *variable);
    if (argc > 1) {
        if (strcmp(argv[1], "execle") == 0) MUST(argc == 8 && getenv("MARK"));
        if (strcmp(argv[1], "system") == 0) MUST(strcmp(argv[2], "it's $quoted") == 0);
        for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
            if (strcmp(argv[1], ways[i].name) == 0) truth(argv[1], ways[i].work(0.12));
        return 0;
    }
    if ((child = vfork()) == 0) {
        execv(argv[0], (char *[]){argv[0], "vfork", NULL});
        _exit(1);
    }
    reap(child);
    MUST(!posix_spawnp(&child, argv[0], NULL, NULL, (char *[]){argv[0], "spawn", NULL}, environ));
    reap(child);
    MUST(system("./spawners system \"it's \\$quoted\"; exit 5") == 5 << 8);
    FILE *pipe = popen("./spawners popen", "r");
    while (fgets(line, sizeof line, pipe)) emit(line);
    MUST(pclose(pipe) == 0);
    MUST(execl("/no/such/file", "x", (char *)NULL) == -1 && errno == ENOENT);
    if ((child = fork()) == 0)
        execle(argv[0], argv[0], "execle", "2", "3", "4", "5", "6", "7", (char *)NULL,
               (char *[]){"MARK=1", NULL});
    reap(child);
    if ((child = fork()) == 0) {
        setenv("PATH", "/no/such/folder:.", 1);
        execlp("spawners", "spawners", "execlp", (char *)NULL);
    }
    reap(child);
    if ((child = fork()) == 0)
        fexecve(open(argv[0], O_RDONLY), (char *[]){argv[0], "fexecve", NULL}, environ);
    reap(child);
    return 0;
}

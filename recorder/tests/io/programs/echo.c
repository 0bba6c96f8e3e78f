// For each byte of input, computes a little, opens a file and answers with its process id.
// With an argument it does so as a daemon.
#include <fcntl.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

__attribute__((noipa)) static int answer(void) {
    for (volatile int i = 0; i < 20000000; i++) continue;
    int file = open("/dev/null", O_RDONLY);
    return file >= 0 && close(file) == 0 && dprintf(1, "%d\n", getpid()) > 0;
}

int main(int count, char **arguments) {
    char byte;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (count > 1 && arguments[1] && daemon(1, 1) != 0) return 1;
    while (read(0, &byte, 1) == 1)
        if (!answer()) return 1;
    return 0;
}

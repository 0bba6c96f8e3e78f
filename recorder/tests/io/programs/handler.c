// Makes one call from a signal handler on an alternate stack.
#include <signal.h>
#include <unistd.h>

static char stack[1 << 17];
static volatile int failed = 1;

static void on_signal(int signal) { failed = access("/", F_OK) != 0 || signal != SIGUSR1; }

int main(void) {
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, 0);
    raise(SIGUSR1);
    return failed;
}

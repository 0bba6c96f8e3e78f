/* Takes SIGURG from a descriptor while it works, as PostgreSQL does. */
#include "truth.h"
#include <signal.h>
#include <sys/signalfd.h>

BURNER(before)
BURNER(after)

int main(void) {
    sigset_t set;
    struct signalfd_siginfo info;
    sigemptyset(&set);
    sigaddset(&set, SIGURG);
    MUST(!sigprocmask(SIG_BLOCK, &set, NULL));
    truth("before", before(0.3));
    int signals = signalfd(-1, &set, SFD_NONBLOCK);
    MUST(!kill(getpid(), SIGURG));
    if (read(signals, &info, sizeof info) < 0) complain("its own SIGURG was lost");
    truth("after", after(0.5));
    if (read(signals, &info, sizeof info) > 0) complain("it got a SIGURG that it never sent");
    return 0;
}

/* Uses the profiler's signal: by a handler, ignored, and blocked and waited for. */
#include "truth.h"
#include <signal.h>

static volatile sig_atomic_t received;

static void on_urgent(int signal) { received += signal == SIGURG; }

BURNER(handled)
BURNER(ignored)
BURNER(blocked)
BURNER(unblocked)

int main(void) {
    sigset_t urgent, now;
    struct timespec none = {0, 0};
    MUST(signal(SIGURG, on_urgent) == SIG_DFL);
    for (int i = 0; i < 10; i++) {
        truth("handled", handled(0.03));
        MUST(!kill(getpid(), SIGURG));
    }
    if (received != 10) complain("the handler ran %d times for 10 signals", received);
    MUST(signal(SIGURG, SIG_IGN) == on_urgent);
    truth("ignored", ignored(0.2));

    MUST(signal(SIGURG, on_urgent) == SIG_IGN);
    MUST(!sigemptyset(&urgent) && !sigaddset(&urgent, SIGURG) && !sigprocmask(SIG_BLOCK, &urgent, NULL));
    truth("blocked", blocked(0.2));
    MUST(!sigprocmask(SIG_BLOCK, NULL, &now) && sigismember(&now, SIGURG));
    MUST(sigtimedwait(&urgent, NULL, &none) == -1 && !raise(SIGURG) && received == 10);
    MUST(sigtimedwait(&urgent, NULL, &none) == SIGURG && sigtimedwait(&urgent, NULL, &none) == -1);
    MUST(!raise(SIGURG) && !sigprocmask(SIG_UNBLOCK, &urgent, NULL) && received == 11);
    truth("unblocked", unblocked(0.2));
    MUST(received == 11);
    return 0;
}

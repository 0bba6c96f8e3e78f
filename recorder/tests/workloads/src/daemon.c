/* Does its work after the command itself has ended, in a session of its own. */
#include "truth.h"

BURNER(foreground)
BURNER(background)

int main(void) {
    truth("foreground", foreground(0.2));
    MUST(!daemon(1, 1));
    truth("background", background(0.3));
    return 0;
}

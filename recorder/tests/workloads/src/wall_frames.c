/* Waits under frames that only the frame pointer leads out of, which the kernel does not reveal. */
#include "waits.h"

FRAME double litter(int depth) { return depth ? litter(depth - 1) + 1 : 0; }

FRAME double with_locals(void) {
    char unwritten[600];
    __asm__ volatile("" : : "r"(unwritten) : "memory");
    return in_poll(200) + 0;
}

FRAME double with_array(size_t size) {
    char unwritten[size];
    __asm__ volatile("" : : "r"(unwritten) : "memory");
    double start = wall_now();
    MUST(!poll(NULL, 0, 300));
    return wall_now() - start;
}

int main(void) {
    prepare_waits();
    litter(300);
    truth("locals", with_locals());
    litter(300);
    truth("array", with_array(5000));
    report_waits();
    return 0;
}

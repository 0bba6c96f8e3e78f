/* Huge frames of several sizes take turns in one stretch of the stack, and leave stale words there. */
#include "truth.h"

BURNER(under_one)
BURNER(under_two)

#define HUGE(name, size, call)                           \
    FRAME double name(void) {                            \
        char locals[size];                               \
        __asm__ volatile("" : : "r"(locals) : "memory"); \
        double spent = call;                             \
        __asm__ volatile("" : : "r"(locals) : "memory"); \
        return spent;                                    \
    }

HUGE(one, 1 << 20, under_one(0.12))
HUGE(inner, 700 << 10, under_two(0.08))
HUGE(outer, 500 << 10, inner())

int main(void) {
    double first = 0, second = 0;
    for (int turn = 0; turn < 6; turn++) first += one(), second += outer();
    truth("one", first);
    truth("two", second);
    return 0;
}

/* Namesakes in two files, clones, cold parts, assembly without a size, and a large dropped function. */
#include <stdio.h>
#include <stdlib.h>

#include "shared.h"

#define TEN(x) x x x x x x x x x x

volatile unsigned sink;

/* The linker drops it, and leaves its debug information over the first pages of real code. */
void dropped(void) { TEN(TEN(TEN(sink = mix(sink);))) }

__asm__(".text\n.globl unsized\nunsized:\nlea 1(%rdi), %eax\nnop\nret\n");
unsigned unsized(unsigned);

static __attribute__((noinline)) unsigned helper(unsigned x) { return mix(mix(x)) + sink; }

static __attribute__((noinline)) unsigned _scaled(unsigned x, unsigned by, int unused) {
    (void)unused;
    for (unsigned i = 0; i < x; i++) sink = mix(i * by);
    return sink;
}

static __attribute__((cold, noinline)) void complain(int count) { fprintf(stderr, "%d is too many\n", count); }

int main(int count, char **arguments) {
    unsigned values[64];
    if (count > 64) {
        complain(count);
        abort();
    }
    for (int i = 0; i < count; i++) values[i] = helper(strtoul(arguments[i], 0, 10));
    return other(values, count) + mix_all(values, count) + _scaled(count, 3, 0) + unsized(count);
}

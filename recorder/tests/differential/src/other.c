#include <stdlib.h>

#include "shared.h"

static __attribute__((noinline)) unsigned helper(unsigned x) { return mix(x) + 7; }

static int compare(const void *a, const void *b) { return mix(*(const unsigned *)a) < mix(*(const unsigned *)b); }

unsigned other(unsigned *values, int count) {
    if (count < 0) abort();
    qsort(values, count, sizeof *values, compare);
    return helper(mix_all(values, count));
}

static inline __attribute__((always_inline)) unsigned mix(unsigned x) {
    x ^= x >> 15;
    return x * 2246822519u;
}

static inline unsigned mix_all(const unsigned *values, int count) {
    unsigned sum = 0;
    for (int i = 0; i < count; i++) sum = mix(sum + values[i]);
    return sum;
}

unsigned other(unsigned *values, int count);

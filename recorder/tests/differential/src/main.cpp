// Functions that share a short name: members, overloads, lambdas, local classes and templates.
#include <algorithm>
#include <vector>

#include "shared.h"

#define INLINE inline __attribute__((always_inline))

volatile unsigned sink;

namespace {
struct Parser {
    INLINE void run() { sink = sink * 3; }
    INLINE void run() const { sink = sink * 5; }
};
struct Writer {
    INLINE void run() { sink = sink * 7; }
};
}  // namespace

static INLINE void put(long value) { sink = value + sink; }
static INLINE void put(const char *text) { sink = *text + sink; }

namespace größe {
template <typename T> struct Summe {
    __attribute__((noinline)) T 計算(const std::vector<T> &values) {
        T sum = 0;
        for (T value : values) sum += mix(value);
        return sum;
    }
};
}  // namespace größe

int main(int count, char **arguments) {
    struct Local {
        INLINE void run() { sink = sink * 11; }
    };
    const Parser constant{};
    Parser().run();
    constant.run();
    Writer().run();
    Local().run();
    put(count);
    put(arguments[0]);
    std::vector<unsigned> values;
    for (int i = 0; i < count; i++) values.push_back(sink + i);
    std::sort(values.begin(), values.end(), [](unsigned a, unsigned b) { return mix(a) < mix(b); });
    std::for_each(values.begin(), values.end(), [](unsigned a) { sink = a; });
    std::for_each(values.begin(), values.end(), [](unsigned a) { sink = a * sink; });
    return größe::Summe<unsigned>().計算(values);
}

/* Spans, pause and resume for programs that stackglass records. C99 and C++.
 *
 *     stackglass_begin("load cart");
 *     load_cart();
 *     stackglass_end();
 *
 * There is nothing to link (but -ldl before glibc 2.34). With no recorder, a call is a load and
 * a branch. */
#ifndef STACKGLASS_H
#define STACKGLASS_H

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Exported by libstackglass.so, for a program that links it in order to record itself. Those that
 * return int give 0 or an error number. */

/* Starts a paused recorder for this process. `flags` are those of `stackglass record`, ended by
 * NULL. EALREADY if there is one. */
int stackglass_open(const char *const *flags);
/* Resumes and pauses sampling. ENOTCONN if there is no recorder. */
int stackglass_start(void);
int stackglass_stop(void);
/* Writes what was gathered since the last save. */
int stackglass_save(const char *path);
/* Ends the recorder that stackglass_open started. */
int stackglass_close(void);
void stackglass_span_begin(const char *name, size_t length);
void stackglass_span_end(void);

#ifdef __cplusplus
}
#endif

/* Looks a function up once. A cache that holds its own address means that there is none. */
static inline void *stackglass_find_(void **cache, const char *name) {
    void *found = __atomic_load_n(cache, __ATOMIC_RELAXED);
    if (!found) {
        found = dlsym(NULL /* RTLD_DEFAULT, which needs _GNU_SOURCE */, name);
        if (!found) {
            (void)dlerror(); /* The program must not find our failure there. */
            found = cache;
        }
        __atomic_store_n(cache, found, __ATOMIC_RELAXED);
    }
    return found == cache ? NULL : found;
}

#define STACKGLASS_CALL_(function, arguments)                            \
    do {                                                                 \
        static void *cache;                                              \
        void *found = stackglass_find_(&cache, #function);               \
        if (found) {                                                     \
            __typeof__(&function) call;                                  \
            memcpy(&call, &found, sizeof call);                          \
            call arguments;                                              \
        }                                                                \
    } while (0)

/* Opens a span on this thread, inside those that are open. The name is copied. */
static inline void stackglass_begin(const char *name) {
    STACKGLASS_CALL_(stackglass_span_begin, (name, name ? strlen(name) : 0));
}

/* Closes this thread's innermost span. */
static inline void stackglass_end(void) { STACKGLASS_CALL_(stackglass_span_end, ()); }

/* Resumes sampling, as after `stackglass record --paused`. */
static inline void stackglass_resume(void) { STACKGLASS_CALL_(stackglass_start, ()); }

/* Pauses sampling in every recorded process. */
static inline void stackglass_pause(void) { STACKGLASS_CALL_(stackglass_stop, ()); }

#ifdef __cplusplus
namespace stackglass {
/* A span that lasts as long as this object. */
class Span {
  public:
    explicit Span(const char *name) { stackglass_begin(name); }
    ~Span() { stackglass_end(); }
    Span(const Span &) = delete;
    Span &operator=(const Span &) = delete;
};
} // namespace stackglass
#endif

#endif

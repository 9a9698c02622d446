/* The roots of code compiled with `rootward compile --gc=external`, for a collector of your own.
 * docs/own-collector.md is the guide.
 *
 * A root is a word that holds a reference, null or an immediate. To move its object, add the
 * distance to the word: compiled code recomputes its derived pointers by itself. */

#ifndef ROOTWARD_ROOTS_H
#define ROOTWARD_ROOTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
  /* The object must stay in place: a callee has its address where no map reaches. */
  ROOTWARD_ROOTS_PINNING = 1,
  /* Any root or field may point into, or one past, its object. */
  ROOTWARD_ROOTS_INTERIOR = 2,
  /* The modules have these barriers of the collector's fast paths. */
  ROOTWARD_ROOTS_BARRIER_BEFORE_WRITES = 4,
  ROOTWARD_ROOTS_BARRIER_AFTER_WRITES = 8,
  ROOTWARD_ROOTS_BARRIER_ON_READS = 16
};

/* Which of these hold for the modules loaded so far. Not for use in a visitor. */
unsigned rootward_roots_flags(void);

/* The address in a word under the modules' tag scheme, or null if it is an immediate. */
void *rootward_roots_address(uintptr_t word);

/* Called once for each root, with ROOTWARD_ROOTS_PINNING or 0. It must return normally. */
typedef void (*rootward_roots_visitor)(uintptr_t *root, unsigned flags, void *data);

/* A frame in the middle of a call. `frame` is rbp or x29, and `base` is rbx or x19. */
typedef struct {
  uintptr_t pc, sp, frame, base;
} rootward_roots_anchor;

/* Records the caller's frame, so that its stack can be walked from another thread or fiber. The
 * anchor is good until the caller returns. */
void rootward_roots_capture(rootward_roots_anchor *anchor);

/* Visits the roots of the frame `from`, or if that is null of the caller's, and of its callers. The
 * walk ends with the stack, or if `end` is not null, before the first frame at or above it. A frame
 * whose roots cannot be found aborts the program with a message. */
void rootward_roots_visit_stack(const rootward_roots_anchor *from, const void *end,
                                rootward_roots_visitor visit, void *data);

/* Visits the roots of every loaded module's globals, and of coroutine frames. */
void rootward_roots_visit_globals(rootward_roots_visitor visit, void *data);

/* Visits the roots of the calling thread's thread-local variables. */
void rootward_roots_visit_thread_locals(rootward_roots_visitor visit, void *data);

/* A value of a `deopt` bundle, extended with zeros. A root is good until the next collection. */
typedef struct {
  uint64_t bits;
  bool is_root;
} rootward_roots_value;

/* Finds the first frame, from `from` outwards, that is in a call whose `deopt` bundle --deopt kept.
 * Returns how many values the bundle has, or -1 at the end of the stack. If they fit, writes them
 * and moves `from` to that frame's caller. */
ptrdiff_t rootward_roots_read_deopt(rootward_roots_anchor *from, rootward_roots_value *values,
                                    size_t capacity);

#ifdef __cplusplus
}
#endif

#endif

/* A copying collector on rootward_roots.h, for one thread. docs/own-collector.md walks through it.
 *
 *   rootward runtime . && cc -c -O2 -Iinclude semispace.c
 *   rootward build --gc=external program.ll semispace.o -o program */

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rootward_roots.h>

enum { FIRST_WORDS = 1 << 12 };

typedef struct object {
  struct object *copy; /* during a collection, once it has one */
  size_t words;
  uint64_t mask; /* bit i % 64 is set if word i is a reference */
  uintptr_t payload[];
} object;

enum { HEADER_WORDS = sizeof(object) / sizeof(uintptr_t) };

typedef struct {
  uintptr_t *start, *next, *end;
  /* For each word, its distance from its object's header: a root may point into an object. */
  uint32_t *depth;
} space;

static space from, to;

static void stop(const char *reason) {
  fprintf(stderr, "semispace: %s\n", reason);
  abort();
}

static space new_space(size_t words) {
  uintptr_t *start = calloc(words, sizeof *start);
  uint32_t *depth = calloc(words, sizeof *depth);
  if (!start || !depth) stop("out of memory");
  return (space){start, start, start + words, depth};
}

/* A spare word follows the payload, so that a pointer one past it still has an owner. */
static size_t footprint(size_t words) { return HEADER_WORDS + words + 1; }

static object *take(size_t words) {
  object *taken = (object *)to.next;
  for (size_t i = 0; i < footprint(words); i++) to.depth[to.next++ - to.start] = i;
  return taken;
}

static void forward(uintptr_t *root, unsigned flags, void *data) {
  (void)data;
  uintptr_t address = (uintptr_t)rootward_roots_address(*root);
  if (address < (uintptr_t)from.start || address >= (uintptr_t)from.next) return;
  if (flags & ROOTWARD_ROOTS_PINNING) stop("an object must stay in place, and here all move");

  size_t index = (address - (uintptr_t)from.start) / sizeof(uintptr_t);
  object *old = (object *)(from.start + index - from.depth[index]);
  if (!old->copy) {
    object *copy = take(old->words);
    old->copy = memcpy(copy, old, footprint(old->words) * sizeof(uintptr_t));
  }
  /* Adding the distance keeps the word's tag, and its offset in the object. */
  *root += (uintptr_t)old->copy - (uintptr_t)old;
}

static void collect(size_t wanted) {
  from = to;
  size_t used = from.next - from.start;
  to = new_space(2 * (used + wanted) + FIRST_WORDS);

  rootward_roots_visit_stack(NULL, NULL, forward, NULL);
  rootward_roots_visit_globals(forward, NULL);
  rootward_roots_visit_thread_locals(forward, NULL);
  for (uintptr_t *scan = to.start; scan < to.next;) {
    object *copied = (object *)scan;
    for (size_t i = 0; i < copied->words; i++)
      if (copied->mask >> i % 64 & 1) forward(&copied->payload[i], 0, NULL);
    scan += footprint(copied->words);
  }

  /* The next collection comes when as much again as survived has been allocated. */
  to.end = to.start + 2 * (to.next - to.start + wanted) + FIRST_WORDS;
  /* A lost root then reads nonsense, and not the right value by luck. */
  if (used) explicit_bzero(from.start, used * sizeof(uintptr_t));
  free(from.start);
  free(from.depth);
}

static void *allocate(size_t words, uint64_t mask) {
  static int stress = -1;
  if (stress < 0) stress = getenv("SEMISPACE_STRESS") != NULL;
  if (words > UINT32_MAX - footprint(0)) stop("an object is too large");
  if (stress || footprint(words) > (size_t)(to.end - to.next)) collect(footprint(words));
  object *made = take(words);
  made->words = words;
  made->mask = mask;
  return made->payload;
}

static size_t words_of(size_t bytes) { return bytes / 8 + (bytes % 8 != 0); }

void *rootward_alloc(size_t bytes, uint64_t mask) {
  if (mask && words_of(bytes) > 64) stop("a record has more than 64 words");
  return allocate(words_of(bytes), mask);
}

void *rootward_alloc_refs(size_t count) { return allocate(count, UINT64_MAX); }
void *rootward_alloc_bytes(size_t bytes) { return allocate(words_of(bytes), 0); }
void rootward_collect(void) { collect(0); }

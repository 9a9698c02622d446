// Objects of every size class, and of the sizes beyond, live and die among one another.
// Argument: the number of allocations.
#include <rootward.h>

#include "common.h"

enum { MOST = 600, KEPT = 2 * (MOST + 1) };

// Each is held only by its last byte or by the address just past that.
static char *ends[KEPT];
static rootward_ref weak[KEPT];

static long size_of(long slot) { return slot / 2; }
static int is_atomic(long slot) { return slot % 2; }
static char *start_of(long slot) { return ends[slot] - size_of(slot) + (size_of(slot) % 3 == 1); }

// An object that may hold pointers has a node in its last word. All its other bytes tell its slot.
static Node **last_word(long slot) {
  return is_atomic(slot) || size_of(slot) < 8 ? 0 : (Node **)start_of(slot) + size_of(slot) / 8 - 1;
}

static void check(long slot) {
  char *object = start_of(slot), *held = (char *)last_word(slot);
  CHECK(GC_base(object) == object && GC_size(object) >= size_of(slot) && !((uintptr_t)object % 16));
  CHECK(!weak[slot] || (char *)rootward_weak_get(weak[slot]) == object);
  CHECK(!held || holds(*last_word(slot), slot));
  for (char *at = object; at < object + size_of(slot); at++) CHECK((held && at >= held) || *at == (char)slot);
}

static void replace(long slot, int is_watched) {
  long size = size_of(slot);
  char *object = is_atomic(slot) ? GC_MALLOC_ATOMIC(size) : slot % 3 ? GC_MALLOC(size) : GC_REALLOC(GC_MALLOC(size / 3), size + !size);
  for (long i = 0; i < size && !is_atomic(slot); i++) CHECK(object[i] == 0);
  memset(object, slot, size);
  ends[slot] = object + size - (size % 3 == 1);
  weak[slot] = is_watched ? rootward_weak_new((rootward_ref)object) : 0;
  if (last_word(slot)) *last_word(slot) = node(slot, 0);
}

// The marker reads no atomic object, unless an ephemeron waits for it. Each key here lies in a large object, which is the
// value of the next ephemeron in the chain. That runs through the array both ways.
static NOINLINE void chain_of_atomic_keys(void) {
  enum { LENGTH = 16 };
  static rootward_ref links[LENGTH];
  static void *volatile last;
  last = node(7, 0);
  for (int i = 0; i < LENGTH; i++) {
    void **holder = GC_MALLOC(1024), *key = *holder = GC_MALLOC_ATOMIC(8);
    links[i * 7 % LENGTH] = rootward_ephemeron_new((rootward_ref)key, (rootward_ref)last), last = holder;
  }
  age();
  for (int i = 0; i < LENGTH; i++) CHECK(rootward_ephemeron_value(links[i]));
  CHECK(holds((void *)rootward_ephemeron_value(links[0]), 7));
}

int main(int argc, char **argv) {
  GC_INIT();
  chain_of_atomic_keys();
  uint64_t state = 1;
  for (long i = 0; i < atol(argv[1]); i++) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    // Squaring makes some slots last far longer than others.
    long slot = (state >> 33) % KEPT * ((state >> 13) % KEPT) / KEPT * 7 % KEPT;
    if (ends[slot]) check(slot);
    replace(slot, i % 16 == 0);
  }
  for (long slot = 0; slot < KEPT; slot++)
    if (ends[slot]) check(slot);
  puts("done");
}

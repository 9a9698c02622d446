/* A library that keeps an object in a global, and allocates inline. */
#include <rootward.h>

typedef long ROOTWARD_GC *Box;
static Box kept;

Box swap(Box next) {
  Box old = kept;
  kept = next;
  return old;
}

void keep(long value) {
  for (int i = 0; i < 10; i++) kept = rootward_alloc_bytes(8), *kept = value;
}

long look(void) {
  rootward_collect();
  return *kept;
}

long collections(void) { return rootward_stat(ROOTWARD_STAT_FULL_COLLECTIONS); }

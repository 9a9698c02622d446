// A DLL with roots of its own.
#include "../runtime/common.h"

static List kept;

// Gives the list that it was given last time.
List swap(List list) {
  List old = kept;
  kept = list;
  rootward_collect();
  return old;
}

static int is_alone;

// Like a static object's destructor, this is registered by a constructor, and still needs the roots.
static void at_end(void) {
  if (!is_alone) return;
  swap(range(4));
  CHECK(is_range(swap(0), 4));
}

__attribute__((constructor)) static void at_start(void) { atexit(at_end); }

int run_alone(void) {
  is_alone = 1;
  swap(range(3));
  return is_range(swap(0), 3);
}

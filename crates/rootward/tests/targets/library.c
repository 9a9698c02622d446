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

int run_alone(void) {
  swap(range(3));
  return is_range(swap(0), 3);
}

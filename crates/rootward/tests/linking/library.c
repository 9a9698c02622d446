/* Has a global root, a thread-local one and a frame with roots, and calls back into its user. */

#include "boxes.h"

static box *kept;
static _Thread_local box *kept_here;

__attribute__((constructor)) static void start(void) { kept = new_box(20); }

long library_sum(box *(*make)(long)) {
  kept_here = new_box(10);
  box *mine = new_box(7);
  box *theirs = make(5);
  rootward_collect();
  return kept->number + kept_here->number + mine->number + theirs->number;
}

long never_called(box *one) {
  rootward_collect();
  return one->number;
}

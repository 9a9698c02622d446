// A chain, a ring, and a chain whose destructors each drop the next link. Argument: their length.
#include "common.h"

static Ref held;
static long destroyed;

static void unlink_next(rootward_ref object, void *data) { destroyed++, ((Ref)object)->next = 0; }

static void build(long length, int closed, rootward_finalizer destructor) {
  Ref first = node(0);
  held = first;
  for (long i = 1; i < length; i++) {
    Ref link = node(i);
    link->next = held;
    held = link;
    if (destructor) rootward_set_finalizer(link, destructor, 0);
  }
  if (closed) first->next = held;
  EQUAL(LIVE, length);
}

int main(int argc, char **argv) {
  long length = atol(argv[1]);
  build(length, 0, 0);
  held = 0;
  EQUAL(LIVE, 0);
  build(length, 1, 0);
  held = 0;
  EQUAL(rootward_collect_cycles(), length);
  build(length / 20, 0, unlink_next);
  held = 0;
  EQUAL(destroyed, length / 20 - 1);
  EQUAL(LIVE, 0);
}

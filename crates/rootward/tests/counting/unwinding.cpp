// An exception releases what the frames that it leaves were holding.
#include "common.h"

static Ref held;

NOINLINE static void put(Ref *slot) { *slot = node(0); }

NOINLINE static long dive(Ref argument, int depth) {
  if (depth == 0) throw 7;
  Ref value = node(depth), slots[2];
  put(&slots[depth % 2]);
  try {
    return dive(node(0), depth - 1) + value->value;
  } catch (double) {
    return argument->value;
  }
}

NOINLINE static long relay(Ref argument, int depth) { [[clang::musttail]] return dive(node(1), depth); }

NOINLINE static void exhaust() {
  for (Ref list = 0;;) {
    Ref head = node(0);
    head->next = list, list = head;
  }
}

int main() {
  Ref survivor = node(42);
  try {
    relay(node(0), 10);
    return 1;
  } catch (int) {
    EQUAL(LIVE, 1);
  }
  rootward_set_max_heap(1 << 20);
  rootward_set_oom_hook([](size_t, void *) { throw 'm'; }, 0);
  try {
    exhaust();
  } catch (char) {
    EQUAL(LIVE, 1);
  }
  EQUAL(survivor->value, 42);
}

// An exception releases what the frames that it leaves were holding.
#include "common.h"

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

// So many references, dying in the order of their birth, are released from a table.
#define TEN(X, tens) X(tens##0) X(tens##1) X(tens##2) X(tens##3) X(tens##4) X(tens##5) X(tens##6) X(tens##7) X(tens##8) X(tens##9)
#define FORTY(X) TEN(X, 1) TEN(X, 2) TEN(X, 3) TEN(X, 4)
#define MAKE(number) Ref value##number = node(number);
#define USE(number) throw_if(value##number, last);
NOINLINE static void throw_if(Ref object, long value) {
  if (object->value == value) throw 7;
}
NOINLINE static void wide(long last) { FORTY(MAKE) FORTY(USE) rootward_keep_alive(value25); }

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
  for (long last = 10; last <= 50; last++) {
    try {
      wide(last);
    } catch (int) {
    }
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

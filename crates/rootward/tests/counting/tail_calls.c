// Two functions pass new objects back and forth, five million times, in C's calling convention.
#include "common.h"

static long pong(Ref kept, Ref passed, long count);
static long (*volatile indirect)(Ref, Ref, long) = pong;

NOINLINE static long finish(Ref kept, Ref passed, long count) {
  EQUAL(LIVE, 3); // main holds the first two.
  return kept->value + passed->value;
}

NOINLINE static long ping(Ref kept, Ref passed, long count) {
  if (count == 0) __attribute__((musttail)) return finish(kept, passed, 0);
  __attribute__((musttail)) return indirect(node(passed->value + 1), kept, count - 1);
}

static long pong(Ref passed, Ref kept, long count) { __attribute__((musttail)) return ping(kept, passed, count); }

int main(void) {
  EQUAL(ping(node(1), node(0), 5000000), 5000001);
  EQUAL(LIVE, 0);
}

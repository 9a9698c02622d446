// Tail calls that reach foreign code, and loops of tail calls.
#include "polling.h"

step *volatile target;
long forward_variadic(long first, ...);
long call_forwarder(long value);

NOINLINE long direct(long value) { JUMP native_wait(value + 1); }
NOINLINE long indirect(long value) { JUMP target(value + 1); }
NOINLINE static long inner(long value) { JUMP direct(value + 1); }
NOINLINE long outer(long value) { JUMP inner(value + 1); }
NOINLINE static long allocate(long value) { return rootward_alloc_bytes(8) ? value : 0; }
NOINLINE long either(long value) {
  if (value) JUMP allocate(value);
  JUMP native_wait(9);
}

// One turn of this ring passes through a table, another module and native code.
NOINLINE long ring_start(long left) {
  check_stack_depth();
  if (left == 0) JUMP native_wait(5);
  JUMP target(left - 1);
}
NOINLINE static long ring_next(long left) { JUMP ring_in_other_module(left); }

// These loops make no foreign call, so only their polls let the collector in.
static volatile long turns;
static char *volatile lowest;
NOINLINE long pong(long until);
NOINLINE long ping(long until) {
  lowest = __builtin_frame_address(0);
  if (++turns % 4096 == 0 && collections() >= until) return 1;
  JUMP pong(until);
}
NOINLINE long pong(long until) { JUMP ping(until); }
volatile int stop;
NOINLINE long spin(long value) {
  if (stop) return value;
  JUMP target(value);
}
static void *stop_later(void *unused) { return stop = native_wait(1), unused; }
int pthread_create(unsigned long *, void *, void *(*)(void *), void *);

int main(void) {
  start_collector();
  step *steps[] = {direct, indirect, outer, either, either, call_forwarder};
  long arguments[] = {1, 1, 1, 0, 3, 4}, results[] = {2, 2, 4, 9, 3, 14};
  target = native_wait;
  CHECK_WHILE_MOVING(direct(1), 2);
  CHECK_WHILE_MOVING(indirect(1), 2);
  CHECK_WHILE_MOVING(outer(1), 4);
  CHECK_WHILE_MOVING(forward_variadic(1, 2L), 3);
  for (int i = 0; i < 6; i++) {
    CHECK_WHILE_MOVING(steps[i](arguments[i]), results[i]);
    CHECK_WHILE_MOVING(native_call(steps[i], arguments[i]), results[i]);
  }

  target = ring_next;
  CHECK_WHILE_MOVING(ring_start(20000), 5);
  CHECK_WHILE_MOVING(native_call(ring_start, 20000), 5);

  CHECK_WHILE_MOVING(ping(collections() + 100), 1);
  CHECK((char *)__builtin_frame_address(0) - lowest < 4096);
  unsigned long thread;
  target = spin;
  pthread_create(&thread, 0, stop_later, 0);
  CHECK_WHILE_MOVING(spin(6), 6);
  puts("ok");
}

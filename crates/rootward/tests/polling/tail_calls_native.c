#include "polling.h"

long native_variadic(long first, ...) {
  __builtin_va_list rest;
  __builtin_va_start(rest, first);
  return native_wait(first + __builtin_va_arg(rest, long));
}

long native_jump(long left) { JUMP ring_start(left); }

void check_stack_depth(void) {
  static char *first;
  char *here = __builtin_frame_address(0);
  if (!first) first = here;
  CHECK(first - here < 4096);
}

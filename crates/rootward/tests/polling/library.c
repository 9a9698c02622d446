// A shared library, whose `replaced` the program overrides.
#include "polling.h"

NOINLINE long replaced(long value) { return 0; }
NOINLINE long kept(long value) { return native_wait(value + 2); }

int main(void) {
  start_collector();
  CHECK_WHILE_MOVING(replaced(1), 2);
  CHECK_WHILE_MOVING(kept(1), 3);
  puts("ok");
  return 0;
}

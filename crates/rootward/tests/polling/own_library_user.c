// Calls `own_library.c` at places that are no safepoints, while objects are live and collections go on.
#include "polling.h"
#include <string.h>

extern long divisions;
static char text[20000], copy[20000];
static volatile size_t length = sizeof text - 1;
static volatile unsigned __int128 large = (unsigned __int128)5000 << 64, divisor = (unsigned __int128)1 << 64;
void *volatile block;

static inline __attribute__((always_inline)) long work(void) {
  memset(text, 'x', length);
  memcpy(copy, text, length);
  memmove(copy + 1, copy, length - 1);
  block = malloc(8);
  return strlen(copy) + large / divisor;
}

int main(void) {
  start_collector();
  while (collections() < 30) CHECK_WHILE_MOVING(work(), 24999);
  CHECK(divisions > 0);
  CHECK_WHILE_MOVING(native_call((step *)rand, 0) & 0xff, 4);
  puts("ok");
}

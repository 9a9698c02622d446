// Resolvers run before thread-local storage exists, and share their helpers with the program.
#include "polling.h"

static volatile long limit = 3;
volatile int stop;

NOINLINE long count_up(void) {
  long sum = 0;
  for (long i = 0; i < limit; i++) sum += i;
  return sum;
}
NOINLINE static void spin_until(volatile int *flag) {
  while (!*flag) {}
}

static long right(void) { return 42; }
static long wrong(void) { return 0; }
static void *choose(void) {
  volatile int ready = 1;
  spin_until(&ready);
  return count_up() == 3 ? right : wrong;
}
long answer(void) __attribute__((ifunc("choose")));

#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
long versioned(long value) { return native_wait(value) + count_up(); }

static void *stop_later(void *unused) { return stop = native_wait(1), unused; }
int pthread_create(unsigned long *, void *, void *(*)(void *), void *);

int main(void) {
  unsigned long thread;
  start_collector();
  CHECK_WHILE_MOVING(answer(), 42);
  CHECK_WHILE_MOVING(versioned(1), 4);
  pthread_create(&thread, 0, stop_later, 0);
  CHECK_WHILE_MOVING((spin_until(&stop), 1), 1);
  puts("ok");
}

// A thread that collects all the time, and native code for the managed files to call.
#include "polling.h"
#include <pthread.h>
#include <unistd.h>

static _Atomic long finished;

static void *collect_for_ever(void *unused) {
  for (;; usleep(50)) rootward_collect(), finished++;
}

void start_collector(void) {
  pthread_t thread;
  CHECK(pthread_create(&thread, 0, collect_for_ever, 0) == 0);
}

long collections(void) { return finished; }

long native_wait(long value) {
  for (long start = finished; finished < start + 2;) usleep(100);
  return value;
}

// The wait hangs if the callee has left the thread running.
long native_call(step *callee, long value) { return native_wait(callee(value)); }

// These override weak definitions.
long replaced(long value) { return native_wait(value + 1); }
struct wide { long words[5]; } replaced_wide(long value) { return (struct wide){{0, 0, 0, 0, native_wait(value)}}; }
long replaced_helper(void) { return 77; }

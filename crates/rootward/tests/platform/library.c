// A native library with protected calls, in the manner of an interpreter.
#include <pthread.h>
#include <setjmp.h>
#include <string.h>

static _Thread_local jmp_buf *innermost;

jmp_buf *innermost_handler(void) { return innermost; }
void raise_error(void) { longjmp(*innermost, 1); }
void call(void (*body)(void)) {
  body();
  __asm__ volatile("");
}

// Overwrites the frames that the jump has left, and waits for another thread's collection.
static __attribute__((noinline)) void handle_error(void *(*collect)(void *)) {
  char scratch[8192];
  memset(scratch, 0xff, sizeof scratch);
  __asm__ volatile("" : : "r"(scratch) : "memory");
  pthread_t thread;
  pthread_create(&thread, 0, collect, 0), pthread_join(thread, 0);
}

// Calls `body` so many times, and returns how many errors it raised.
int protected_calls(int times, void (*body)(void), void *(*collect)(void *)) {
  jmp_buf here, *outer = innermost;
  volatile int errors = 0;
  for (volatile int i = 0; i < times; i++) {
    innermost = &here;
    if (setjmp(here)) errors++, handle_error(collect);
    else body();
  }
  innermost = outer;
  return errors;
}

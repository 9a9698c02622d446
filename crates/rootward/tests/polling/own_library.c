// The program's own versions of what the C library, the runtime and the back end call.
#include "polling.h"

static _Alignas(64) char pool[1 << 26];
static size_t used;
static _Atomic int is_locked;
long divisions;

// A thread that stopped at a poll while it held the lock would block all the others.
NOINLINE char *take(size_t bytes) {
  while (__c11_atomic_exchange(&is_locked, 1, __ATOMIC_ACQUIRE)) {}
  size_t start = used;
  for (volatile int i = 0; i < 100; i++) {}
  used += (bytes + 127) / 64 * 64;
  CHECK(used < sizeof pool);
  __c11_atomic_store(&is_locked, 0, __ATOMIC_RELEASE);
  return pool + start;
}

void *memset(void *to, int byte, size_t count) {
  for (size_t i = 0; i < count; i++) ((volatile char *)to)[i] = byte;
  return to;
}
void *memmove(void *to, const void *from, size_t count) {
  for (size_t i = 0; i < count; i++) {
    size_t at = to < from ? i : count - 1 - i;
    ((volatile char *)to)[at] = ((const char *)from)[at];
  }
  return to;
}
void *memcpy(void *to, const void *from, size_t count) { return memmove(to, from, count); }
size_t strlen(const char *text) {
  size_t length = 0;
  while (((const volatile char *)text)[length]) length++;
  return length;
}

void *malloc(size_t bytes) {
  char *block = take(bytes);
  return *(size_t *)block = bytes, block + 64;
}
void free(void *block) {}
void *calloc(size_t count, size_t bytes) { return malloc(count * bytes); }
void *realloc(void *old, size_t bytes) {
  size_t had = old ? *(size_t *)((char *)old - 64) : 0;
  return memcpy(malloc(bytes), old, had < bytes ? had : bytes);
}

unsigned __int128 __udivti3(unsigned __int128 dividend, unsigned __int128 divisor) {
  unsigned __int128 quotient = 0;
  for (volatile unsigned __int128 rest = dividend; rest >= divisor; rest -= divisor) quotient++;
  return divisions++, quotient;
}

// It has a name of the C library, but it allocates, so it must still enter.
int rand(void) { return rootward_alloc_bytes(8) ? 4 : 0; }

/* The library's hook does nothing. The program's allocates, and drops the library's object. */
#include <rootward.h>

extern long ROOTWARD_GC *current;
void hook(void);
long work(void);

#ifdef LIBRARY
/* Without semantic interposition, LLVM may inline it. */
__attribute__((noinline)) void hook(void) {}

long work(void) {
  volatile long ROOTWARD_GC *seen = current;
  hook();
  return *seen;
}
#else
long ROOTWARD_GC *current;

void hook(void) {
  current = 0;
  current = rootward_alloc_bytes(8);
  *current = 2;
}

__attribute__((noinline)) static void start(void) {
  current = rootward_alloc_bytes(8);
  *current = 1;
}

int main(void) {
  start();
  return work() != 1 || *current != 2;
}
#endif

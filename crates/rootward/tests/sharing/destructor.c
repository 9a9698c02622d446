/* A part of a library that uses the heap as the library is unloaded. */
#include <rootward.h>
#include <stdio.h>

__attribute__((destructor)) static void finish(void) {
  volatile long ROOTWARD_GC *box = rootward_alloc_bytes(8);
  *box = 5;
  rootward_collect();
  printf("%ld", *box);
}

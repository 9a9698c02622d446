/* A managed program that hands its object to a library. */
#include <dlfcn.h>
#include <rootward.h>
#include <stdio.h>

typedef long ROOTWARD_GC *Box;

int main(void) {
  void *library = dlopen("./plugin.so", RTLD_NOW);
  if (!library) return puts(dlerror()), 1;
  Box (*swap)(Box) = dlsym(library, "swap");
  ((void (*)(long))dlsym(library, "keep"))(2);
  Box box = rootward_alloc_bytes(8);
  *box = 40;
  Box theirs = swap(box);
  box = 0;
  for (int i = 0; i < 10; i++) *(Box)rootward_alloc_bytes(8) = -1, rootward_collect();
  printf("%ld\n", *theirs + *swap(0));
}

/* A managed program that lets a library work, and fails unless that was on its own heap. */
#include <dlfcn.h>
#include <rootward.h>
#include <stdio.h>

int main(void) {
  void *library = dlopen("./plugin.so", RTLD_NOW);
  if (!library) return puts(dlerror()), 1;
  ((int (*)(void))dlsym(library, "look"))();
  return rootward_stat(ROOTWARD_STAT_ALLOCATED_BYTES) < 1000000 || rootward_stat(ROOTWARD_STAT_LIVE_OBJECTS) != 0;
}

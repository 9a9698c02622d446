/* A native program that loads each library that is named, uses them all, and prints how many share the
   heap of the first. */
#include <dlfcn.h>
#include <stdio.h>

#define CALL(library, name, ...) ((long (*)())dlsym(library, name))(__VA_ARGS__)

int main(int count, char **names) {
  void *libraries[count];
  for (long i = 1; i < count; i++) {
    if (!(libraries[i] = dlopen(names[i], RTLD_NOW))) return puts(dlerror()), 1;
    CALL(libraries[i], "keep", i);
  }
  int sharing = 0;
  for (long i = 1; i < count; i++) {
    long before = CALL(libraries[1], "collections");
    if (CALL(libraries[i], "look") != i) return 2;
    sharing += CALL(libraries[1], "collections") != before;
  }
  printf("%d\n", sharing);
}

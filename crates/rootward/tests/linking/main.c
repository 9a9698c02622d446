#include "boxes.h"
#include <dlfcn.h>
#include <stdio.h>

int main(void) {
  box *mine = new_box(0);
#ifdef LOAD
  /* The second round follows the unloading of the first, with its maps and roots. */
  long sum = 0;
  for (int round = 0; round < 2; round++) {
    void *library = dlopen("./libboxes.so", RTLD_NOW);
    sum += ((long (*)(box *(*)(long)))dlsym(library, "library_sum"))(new_box) / 2;
    dlclose(library);
    rootward_collect();
  }
#else
  long sum = library_sum(new_box);
#endif
  printf("%ld\n", sum + mine->number);
}

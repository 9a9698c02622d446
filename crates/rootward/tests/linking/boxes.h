#include <rootward.h>

struct number {
  long number;
};
typedef struct number ROOTWARD_GC box;

/* In C++ each object has a copy, in a COMDAT. */
#ifndef __cplusplus
static
#endif
    inline __attribute__((noinline)) box *new_box(long number) {
  box *made = (box *)rootward_alloc_bytes(sizeof(box));
  made->number = number;
  rootward_collect();
  return made;
}

#ifdef __cplusplus
extern "C" {
#endif
long library_sum(box *(*make)(long));
long never_called(box *one);
#ifdef __cplusplus
}
#endif

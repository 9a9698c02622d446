/* Native code that moves every object, and then prints the state of each frame. */

#include <inttypes.h>
#include <rootward_roots.h>
#include <stdio.h>

void rootward_collect(void);

/* The first value of a state has a bit for each later one that is the address of a word to print. */
int64_t __llvm_deoptimize(void) {
  rootward_collect();
  rootward_roots_anchor at;
  rootward_roots_capture(&at);
  rootward_roots_value values[16];
  for (ptrdiff_t count; (count = rootward_roots_read_deopt(&at, NULL, 0)) >= 0; printf(" |")) {
    if (count > 0) rootward_roots_read_deopt(&at, values, 16);
    for (ptrdiff_t i = 1; i < count; i++) {
      uint64_t bits = values[i].bits;
      if (values[0].bits >> i & 1) bits = *(uint64_t *)bits;
      printf(" %s%" PRIx64, values[i].is_root ? "*" : "", bits);
    }
  }
  printf("\n");
  return 42;
}

void report(void) __attribute__((alias("__llvm_deoptimize")));
void report_wide(void) __attribute__((alias("__llvm_deoptimize")));

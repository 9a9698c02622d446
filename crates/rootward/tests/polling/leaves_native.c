#include "polling.h"

long leaf(void), leaf_call(void), exported(void), other_name(void), kept_helper(void);

void check_leaves(void) {
  CHECK(leaf() == 77);
  CHECK(leaf_call() == 0);
  CHECK(exported() == 1 && other_name() == 1 && kept_helper() == 1);
}

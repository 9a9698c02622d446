// With LIBRARY, a plain module. Without, a native `main` that holds its objects in locals and links them.
#ifdef LIBRARY
#include "common.h"

Node *library_node(long value) { return churn(), node(value, 0); }
void library_age(void) { age(); }
void library_check(Node *object, long value) { churn(), CHECK(holds(object, value)); }
#else
#include <stdio.h>

void **library_node(long value);
void library_age(void);
void library_check(void *object, long value);

int main(void) {
  // More than fit in the registers that a callee saves.
  void **a = library_node(1), **b = library_node(2), **c = library_node(3), **d = library_node(4);
  void **e = library_node(5), **f = library_node(6), **g = library_node(7), **h = library_node(8);
  library_age();
  *a = library_node(9);
  library_age();
  *(void **)*a = library_node(10);
  library_check(a, 1), library_check(b, 2), library_check(c, 3), library_check(d, 4);
  library_check(e, 5), library_check(f, 6), library_check(g, 7), library_check(h, 8);
  library_check(*a, 9), library_check(*(void **)*a, 10);
  puts("done");
}
#endif

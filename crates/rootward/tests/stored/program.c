/* The source of the typed objects beside it, which `add` makes. It uses each kind of root and each inlined fast path,
 * and exits with 42. */

#include <rootward.h>
#include <stdlib.h>

typedef struct node ROOTWARD_GC *list;
struct node {
  list rest;
  long number;
};

static list global;
static _Thread_local list local;
static volatile int three = 3;

__attribute__((noinline)) list push(list rest, long number) {
  list node = rootward_alloc(sizeof *node, 1);
  node->rest = rest;
  node->number = number;
  return node;
}

static int compare(const void *one, const void *other) {
  push(0, 0)->number = three;
  rootward_collect();
  return *(const int *)one - *(const int *)other;
}

int main(void) {
  global = push(0, 1);
  local = push(0, 2);
  list value = push(0, 3), copy = push(0, 0), fixed[3], variable[three];
  for (int i = 0; i < three; i++) {
    fixed[i] = push(0, 4);
    variable[i] = push(0, 5);
  }
  rootward_collect();

  global->rest = push(0, 6);
  *copy = *push(push(0, 7), 0);
  int ROOTWARD_GC *sorted = rootward_alloc_bytes(three * sizeof(int));
  for (int i = 0; i < three; i++) sorted[i] = 16 - i;
  push(0, 0);
  qsort((void *)sorted, three, sizeof(int), compare);

  return global->number + local->number + value->number + fixed[three - 1]->number +
         variable[three - 1]->number + global->rest->number + copy->rest->number + sorted[0];
}

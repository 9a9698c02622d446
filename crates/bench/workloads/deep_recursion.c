// Maps a long list by plain recursion, allocating on the way down and up, so that most collections
// find tens of thousands of frames. Argument: the number of passes.
#include "workload.h"

enum { LENGTH = 50000, SCRATCH = 8 };

typedef struct List {
  struct List GC *next;
  long value;
} List;

static List GC *cons(long value, List GC *next) {
  List GC *list = NEW(List, 1);
  list->next = next, list->value = value;
  return list;
}

static NOINLINE List GC *range(long start, long length) {
  List GC *list = 0;
  while (length-- > 0) list = cons(start + length, list);
  return list;
}

static long long sum(List GC *list) {
  long long total = 0;
  for (; list; list = list->next) total += list->value;
  return total;
}

static List GC *map(List GC *list) {
  if (!list) return 0;
  List GC *held = range(sum(range(list->value, SCRATCH)) % 1000003, 1);
  List GC *rest = map(list->next);
  return cons(held->value + list->value % 2, rest);
}

int main(int argc, char **argv) {
  List GC *list = range(0, LENGTH);
  for (long passes = argument(argc, argv, 1, 50); passes > 0; passes--) list = map(list);
  printf("%lld\n", sum(list));
}

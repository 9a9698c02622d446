// Sets a scene, then collects in it. The difference between two runs is the cost of collecting.
// Arguments: old list nodes, length of an old array, stack depth, full collections, and short-lived
// objects to allocate, of which every 1,024th is stored into the array.
#include "workload.h"

typedef struct List {
  struct List GC *next;
  long value;
} List;

static List GC *old, GC *volatile latest;
static List GC *GC *array;
static long length, collections, objects;

static void work(void) {
  // Twice, so that the scene is old whatever the age of promotion.
  for (long i = 0; i < 2 + collections; i++) rootward_collect();
  for (long i = 0; i < objects; i++) {
    latest = NEW(List, 1);
    if (i % 1024 == 0) array[i / 1024 % 16 * (length / 16)] = latest;
  }
}

static NOINLINE long descend(long depth, List GC *held) {
  if (depth == 0) return work(), 0;
  return descend(depth - 1, held) / 2 + held->value++;
}

int main(int argc, char **argv) {
  for (long nodes = argument(argc, argv, 1, 1); nodes > 0; nodes--) {
    List GC *node = NEW(List, 1);
    node->next = old;
    old = node;
  }
  array = rootward_alloc_refs(length = argument(argc, argv, 2, 16));
  collections = argument(argc, argv, 4, 0);
  objects = argument(argc, argv, 5, 0);
  printf("%ld\n", descend(argument(argc, argv, 3, 0), old));
}

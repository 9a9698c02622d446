// Sets a scene, then collects in it. The difference between two runs is the cost of collecting.
// Arguments: old list nodes, length of an old array, stack depth (negative for frames with no root),
// full collections, and short-lived objects to allocate, of which every 1,024th is stored into the array.
// Prints how many minor collections those cause, and the nanoseconds of pause, on standard error.
#include "workload.h"

enum { STAT_PAUSE_NANOSECONDS = 7, STAT_MINOR_COLLECTIONS = 9 };
uint64_t rootward_stat(int which);

typedef struct List {
  struct List GC *next;
  long value;
} List;

static List GC *volatile old, *volatile latest;
static List GC *GC *volatile array;
static long length, collections, objects;

static void work(void) {
  // Twice, so that the scene is old whatever the age of promotion.
  for (long i = 0; i < 2 + collections; i++) rootward_collect();
  uint64_t minors = rootward_stat(STAT_MINOR_COLLECTIONS), pauses = rootward_stat(STAT_PAUSE_NANOSECONDS);
  for (long i = 0; i < objects; i++) {
    latest = NEW(List, 1);
    if (i % 1024 == 0) array[i / 1024 % 16 * (length / 16)] = latest;
  }
  fprintf(stderr, "minors\t%lu\npauses\t%lu\n", rootward_stat(STAT_MINOR_COLLECTIONS) - minors,
          rootward_stat(STAT_PAUSE_NANOSECONDS) - pauses);
}

static NOINLINE long descend_bare(long depth) { return depth == 0 ? work(), 0 : descend_bare(depth - 1) / 2 + depth; }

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
  long depth = argument(argc, argv, 3, 0);
  printf("%ld\n", depth < 0 ? descend_bare(-depth) : descend(depth, old));
}

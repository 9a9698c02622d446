// A heap of objects of 56 bytes, and its snapshot. Arguments: how many, whether each also refers to a random
// earlier one, and the file, without which there is no snapshot.
#include <time.h>

#include "workload.h"

int rootward_write_snapshot(const char *path);

typedef struct Node {
  struct Node GC *next, *other;
  long values[4];
} Node;

Node GC *list;

int main(int argc, char **argv) {
  long count = argument(argc, argv, 1, 1000), is_tangled = argument(argc, argv, 2, 0), sample = count / 16 + 1;
  Node GC *GC *earlier = rootward_alloc_refs(sample);
  uint64_t random = 1;
  for (long index = 0; index < count; index++) {
    Node GC *node = NEW(Node, 2);
    node->next = list, list = node;
    if (!is_tangled) continue;
    earlier[index / 16] = node;
    node->other = earlier[next_random(&random) % (index / 16 + 1)];
  }
  struct timespec start, end;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &start);
  if (argc > 3 && rootward_write_snapshot(argv[3]) != 0) return 1;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &end);
  fprintf(stderr, "writing\t%f\n", end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) * 1e-9);
}

// Makes two-node cycles, then times dropping them all and collecting them.
// Prints the objects freed, and the CPU seconds on standard error. Argument: the number of cycles.
#include "workload.h"
#include <time.h>

long rootward_collect_cycles(void);

typedef struct Node {
  struct Node GC *other;
} Node;

static Node GC *GC *volatile held;

int main(int argc, char **argv) {
  long cycles = argument(argc, argv, 1, 1000000);
  held = rootward_alloc_refs(cycles);
  for (long i = 0; i < cycles; i++) {
    Node GC *first = NEW(Node, 1), GC *second = NEW(Node, 1);
    first->other = second, second->other = first;
    held[i] = first;
  }
  clock_t start = clock();
  held = 0;
  printf("%ld\n", rootward_collect_cycles());
  fprintf(stderr, "%f\n", (double)(clock() - start) / CLOCKS_PER_SEC);
}

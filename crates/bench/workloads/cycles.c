// Makes and drops two-node cycles with automatic collection off, then times one collection.
// Prints the objects freed, and the CPU seconds on standard error. Argument: the number of cycles.
#include "workload.h"
#include <time.h>

long rootward_collect_cycles(void);
void rootward_disable_cycle_collection(void);

typedef struct Node {
  struct Node GC *other;
} Node;

int main(int argc, char **argv) {
  rootward_disable_cycle_collection();
  for (long cycles = argument(argc, argv, 1, 1000000); cycles > 0; cycles--) {
    Node GC *first = NEW(Node, 1), *second = NEW(Node, 1);
    first->other = second, second->other = first;
  }
  clock_t start = clock();
  long freed = rootward_collect_cycles();
  fprintf(stderr, "collect\t%f\n", (double)(clock() - start) / CLOCKS_PER_SEC);
  printf("%ld\n", freed);
}

// Two threads, each of which keeps replacing the trees of a forest, so that nearly all it allocates lives long.
// Argument: the number of replacements by each.
#include "workload.h"
#include <pthread.h>

enum { TREES = 20000, DEPTH = 5 };

typedef struct Tree {
  struct Tree GC *left, *right;
  long value;
} Tree;

static Tree GC *build(int depth, long value) {
  Tree GC *tree = NEW(Tree, 2);
  tree->value = value;
  if (depth) tree->left = build(depth - 1, value + 1), tree->right = build(depth - 1, value + 2);
  return tree;
}

static void *work(void *replacements) {
  Tree GC *GC *forest = rootward_alloc_refs(TREES);
  uint64_t state = 1, sum = 0;
  for (long i = 0; i < (long)replacements; i++) forest[i < TREES ? i : next_random(&state) % TREES] = build(DEPTH, i);
  for (long i = 0; i < TREES; i++) sum += forest[i] ? forest[i]->left->right->value : 0;
  return (void *)sum;
}

int main(int argc, char **argv) {
  void *replacements = (void *)argument(argc, argv, 1, 300000), *theirs;
  pthread_t other;
  if (pthread_create(&other, 0, work, replacements)) return 1;
  long own = (long)work(replacements);
  pthread_join(other, &theirs);
  printf("%ld\n", own + (long)theirs);
}

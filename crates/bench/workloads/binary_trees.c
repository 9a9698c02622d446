// Many short-lived complete trees beside one that lasts. Argument: the depth.
#include "workload.h"

typedef struct Tree {
  struct Tree GC *left, *right;
} Tree;

static Tree GC *build(int depth) {
  Tree GC *left = depth ? build(depth - 1) : 0;
  Tree GC *right = depth ? build(depth - 1) : 0;
  Tree GC *tree = NEW(Tree, 2);
  tree->left = left;
  tree->right = right;
  return tree;
}

static long count(Tree GC *tree) { return tree->left ? 1 + count(tree->left) + count(tree->right) : 1; }

#ifdef FREE_BY_HAND
static void drop(Tree GC *tree) {
  if (tree->left) drop(tree->left), drop(tree->right);
  free((void *)tree);
}
#else
#define drop(tree)
#endif

static long build_and_count(int depth) {
  Tree GC *tree = build(depth);
  long nodes = count(tree);
  drop(tree);
  return nodes;
}

int main(int argc, char **argv) {
  int most = argument(argc, argv, 1, 18);
  printf("stretch %ld\n", build_and_count(most + 1));
  Tree GC *lasting = build(most);
  for (int depth = 4; depth <= most; depth += 2) {
    long nodes = 0;
    for (long trees = 1L << (most - depth + 4); trees > 0; trees--) nodes += build_and_count(depth);
    printf("depth %d %ld\n", depth, nodes);
  }
  printf("lasting %ld\n", count(lasting));
}

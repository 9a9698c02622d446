// The shape of Ellis, Kovac and Boehm's GCBench: trees built from the top, which stores young
// objects into older ones, and from the bottom, beside a lasting tree and an array of numbers.
// Argument: the depth of the lasting tree.
#include "workload.h"

enum { NUMBERS = 500000 };

typedef struct Node {
  struct Node GC *left, *right;
  int32_t depth, unused;
} Node;

static long nodes_at(int depth) { return (2L << depth) - 1; }

static Node GC *populate(Node GC *node, int depth) {
  node->depth = depth;
  if (depth > 0) {
    node->left = NEW(Node, 2);
    node->right = NEW(Node, 2);
    populate(node->left, depth - 1);
    populate(node->right, depth - 1);
  }
  return node;
}

static Node GC *build(int depth) {
  Node GC *left = depth ? build(depth - 1) : 0;
  Node GC *right = depth ? build(depth - 1) : 0;
  Node GC *node = NEW(Node, 2);
  node->left = left;
  node->right = right;
  node->depth = depth;
  return node;
}

// Reads one path only, so that the time goes to building.
static long descend(Node GC *node, long path) {
  long sum = 0;
  for (; node; path >>= 1) {
    sum += node->depth;
    node = path & 1 ? node->left : node->right;
  }
  return sum;
}

int main(int argc, char **argv) {
  int most = argument(argc, argv, 1, 17);
  printf("stretch %ld\n", descend(build(most + 2), 0));
  Node GC *lasting = populate(NEW(Node, 2), most);
  double GC *numbers = rootward_alloc_bytes(NUMBERS * sizeof(double));
  for (int i = 1; i < NUMBERS / 2; i++) numbers[i] = 1.0 / i;
  for (int depth = 4; depth <= most; depth += 2) {
    long trees = 2 * nodes_at(most + 2) / nodes_at(depth), sum = 0;
    for (long i = 0; i < trees; i++) sum += descend(populate(NEW(Node, 2), depth), i);
    for (long i = 0; i < trees; i++) sum += descend(build(depth), i);
    printf("depth %d %ld\n", depth, sum);
  }
  printf("lasting %ld %ld\n", descend(lasting, 0x5555), (long)(1 / numbers[1024]));
}

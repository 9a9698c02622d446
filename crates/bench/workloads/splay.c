// A splay tree of steady size whose nodes carry small trees: nearly all that is allocated lives
// long, and old objects are relinked all the time. Argument: the number of replacements.
#include "workload.h"
#include <limits.h>

enum { NODES = 8000, PAYLOAD_DEPTH = 4, LEAF_NUMBERS = 6 };

typedef struct Payload {
  struct Payload GC *left, *right;
  long GC *numbers;
} Payload;

typedef struct Node {
  struct Node GC *left, *right;
  Payload GC *payload;
  long key;
} Node;

static Node GC *root;

static Payload GC *make_payload(int depth, long key) {
  Payload GC *payload = NEW(Payload, 3);
  if (depth == 0) {
    payload->numbers = rootward_alloc_bytes(LEAF_NUMBERS * sizeof(long));
    payload->numbers[0] = key;
  } else {
    payload->left = make_payload(depth - 1, key);
    payload->right = make_payload(depth - 1, key + 1);
  }
  return payload;
}

// Sleator and Tarjan's top-down splay: brings the node nearest to `key` to the top.
static Node GC *splay(Node GC *top, long key) {
  Node GC *sides = NEW(Node, 3), *smaller = sides, *larger = sides;
  while (key != top->key) {
    Node GC *child = key < top->key ? top->left : top->right;
    if (!child) break;
    if (key < top->key) {
      if (key < child->key) {
        top->left = child->right, child->right = top, top = child;
        if (!top->left) break;
      }
      larger->left = top, larger = top, top = top->left;
    } else {
      if (key > child->key) {
        top->right = child->left, child->left = top, top = child;
        if (!top->right) break;
      }
      smaller->right = top, smaller = top, top = top->right;
    }
  }
  smaller->right = top->left, larger->left = top->right;
  top->left = sides->right, top->right = sides->left;
  return top;
}

static void insert(long key) {
  Node GC *node = NEW(Node, 3);
  node->key = key;
  node->payload = make_payload(PAYLOAD_DEPTH, key);
  if (root) {
    Node GC *top = splay(root, key);
    if (key > top->key) node->left = top, node->right = top->right, top->right = 0;
    else node->right = top, node->left = top->left, top->left = 0;
  }
  root = node;
}

static long remove_nearest(long key) {
  Node GC *top = splay(root, key);
  if (top->left) {
    root = splay(top->left, LONG_MAX);
    root->right = top->right;
  } else {
    root = top->right;
  }
  Payload GC *payload = top->payload;
  while (payload->right) payload = payload->right;
  return payload->numbers[0];
}

int main(int argc, char **argv) {
  long replacements = argument(argc, argv, 1, 150000);
  long long sum = 0;
  uint64_t state = 1;
  for (int i = 0; i < NODES; i++) insert(next_random(&state));
  for (long i = 0; i < replacements; i++) {
    insert(next_random(&state));
    sum += remove_nearest(next_random(&state));
  }
  printf("%lld\n", sum);
}

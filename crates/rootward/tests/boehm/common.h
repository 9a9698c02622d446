// What the programs of this folder share. They are written for Boehm's collector, and know nothing of Rootward.
#include <gc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NOINLINE __attribute__((noinline))
#define CHECK(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(1)))

typedef struct Node {
  struct Node *next;
  long value, copy;
} Node;

static NOINLINE Node *node(long value, Node *next) {
  Node *made = (Node *)GC_MALLOC(sizeof(Node));
  CHECK(made->next == 0 && made->value == 0);
  made->next = next, made->value = value, made->copy = ~value;
  return made;
}

// Whether a node is still the one that was made with this value.
static int holds(const void *object, long value) {
  return ((const Node *)object)->value == value && ((const Node *)object)->copy == ~value;
}

// Under stress each of these allocations collects, and takes the place of a node that was freed too early.
static NOINLINE void churn(void) {
  for (int i = 0; i < 3; i++) node(-1, 0);
}

// Makes all that is live old.
static NOINLINE void age(void) {
  GC_gcollect();
  churn();
}

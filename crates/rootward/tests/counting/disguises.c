// References that travel as integers or raw pointers. On AArch64, clang passes every small struct so.
#include "common.h"

typedef struct {
  Ref only;
} One;
typedef struct {
  Ref left, right;
} Two;
typedef struct {
  long tag;
  union {
    Ref object;
    long number;
  };
} Variant;
typedef struct {
  const char *start;
  long length;
} Slice;

NOINLINE static One one(long value) { return (One){node(value)}; }
NOINLINE static Two two(void) { return (Two){node(1), node(2)}; }
NOINLINE static Two flip(Two both) { return node(0), (Two){both.right, both.left}; }
NOINLINE static long digits(Two both, One last) {
  node(0);
  return both.left->value * 100 + both.right->value * 10 + last.only->value;
}

static void allocate(rootward_ref object, void *data) { node(0); }
NOINLINE static Ref with_destructor(void) {
  Ref made = node(0);
  return rootward_set_finalizer(made, allocate, 0), made;
}
NOINLINE static long beside(Ref dropped) { return (long)node(8); }

NOINLINE static void structs(void) {
  EQUAL(((Ref)beside(with_destructor()))->value, 8);
  EQUAL(digits(flip(two()), one(3)), 213);
  Two GC *boxed = rootward_alloc_refs(2);
  *boxed = two();
  One last = one(4);
  EQUAL(digits(*boxed, last), 124);
}

NOINLINE static Variant variant(long value) { return (Variant){1, {node(value)}}; }
NOINLINE static long number_of(Ref object) { return (long)object; }

NOINLINE static void unions(void) {
  Variant GC *from = rootward_alloc(sizeof(Variant), 2), *to = rootward_alloc(sizeof(Variant), 2);
  *from = variant(5);
  to->number = from->number;
  from->object = 0;
  rootward_collect();
  EQUAL(to->object->value, 5);
  to->number = 7;
  EQUAL(LIVE, 1);
  to->number = number_of(node(6));
  rootward_collect();
  EQUAL(to->object->value, 6);
}

NOINLINE static char GC *text(void) {
  char GC *made = rootward_alloc_bytes(8);
  strcpy((char *)made, "42");
  return made;
}
NOINLINE static const char *letters(char GC *string) { return (char *)string; }
NOINLINE static long parse(Slice slice) { return atol(slice.start); }

NOINLINE static void raw_pointers(void) {
  char copy[8];
  memcpy(copy, (char *)text(), sizeof copy);
  EQUAL(atol(copy), 42);
  EQUAL(atol(letters(text())), 42);
  EQUAL(parse((Slice){(char *)text(), 2}), 42);
  node(0);
  EQUAL(LIVE, 0);
}

// Lingering takes bounded room, though nothing allocates.
NOINLINE static void many_addresses(void) {
  Ref list = 0;
  for (int i = 0; i < 1000; i++) {
    Ref head = node(i);
    head->next = list, list = head;
  }
  while (list) {
    Ref rest = list->next;
    list->next = 0, number_of(list), list = rest;
  }
  EQUAL(LIVE, 64);
}

int main(void) {
  void (*const parts[])(void) = {structs, unions, raw_pointers, many_addresses};
  for (int part = 0; part < sizeof parts / sizeof *parts; part++) {
    parts[part]();
    rootward_collect();
    EQUAL(LIVE ? part : -1, -1);
  }
}

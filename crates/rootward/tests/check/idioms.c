/* Correct C, of which clang makes IR that resembles a lost root. Prints the checks that fail. */

#include <rootward.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GC ROOTWARD_GC
#define APART __attribute__((noinline)) static

typedef long GC *box;
typedef struct {
  box only;
} single;
typedef struct {
  long tag;
  box first, second;
} triple;

static volatile int ten = 10;

APART box new_box(long number) {
  box object = rootward_alloc_bytes(sizeof(long));
  *object = number;
  return object;
}

APART char GC *new_text(const char *text) {
  char GC *object = rootward_alloc_bytes(strlen(text) + 1);
  strcpy((char *)object, text);
  return object;
}

/* The optimizer merges the casts on both sides of the allocation. */
APART long concatenation(void) {
  char GC *head = new_text("4"), *tail = new_text("2");
  char GC *both = rootward_alloc_bytes(strlen((char *)head) + strlen((char *)tail) + 1);
  strcat(strcpy((char *)both, (char *)head), (char *)tail);
  return atol((char *)both);
}

/* It hoists the cast of `start` out of the loop. */
APART long pointer_difference(void) {
  long GC *start = rootward_alloc_bytes(10 * sizeof(long));
  for (long GC *at = start; at < start + ten; at++) {
    rootward_collect();
    *at = at - start;
  }
  return start[9] + 33;
}

APART long sum_by_value(triple copy) {
  rootward_collect();
  return *copy.first + *copy.second;
}

/* It passes the object itself `byval`, through a raw pointer. */
APART long object_passed_by_value(void) {
  box first = new_box(40), second = new_box(2);
  triple GC *object = rootward_alloc(sizeof(triple), 6);
  object->first = first;
  object->second = second;
  return sum_by_value(*object);
}

APART long sum_variadic(int count, ...) {
  va_list arguments;
  va_start(arguments, count);
  rootward_collect();
  triple copy = va_arg(arguments, triple);
  va_end(arguments);
  return *copy.first + *copy.second;
}

APART long variadic_struct(void) {
  triple value = {0, new_box(40), new_box(2)};
  return sum_variadic(1, value);
}

/* It copies such a struct as an integer. */
APART long struct_of_one_reference(void) {
  box value = new_box(42);
  single GC *from = rootward_alloc_refs(1);
  from->only = value;
  single kept = *from;
  single GC *to = rootward_alloc_refs(1);
  *to = kept;
  rootward_collect();
  return *to->only;
}

/* The expected value is an integer from the load to the exchange. */
APART long exchange_after_an_allocation(void) {
  box first = new_box(1);
  _Atomic(box) GC *cell = rootward_alloc_refs(1);
  atomic_store(cell, first);
  box expected = atomic_load(cell), wanted = new_box(42);
  atomic_compare_exchange_strong(cell, &expected, wanted);
  return *atomic_load(cell);
}

APART long address_as_a_hash(void) {
  box object = new_box(42);
  uintptr_t hash = (uintptr_t)object >> 3;
  rootward_collect();
  return hash ? *object : 0;
}

APART long bytes_through_the_stack(void) {
  char GC *text = new_text("42, and more");
  char buffer[16];
  memcpy(buffer, (char *)text, 13);
  rootward_collect();
  return atol(buffer);
}

#define RUN(check) \
  if (check() != 42) puts(#check)

int main(void) {
  RUN(concatenation);
  RUN(pointer_difference);
  RUN(object_passed_by_value);
  RUN(variadic_struct);
  RUN(struct_of_one_reference);
  RUN(exchange_after_an_allocation);
  RUN(address_as_a_hash);
  RUN(bytes_through_the_stack);
}

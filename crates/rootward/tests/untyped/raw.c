/* Objects are read and written through raw pointers, by the C library and by another module. */
#include <strings.h>

#include "common.h"

typedef void Sort(void *, size_t, size_t, int (*)(const void *, const void *));
Sort sort_with_buffer, sort_with_large_buffer, sort_with_array, sort_with_alloca, sort_with_words;
void copy_bytes(void *to, const void *from, size_t size);
void swap_bytewise(void *one, void *other, size_t size);
void rotate_pointers(void **array, size_t count, void (*between)(void));
void *element(void *base, size_t index);

static int compare(const void *one, const void *other) {
  return (int)((*(const Box *)one)->value - (*(const Box *)other)->value);
}

static int compare_and_allocate(const void *one, const void *other) {
  box(0);
  return compare(one, other);
}

static void sorts(void) {
  Sort *all[] = {qsort, sort_with_buffer, sort_with_large_buffer, sort_with_array, sort_with_alloca, sort_with_words};
  for (size_t i = 0; i < 2 * sizeof all / sizeof *all; i++) {
    Box GC *array = shuffled(12);
    all[i / 2]((void *)array, 12, sizeof(Box), i % 2 ? compare : compare_and_allocate);
    EXPECT(is_sorted(array, 12));
  }
  static Box global[12];
  Box local[12];
  for (int i = 0; i < 12; i++) global[i] = box(11 - i), local[i] = box(i * 5 % 12);
  qsort(global, 12, sizeof(Box), compare_and_allocate);
  qsort(local, 12, sizeof(Box), compare_and_allocate);
  for (int i = 0; i < 12; i++) EXPECT(global[i]->value == i && local[i]->value == i);
}

OPAQUE size_t one_word(void) { return sizeof(Box); }

static void *(*volatile copier)(void *, const void *, size_t) = memcpy;

static void swap_inlined(char *a, char *b, size_t size) {
  for (char byte; size--; a++, b++) byte = *a, *a = *b, *b = byte;
}

static void copies(void) {
  for (int way = 0; way < 7; way++) {
    Box GC *array = (Box GC *)old(40, ~0ull);
    array[0] = box(way);
    void *to = (void *)(array + 30), *from = (void *)array;
    switch (way) {
      case 0: copy_bytes(to, from, sizeof(Box)); break;
      case 1: swap_bytewise(to, from, sizeof(Box)); break;
      case 2: memcpy(to, from, one_word()); break;
      case 3: memmove(to, from, one_word()); break;
      case 4: bcopy(from, to, one_word()); break;
      case 6: swap_inlined(to, from, one_word()); break;
      case 5: copier(to, from, sizeof(Box)); break;
    }
    array[0] = 0;
    churn();
    EXPECT(array[30]->value == way);
  }
}

static void pinned(void) {
  Box GC *array = (Box GC *)old(40, ~0ull);
  Box *raw = (Box *)rootward_pin(array);
  churn();
  array[0] = box(5);
  copy_bytes(raw + 30, raw, sizeof(Box));
  array[0] = 0;
  rootward_unpin(raw);
  churn();
  EXPECT(array[30]->value == 5);
}

static void pointers(void) {
  Box GC *array = shuffled(6);
  rotate_pointers((void **)array, 6, churn);
  churn();
  EXPECT(array[5]->value == 0 && array[0]->value == 1);

  array = (Box GC *)rootward_alloc_refs(4);
  Box *third = element((void *)array, 2);
  Box made = box(9);
  *third = made;
  churn();
  EXPECT(array[2]->value == 9);
}

/* The callee is in this module, and allocates between two uses of its raw argument. */
static long sum_twice(const long *numbers) {
  long first = numbers[0];
  churn();
  return first + numbers[0];
}

struct slice { long *start; size_t length; };

OPAQUE long last_after_churn(struct slice *slice) {
  churn();
  return slice->start[slice->length - 1];
}

OPAQUE uintptr_t address_of(long GC *numbers, size_t index) { return (uintptr_t)numbers + index * sizeof(long); }

struct saved { uintptr_t address; };

OPAQUE long saved_after_churn(struct saved *saved) {
  churn();
  return *(long *)saved->address;
}

void view(struct slice *out, long *numbers);

static void addresses(void) {
  Box first = box(5), second = box(6);
  struct saved saved = {(uintptr_t)first};
  struct slice filled;
  view(&filled, (long *)second);
  EXPECT(saved_after_churn(&saved) == 5 && filled.start[0] == 6);
  EXPECT(first->value + second->value == 11);

  Box held = box(21);
  EXPECT(sum_twice((long *)held) == 42);
  struct slice slice = {(long *)(held = box(3)), 1};
  EXPECT(last_after_churn(&slice) == 3 && held->value == 3);

  long GC *numbers = (long GC *)rootward_alloc_bytes(16 * sizeof(long));
  numbers[9] = 7;
  long GC *ninth = (long GC *)address_of(numbers, 9);
  churn();
  EXPECT(*ninth == 7 && numbers[0] == 0);
}

int main(void) { sorts(), copies(), pinned(), pointers(), addresses(); }

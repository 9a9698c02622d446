/* What the programs of this folder share. Weak functions are opaque to the optimizer. */
#include <rootward.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GC ROOTWARD_GC
#define OPAQUE __attribute__((weak, noinline))
#define EXPECT(condition) ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))

struct number { long value; };
typedef struct number GC *Box;

OPAQUE Box box(long value) {
  Box made = (Box)rootward_alloc_bytes(sizeof(struct number));
  made->value = value;
  return made;
}

/* Under stress, this moves what is young and overwrites what has died. */
OPAQUE void churn(void) {
  for (int i = 0; i < 4; i++) box(-1);
}

/* An object that has left the nursery. */
OPAQUE void GC *old(size_t words, uint64_t mask) {
  void GC *object = rootward_alloc(words * 8, mask);
  rootward_collect();
  rootward_collect();
  return object;
}

/* An old array of young boxes: 0, 7, 14 and so on, modulo its length. */
OPAQUE Box GC *shuffled(int length) {
  Box GC *array = (Box GC *)old(length, ~0ull);
  for (int i = 0; i < length; i++) array[i] = box(i * 7 % length);
  return array;
}

OPAQUE int is_sorted(Box GC *array, int length) {
  churn();
  for (int i = 0; i < length; i++)
    if (array[i]->value != i) return 0;
  return 1;
}

/* A dynamic language's values, tagged and untagged by integer arithmetic. */

#include <rootward.h>
#include <stdio.h>

#ifdef NAN_BOXING
const char rootward_tags[] = "nan:0x7ffd";
#define PAIR 0x7ffd000000000000
#define TAG_BITS 0xffff000000000000
#else
const char rootward_tags[] = "low:1";
#define PAIR 1
#define TAG_BITS 7
#endif

typedef rootward_ref value;
#define BITS(value) ((uintptr_t)(value))
#define FIELDS(pair) ((value ROOTWARD_GC *)(BITS(pair) & ~(uintptr_t)TAG_BITS))

__attribute__((noinline)) static value cons(value head, value tail) {
  value ROOTWARD_GC *fields = rootward_alloc_refs(2);
  fields[0] = head;
  fields[1] = tail;
  return (value)(BITS(fields) | PAIR);
}

__attribute__((noinline)) static uintptr_t second_of(value word) {
  rootward_collect();
  return BITS(FIELDS(word)[0]);
}

__attribute__((noinline)) static void take(value word) {
  rootward_collect();
  printf("%d\n", word != 0);
}

int main(int count, char **arguments) {
  (void)arguments;
  value list = cons((value)(40 * 8), (value)16);
  if (count > 1) {
    /* The tag is gone from a word that the compiler cannot know to be a reference. */
    take(FIELDS(list));
    return 0;
  }
  /* An immediate that has the bits of a live address must stay as it is. */
  volatile uintptr_t address = BITS(list) & ~(uintptr_t)TAG_BITS;
  value holder = cons((value)address, list);
  value ROOTWARD_GC *untagged = FIELDS(list);
  rootward_collect();
  /* The counted heap moves nothing. */
  int has_moved = (BITS(list) & ~(uintptr_t)TAG_BITS) != address || rootward_stat(ROOTWARD_STAT_CYCLE_ENABLED);
  int is_kept = BITS(FIELDS(holder)[0]) == address;
  uintptr_t second = second_of((value)(BITS(list) + 8));
  printf("%ld\n", (long)(BITS(untagged[0]) + second) / 8 * has_moved * is_kept);
}

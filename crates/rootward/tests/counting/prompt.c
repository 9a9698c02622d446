// Objects die at their last use, or when the last memory that holds them lets go.
#include "common.h"
#include <setjmp.h>

typedef struct {
  Ref first;
  long number;
  Ref rest[40];
} Large;
typedef struct {
  Ref left, right;
} Two;

static Ref global;
static Large large_global;
static _Thread_local Ref local;
static volatile int three = 3;

NOINLINE static void put(Ref *slot, long value) { *slot = node(value); }
NOINLINE static void copy(void *to, const void *from, size_t bytes) { memmove(to, from, bytes); }
NOINLINE static Two two(void) { return (Two){node(1), node(2)}; }
NOINLINE static long replace_first(Large copy) { return copy.first = node(5), copy.first->value + copy.rest[39]->value; }
NOINLINE static Large large(void) {
  Large made = {node(1), 2};
  made.rest[39] = node(3);
  return three ? made : large_global;
}

NOINLINE static void values(void) {
  Ref first = node(1), second = node(2);
  EQUAL(LIVE, 2);
  EQUAL(first->value, 1);
  EQUAL(LIVE, 1);
  rootward_keep_alive(second);
  EQUAL(LIVE, 0);
  Ref right = two().right;
#ifdef __aarch64__
  node(0); // Both came as integers, and linger until an allocation.
#endif
  EQUAL(LIVE, 1);
  EQUAL(right->value, 2);
}

NOINLINE static void field_outlives_its_object(void) {
  global = node(1), global->next = node(2);
  Ref inner = global->next;
  global = 0;
  EQUAL(LIVE, 1);
  EQUAL(inner->value, 2);
}

NOINLINE static void memory(void) {
  put(&global, 1), put(&global, 2), put(&local, 3), put(&local, 4);
  EQUAL(LIVE, 2);
  global = local = 0;
  {
    Large made = large();
    EQUAL(replace_first(made), 8);
    EQUAL(LIVE, 2);
    copy(&large_global, &made, sizeof made);
  }
  EQUAL(large_global.first->value + large_global.rest[39]->value, 4);
  memset(&large_global, 0, sizeof large_global);
  EQUAL(LIVE, 0);
  for (int round = 0; round < three; round++) {
    Ref some[three];
    for (int i = 0; i < three; i++) put(&some[i], i);
    EQUAL(LIVE, 3);
  }
}

NOINLINE static void copies(void) {
  Ref GC *array = rootward_alloc_refs(4);
  for (int i = 0; i < 4; i++) array[i] = node(i);
  __builtin_memmove(array, array + 1, three * sizeof(Ref));
  EQUAL(LIVE, 4);
  EQUAL(array[0]->value * 100 + array[2]->value * 10 + array[3]->value, 133);
  __builtin_memset(array, 0, three * sizeof(Ref));
  EQUAL(LIVE, 2);
  *(long GC *)array = (long)node(7);
  EQUAL(LIVE, 3);
  EQUAL(array[0]->value, 7);
}

NOINLINE static void shapes(void) {
  uint64_t head[] = {1, 1}, element = 2;
  Ref GC *shaped = rootward_alloc_shaped(rootward_shape_new(65, head, 2, &element), 3);
  Ref GC *wide = rootward_alloc(64 * 8, 1ul << 63);
  shaped[0] = node(0), shaped[64] = node(1), shaped[70] = (Ref)wide, wide[63] = (Ref)shaped;
  EQUAL(rootward_collect_cycles(), 4);
}

NOINLINE static void raw_addresses(void) {
  char GC *text = rootward_alloc_bytes(32);
  strcpy((char *)text, "key=value");
  char *value = strchr((char *)text, '=') + 1;
  EQUAL(strcmp(value, "value"), 0);
  Ref GC *end = (Ref GC *)rootward_alloc_refs(3) + three;
  global = (Ref)end;
  EQUAL(LIVE, 1);
  global = 0;
}

NOINLINE static void atomics(void) {
  Ref expected = node(1);
  __atomic_store_n(&global, expected, __ATOMIC_SEQ_CST);
  EQUAL(__atomic_compare_exchange_n(&global, &expected, node(2), 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST), 1);
  EQUAL(__atomic_exchange_n(&global, 0, __ATOMIC_SEQ_CST)->value, 2);
}

NOINLINE static void computed_jumps(void) {
  static void *const steps[] = {&&grow, &&drop, &&grow, &&grow, &&done};
  void *const *step = steps;
  Ref list = node(0), spare = node(9);
  if (three == 4) goto drop;
  if (three == 5) goto done;
grow:;
  Ref head = node(spare->value);
  head->next = list, list = head;
  goto **++step;
drop:
  list = list->next;
  goto **++step;
done:
  EQUAL(LIVE, 3);
  rootward_keep_alive(list);
}

static jmp_buf landing;
NOINLINE static void jump(void) { longjmp(landing, 1); }
NOINLINE static void reentry(void) {
  Ref before = node(6);
  if (setjmp(landing)) {
    node(0);
    EQUAL(before->value, 6);
  } else {
    jump();
  }
}

NOINLINE static void by_hand(void) {
  Ref object = node(1);
  rootward_handle *handle = rootward_handle_new(object);
  rootward_retain(object);
  void *address = rootward_pin(object);
  rootward_release(rootward_handle_get(handle));
  rootward_handle_free(handle);
  EQUAL(LIVE, 1);
  rootward_unpin(address);
  Ref *words = calloc(2, sizeof(Ref));
  rootward_add_roots((rootward_ref *)words, 2);
  put(words + 1, 1), put(words + 1, 2);
  EQUAL(LIVE, 1);
  rootward_remove_roots((rootward_ref *)words);
}

int main(void) {
  void (*const parts[])(void) = {values,  field_outlives_its_object, memory,  copies, shapes, raw_addresses,
                                 atomics, computed_jumps,            reentry, by_hand};
  for (int part = 0; part < sizeof parts / sizeof *parts; part++) {
    parts[part]();
    EQUAL(LIVE ? part : -1, -1);
  }
}

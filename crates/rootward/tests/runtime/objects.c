// What languages need of a heap, from managed code.
#include "common.h"

static NOINLINE uintptr_t where(List node) { return (uintptr_t)rootward_address(node); }

static void handles(void) {
  rootward_handle *all[700];
  for (int i = 0; i < 700; i++) all[i] = rootward_handle_new(cons(i, 0));
  churn(3);
  for (int i = 0; i < 700; i += 2) rootward_handle_set(all[i], cons(-i, rootward_handle_get(all[i])));
  churn(3);
  for (int i = 0; i < 700; i++) {
    List list = rootward_handle_get(all[i]);
    CHECK(i % 2 ? list->value == i : list->value == -i && list->next->value == i);
    rootward_handle_free(all[i]);
  }
  rootward_collect();
  CHECK(STAT(LIVE_OBJECTS) == 0);
}

static void pins(void) {
  List pinned = range(3);
  Node *address = rootward_pin(pinned);
  rootward_pin(pinned);
  rootward_unpin(address);
  char GC *buffer = rootward_alloc_buffer(100);
  char *bytes = strcpy(rootward_address(buffer), "kept");
  churn(3);
  rootward_collect();
  CHECK(where(pinned) == (uintptr_t)address && is_range(pinned, 3));
  CHECK(rootward_address(buffer) == bytes && buffer[3] == 't');
  rootward_unpin(address);
  rootward_collect();
  CHECK(where(pinned) != (uintptr_t)address && is_range(pinned, 3));
}

static void root_ranges(void) {
  rootward_ref *words = calloc(50, sizeof *words);
  rootward_add_roots(words, 50);
  for (int i = 0; i < 50; i++) words[i] = range(i);
  churn(3);
  for (int i = 0; i < 50; i++) CHECK(is_range(words[i], i));
  rootward_remove_roots(words);
  rootward_collect();
  CHECK(STAT(LIVE_OBJECTS) == 0);
}

// Plain words hold an object's address, and must not be updated.
static void shapes(void) {
  typedef struct {
    uintptr_t plain[69];
    List last;
    struct {
      uintptr_t plain;
      List list;
    } elements[];
  } Shaped;
  const rootward_shape *shape = rootward_shape_new(70, (uint64_t[]){0, 1 << 5}, 2, (uint64_t[]){2});
  for (long count = 1; count <= 100000; count *= 10) {
    Shaped GC *object = rootward_alloc_shaped(shape, count);
    object->last = range(2);
    List list = object->elements[count - 1].list = range(4);
    uintptr_t address = object->plain[5] = object->elements[count - 1].plain = where(list);
    churn(3);
    rootward_collect();
    CHECK(is_range(object->last, 2) && is_range(object->elements[count - 1].list, 4));
    CHECK(object->plain[5] == address && object->elements[count - 1].plain == address);
  }
  List GC *long_record = rootward_alloc(800, 1ULL << 63);
  long_record[63] = range(5);
  churn(3);
  CHECK(is_range(long_record[63], 5));
}

static void hashes(void) {
  List GC *nodes = rootward_alloc_refs(200);
  uint64_t hashes[200];
  for (int i = 0; i < 200; i++) hashes[i] = rootward_identity_hash(nodes[i] = cons(i, 0)), churn(i % 50 == 0);
  rootward_collect();
  for (int i = 0; i < 200; i++) {
    CHECK(rootward_identity_hash(nodes[i]) == hashes[i] && nodes[i]->value == i);
    for (int j = 0; j < i; j++) CHECK(hashes[i] != hashes[j]);
  }
}

// Each value is the next key, and the table lists them in the order that is worst for a fixpoint.
static void ephemerons(void) {
  enum { COUNT = 300 };
  rootward_ref GC *table = rootward_alloc_refs(COUNT);
  List key = cons(0, 0);
  rootward_ref weak = rootward_weak_new(key);
  for (int i = 0; i < COUNT; i++) {
    List value = key;
    table[i] = rootward_ephemeron_new(key = cons(i + 1, 0), value);
  }
  churn(3);
  rootward_collect();
  CHECK(((List)rootward_weak_get(weak))->value == 0);
  for (int i = 0; i < COUNT; i++) CHECK(((List)rootward_ephemeron_value(table[i]))->value == i);
  rootward_keep_alive(key);
  rootward_collect();
  CHECK(!rootward_weak_get(weak));
  for (int i = 0; i < COUNT; i++) CHECK(!rootward_ephemeron_key(table[i]) && !rootward_ephemeron_value(table[i]));
}

static List resurrected;
static long finalized;

static void resurrect(rootward_ref object, void *data) {
  rootward_collect();
  CHECK(is_range(object, (long)data));
  resurrected = cons(finalized++, object);
}

static NOINLINE void abandon(long length) { rootward_set_finalizer(range(length), resurrect, (void *)length); }

static void finalizers(void) {
  List kept = range(2), cancelled = range(1);
  rootward_set_finalizer(kept, resurrect, (void *)2);
  rootward_set_finalizer(cancelled, resurrect, 0);
  rootward_set_finalizer(cancelled, 0, 0);
  abandon(5);
  churn(3);
  CHECK(finalized == 0 && STAT(PENDING_FINALIZERS) == 1);
  CHECK(rootward_run_finalizers() == 1 && is_range(resurrected->next, 5));
  rootward_keep_alive(kept);
  rootward_collect();
  CHECK(finalized == 2 && is_range(resurrected->next, 2));
  resurrected = 0;
  rootward_collect();
  CHECK(finalized == 2 && STAT(LIVE_OBJECTS) == 0);
}

static NOINLINE long sum_up_to(long GC *end, long count) {
  churn(2);
  rootward_collect();
  long sum = 0;
  while (count-- > 0) sum += *--end;
  return sum;
}

// Nothing but a pointer just past each object keeps it.
static void interior_pointers(void) {
  static long GC *volatile stored;
  for (long count = 1; count <= 1000000; count *= 10) {
    long GC *words = rootward_alloc_bytes(count * 8);
    for (long i = 0; i < count; i++) words[i] = 3;
    stored = words + count;
    churn(1);
    long GC *end = stored;
    stored = 0;
    CHECK(sum_up_to(end, count) == 3 * count);
  }
}

int main(int argc, char **argv) {
  SCENE(handles);
  SCENE(pins);
  SCENE(root_ranges);
  SCENE(shapes);
  SCENE(hashes);
  SCENE(ephemerons);
  SCENE(finalizers);
  SCENE(interior_pointers);
  return 2;
}

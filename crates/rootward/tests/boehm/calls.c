// Allocation, sizes, roots and statistics.
#include "common.h"
#include <gc/gc_typed.h>

static GC_hidden_pointer links[8];

// Has `links[index]` cleared when the object dies.
static void *watched(int index, void *object) {
  links[index] = GC_HIDE_POINTER(object);
  CHECK(GC_general_register_disappearing_link((void **)&links[index], object) == GC_SUCCESS);
  return object;
}

static void sizes(void) {
  static const size_t all[] = {0, 1, 8, 9, 16, 24, 25, 100, 2048, 2049, 20000, 40000, 1 << 20, 3 << 20};
  for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
    char *object = i % 2 ? GC_MALLOC(all[i]) : GC_MALLOC_ATOMIC(all[i]);
    CHECK((uintptr_t)object % 16 == 0 && GC_size(object) >= all[i] && GC_is_heap_ptr(object));
    CHECK(GC_base(object) == object && GC_base(object + all[i] / 2) == object && GC_base(object + all[i]) == object);
    memset(object, 1, all[i]);
  }
  int local;
  CHECK(!GC_base(&local) && !GC_base(links) && !GC_base(0) && !GC_is_heap_ptr(&local));
  void *aligned = GC_memalign(256, 40);
  CHECK((uintptr_t)aligned % 256 == 0 && GC_posix_memalign(&aligned, 64, 1) == 0 && (uintptr_t)aligned % 64 == 0);
  GC_FREE(aligned), GC_FREE(0);
  CHECK(!strcmp(GC_STRDUP("text"), "text") && !strcmp(GC_STRNDUP("text", 2), "te"));
  CHECK(!GC_MALLOC((size_t)-1 / 2) && !GC_MALLOC_ATOMIC((size_t)-1));
}

static void growth(void) {
  Node **array = 0;
  long count = 0;
  for (long capacity = 1; capacity < 1 << 19; capacity *= 3) {
    array = GC_REALLOC(array, capacity * sizeof *array);
    CHECK(capacity < 20 || !array[capacity - 1]);
    array[count] = node(count, 0), count++;
    for (long i = 0; i < count; i++) CHECK(holds(array[i], i));
  }
  array = GC_REALLOC(array, 2 * sizeof *array), age();
  CHECK(holds(array[1], 1) && !GC_REALLOC(array, 0));
  char *text = GC_REALLOC(GC_STRDUP("kept"), 5000);
  CHECK(!strcmp(text, "kept"));
}

typedef struct {
  Node *pointer;
  uintptr_t number;
} Mixed;

static Mixed *typed, *typed_array;
static uintptr_t *atomic;
static GC_hidden_pointer uncollectable;
static Node **added;

static NOINLINE void fill(void) {
  GC_word bitmap[1] = {1};
  GC_descr descriptor = GC_make_descriptor(bitmap, 2);
  typed = GC_malloc_explicitly_typed(sizeof(Mixed), descriptor);
  typed->pointer = node(1, 0), typed->number = (uintptr_t)watched(0, node(0, 0));
  typed_array = GC_calloc_explicitly_typed(100, sizeof(Mixed), descriptor);
  typed_array[99].pointer = node(2, 0), typed_array[98].number = (uintptr_t)watched(1, node(0, 0));
  atomic = GC_REALLOC(GC_MALLOC_ATOMIC(8), 800), *atomic = (uintptr_t)watched(2, node(0, 0));
  Node **root = GC_REALLOC(GC_MALLOC_UNCOLLECTABLE(8), 800);
  *root = watched(3, node(3, 0)), uncollectable = GC_HIDE_POINTER(root);
  added = calloc(4, sizeof *added);
  GC_add_roots(added, added + 4);
  added[3] = watched(4, node(4, 0));
}

static NOINLINE void look(void) {
  CHECK(holds(typed->pointer, 1) && holds(typed_array[99].pointer, 2) && holds(added[3], 4));
  CHECK(holds(*(Node **)GC_REVEAL_POINTER(uncollectable), 3));
  GC_FREE(GC_REVEAL_POINTER(uncollectable));
  GC_remove_roots(added, added + 4);
}

static void roots(void) {
  fill(), churn(), age();
  // Boehm's own collector may find a stale copy of any pointer on the stack, and Rootward does not.
  CHECK(getenv("ON_BOEHM") || !(links[0] || links[1] || links[2]));
  CHECK(links[3] && links[4]);
  look(), age();
  CHECK(getenv("ON_BOEHM") || !(links[3] || links[4]));
}

static void disabling(void) {
  GC_disable(), GC_disable(), GC_enable();
  GC_word before = GC_get_gc_no();
  size_t total = GC_get_total_bytes();
  watched(5, node(0, 0));
  for (int i = 0; i < 2000; i++) GC_MALLOC(10000);
  GC_gcollect();
  CHECK(GC_is_disabled() && GC_get_gc_no() == before && links[5]);
  CHECK(GC_get_total_bytes() - total >= 20000000 && GC_get_heap_size() >= 20000000);
  GC_enable(), GC_gcollect();
  CHECK(!GC_is_disabled() && GC_get_gc_no() > before && GC_get_free_bytes() <= GC_get_heap_size());
  GC_word size, since;
  GC_get_heap_usage_safe(&size, 0, 0, &since, 0);
  CHECK(size == GC_get_heap_size() && since < 100000 && GC_get_memory_use() < 15000000);
}

static int refusals;

static void *refuse(size_t bytes) { return refusals++, (void *)0; }

static void limits(void) {
  static void *dangling[200];
  GC_set_max_heap_size(GC_get_heap_size() + (48 << 20)), GC_set_oom_fn(refuse), GC_set_warn_proc(GC_ignore_warn_proc);
  // What has been freed is used again, whatever still points to it.
  for (int i = 0; i < 200; i++) CHECK(dangling[i] = GC_MALLOC_ATOMIC(2 << 20)), GC_FREE(dangling[i]);
  int count = 0;
  while (count < 200 && (dangling[count] = GC_MALLOC_ATOMIC(2 << 20))) count++;
  CHECK(count > 10 && count < 200 && refusals == 1);
  memset(dangling, 0, sizeof dangling);
  GC_reachable_here(dangling);
  GC_gcollect();
  CHECK(GC_MALLOC(2 << 20));
}

int main(void) {
  GC_INIT();
  sizes(), growth(), roots(), disabling(), limits();
  puts("done");
}

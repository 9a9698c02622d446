// What the inlined and the shared fast paths must leave to the runtime. Each case is in a loop, and so hot.
#include "common.h"

static volatile int rounds = 3;
static char GC *volatile held;
static int destroyed;

NOINLINE static void hold(char GC *word) { held = word; }
NOINLINE static void pass_through(char GC *volatile *slot) {
  for (int i = 0; i < rounds; i++) hold(*slot), hold(0);
}

// Every word looks like a header with a count, and none may be taken for one.
NOINLINE static void interior_pointers(long words) {
  static char GC *volatile inside;
  long GC *object = rootward_alloc_bytes(8 * words);
  for (long i = 0; i < words; i++) object[i] = 3L << 32 | 5;
  for (long offset = 0; offset <= 8 * words; offset += words < 40 ? 1 : 8) {
    inside = (char GC *)object + offset;
    pass_through(&inside);
  }
  EQUAL(LIVE, 1);
  for (long i = 0; i < words; i++) EQUAL(object[i], 3L << 32 | 5);
  inside = 0;
  EQUAL(LIVE, 0);
}

NOINLINE static void outside_the_heap(void) {
  static long plain[2] = {1};
  static char GC *volatile outside;
  outside = (char GC *)(char *)&plain[1];
  pass_through(&outside);
  EQUAL(plain[0], 1);
}

NOINLINE static Ref list_of(long length) {
  Ref list = 0;
  while (length > 0) {
    Ref head = node(length--);
    head->next = list, list = head;
  }
  return list;
}

// Each node dies before the next new one is made, which takes its cell.
NOINLINE static void a_map_reuses_the_cells_of_an_unshared_list(void) {
  Ref list = list_of(100000), mapped = 0;
  long heap = STAT(HEAP_BYTES), sum = 0;
  while (list) {
    long value = list->value;
    list = list->next;
    Ref head = node(2 * value);
    head->next = mapped, mapped = head;
  }
  EQUAL(STAT(PEAK_HEAP_BYTES), heap);
  EQUAL(STAT(CYCLE_SUSPECTS) + STAT(CYCLE_RUNS), 0);
  EQUAL(LIVE, 100000);
  for (; mapped; mapped = mapped->next) sum += mapped->value;
  EQUAL(sum, 100000L * 100001);
}

static void sees_its_field(rootward_ref object, void *data) { destroyed += ((Ref)object)->next != 0; }

// A field outlives an object that is shared, has a destructor, or is in a cycle.
NOINLINE static void fields_are_kept(void) {
  Ref list = list_of(6), shared = list->next->next->next;
  rootward_set_finalizer(list->next, sees_its_field, 0);
  for (long live = 6; list; list = list->next, live -= live > 3) EQUAL(LIVE, live);
  EQUAL(destroyed, 1);
  EQUAL(shared->next->next->value, 6);

  Ref ring = pair();
  for (int i = 0; i < rounds; i++) ring = ring->next;
  EQUAL(ring->value, 2);
  EQUAL(rootward_collect_cycles(), 2);
}

static Ref cons(Ref next) {
  Ref made = rootward_alloc(sizeof(Node), 3);
  made->next = next;
  return made;
}
static void tie(Ref from, Ref to) { from->next = to; }

// Inlining puts a retain next to a release, but only the release tells of the cycle.
NOINLINE static void cycles_stay_suspects(void) {
  for (int i = 0; i < rounds; i++) {
    Ref self = cons(0), first = cons(0), second = cons(first);
    tie(self, self), tie(first, second);
  }
  EQUAL(LIVE + STAT(CYCLE_COLLECTED), 2 + 3 * rounds);
  rootward_collect_cycles();
  EQUAL(LIVE, 0);
}

// The collector spares what a variable holds, but only as long as it does.
NOINLINE static void variables_hold_cycles(void) {
  hold((char GC *)pair());
  for (int i = 0; i < 100; i++) pair();
  rootward_collect_cycles();
  EQUAL(LIVE, 2);
  hold(0);
  EQUAL(rootward_collect_cycles(), 2);
}

int main(void) {
  outside_the_heap();
  if (!getenv("ROOTWARD_STRESS")) a_map_reuses_the_cells_of_an_unshared_list();
  outside_the_heap();
  for (long words = 1; words < 40; words++) interior_pointers(words);
  interior_pointers(1000), interior_pointers(20000);
  fields_are_kept();
  cycles_stay_suspects();
  variables_hold_cycles();
  return 0;
}

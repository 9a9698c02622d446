// When the cycle collector runs by itself, and what makes a suspect.
#include "common.h"

static Ref held;
static long external;

NOINLINE static long sum(Ref list) { return list ? list->value + sum(list->next) : 0; }
static void forget_external(rootward_ref object, void *data) { rootward_report_external_memory(-(1 << 20)), external--; }

int main(void) {
  EQUAL(STAT(CYCLE_THRESHOLD), 10000);
  rootward_ref bytes = rootward_alloc_bytes(8);
  rootward_retain(bytes), rootward_release(bytes);
  EQUAL(STAT(CYCLE_SUSPECTS), 0);
  rootward_keep_alive(bytes);

  // Neither building a list by moves nor reading it counts anything.
  Ref list = 0;
  for (int i = 0; i < 100; i++) {
    Ref head = node(i);
    head->next = list, list = head;
  }
  EQUAL(sum(list), 4950);
  EQUAL(STAT(CYCLE_SUSPECTS), 0);
  rootward_keep_alive(list);

  rootward_disable_cycle_collection();
  for (int i = 0; i < 30000; i++) pair();
  EQUAL(STAT(CYCLE_ENABLED) + STAT(CYCLE_RUNS), 0);
  rootward_enable_cycle_collection();
  for (int i = 0; i < 100000; i++) pair();
  EQUAL(STAT(CYCLE_COLLECTED) + LIVE, 260000);
  EQUAL(LIVE <= 20002, 1);

  // Every new node is a suspect, and reaches all the others.
  long runs = STAT(CYCLE_RUNS);
  held = node(0);
  for (int i = 0; i < 1000000; i++) {
    Ref head = node(i);
    head->next = held, held->other = head, held = head;
  }
  EQUAL(STAT(CYCLE_RUNS) - runs < 15, 1);
  held = 0;
  rootward_collect_cycles();
  EQUAL(STAT(CYCLE_THRESHOLD), 10000);

  // Few suspects that hold much memory, in the heap or outside it.
  for (int i = 0; i < 2000; i++) pair()->other = rootward_alloc_bytes(1 << 20);
  EQUAL(STAT(PEAK_HEAP_BYTES) < 100 << 20, 1);
  for (int i = 0; i < 2000; i++) {
    rootward_set_finalizer(pair(), forget_external, 0);
    rootward_report_external_memory(1 << 20), external++;
    EQUAL(external < 100, 1);
  }
}

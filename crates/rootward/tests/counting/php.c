// The garbage for which PHP 8.2's gc_collect_cycles() gives the same numbers.
#include "common.h"

static Ref held;
static rootward_ref weak;
static int destroyed, resolved;

static void count(rootward_ref object, void *data) { destroyed++; }
static void resurrect(rootward_ref object, void *data) { destroyed++, held = object; }
static void look(rootward_ref object, void *data) { resolved += rootward_weak_get(weak) != 0; }

static Ref pair_with(rootward_finalizer first, rootward_finalizer second) {
  Ref made = pair();
  rootward_set_finalizer(made, first, 0);
  rootward_set_finalizer(made->next, second, 0);
  return made;
}

static Ref tail(int length) {
  Ref head = node(length);
  head->next = length > 1 ? tail(length - 1) : 0;
  return head;
}

static void collect(const char *garbage) { printf("%s: %ld\n", garbage, (long)rootward_collect_cycles()); }

int main(void) {
  pair();
  collect("two nodes");
  rootward_disable_cycle_collection();
  pair();
  collect("disabled");
  rootward_enable_cycle_collection();

  Ref self = node(0);
  self->next = self;
  collect("self");

  pair()->other = tail(3);
  collect("tail");
  Ref GC *array = rootward_alloc_refs(2);
  array[0] = node(0), array[1] = node(1);
  pair()->other = (Ref)array;
  collect("array");
  pair()->other = held = tail(3);
  collect("held tail");
  EQUAL(held->next->next->value, 1);
  held = 0;

  pair_with(count, count);
  EQUAL(destroyed, 0);
  collect("destructors");
  EQUAL(destroyed, 2);

  pair_with(resurrect, count);
  collect("resurrected");
  EQUAL(held->value * 10 + held->next->value, 12);
  EQUAL(held->next->next == held, 1);
  held = 0;
  collect("dropped");
  EQUAL(destroyed, 4);

  weak = rootward_weak_new(pair_with(look, look));
  EQUAL(rootward_weak_get(weak) != 0, 1);
  collect("weak");
  EQUAL(resolved, 2);
  EQUAL(rootward_weak_get(weak) == 0, 1);
  weak = 0;
  EQUAL(LIVE, 0);
}

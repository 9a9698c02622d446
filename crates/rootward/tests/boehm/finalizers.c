// Finalizers and disappearing links. The counts are exact, which takes precise stacks.
#include "common.h"

static char order[64];
static GC_hidden_pointer short_link, long_link;
static Node *revived;

static void note(void *object, void *data) {
  CHECK(holds(object, ((Node *)object)->value) && (!data || holds(data, 'd')));
  Node *next = ((Node *)object)->next;
  churn();
  CHECK(!next || holds(next, next->value));
  order[strlen(order)] = ((Node *)object)->value;
}

static Node *noted(Node *object) { return GC_REGISTER_FINALIZER(object, note, 0, 0, 0), object; }

static void expect(const char *finalized) {
  for (int i = 0; i < 4; i++) GC_gcollect();
  if (strcmp(order, finalized)) fprintf(stderr, "%s, and not %s\n", order, finalized), exit(1);
  memset(order, 0, sizeof order);
}

static void revive(void *object, void *data) {
  CHECK(!short_link && long_link);
  revived = object;
}

static void count(void *object, void *counter) { ++*(long *)counter; }

static void notify(void) { strcat(order, order[0] ? "" : "!"); }

static NOINLINE void ordering(void) {
  noted(node('a', node('x', noted(node('b', noted(node('c', 0)))))));
  expect("abc");

  Node *cycle = noted(node('e', 0)), *itself = node('f', 0), *unordered = node('g', node('g', 0));
  cycle->next = cycle, itself->next = itself, unordered->next->next = unordered;
  GC_REGISTER_FINALIZER_IGNORE_SELF(itself, note, 0, 0, 0);
  expect("f");
  GC_REGISTER_FINALIZER_NO_ORDER(unordered, note, 0, 0, 0);
  GC_REGISTER_FINALIZER_NO_ORDER(unordered->next, note, 0, 0, 0);
  expect("gg");
}

static NOINLINE void replacing(void) {
  Node *object = noted(node('h', 0)), *cancelled = noted(node('i', 0)), *freed = noted(node('j', 0));
  GC_finalization_proc old;
  void *old_data = &old;
  GC_REGISTER_FINALIZER(object, note, node('d', 0), &old, &old_data);
  CHECK(old == note && !old_data);
  GC_REGISTER_FINALIZER(cancelled, 0, 0, 0, 0), GC_FREE(freed);
  churn(), expect("");
  GC_reachable_here(object);
  expect("h");
}

static NOINLINE void linking(void) {
  Node *object = node('k', 0);
  short_link = long_link = GC_HIDE_POINTER(object);
  GC_hidden_pointer *inner = GC_MALLOC_ATOMIC(16);
  CHECK(GC_general_register_disappearing_link((void **)inner, object) == GC_SUCCESS);
  CHECK(GC_general_register_disappearing_link((void **)inner, object) == GC_DUPLICATE);
  CHECK(GC_move_disappearing_link((void **)inner, (void **)&short_link) == GC_SUCCESS);
  CHECK(GC_move_disappearing_link((void **)inner, (void **)&short_link) == GC_NOT_FOUND);
  CHECK(GC_register_long_link((void **)&long_link, object) == GC_SUCCESS);
  inner[0] = inner[1] = 1;
  GC_general_register_disappearing_link((void **)inner + 1, object);
  CHECK(GC_unregister_disappearing_link((void **)inner + 1) && !GC_unregister_disappearing_link((void **)inner + 1));
  // A link in an object that dies must not be written later, when its memory is another's.
  GC_general_register_disappearing_link((void **)&node(0, 0)->copy, object);
  age();
  Node *later = node(1, node(2, node(3, 0)));
  GC_REGISTER_FINALIZER(object, revive, 0, 0, 0);
  expect("");
  CHECK(holds(revived, 'k') && long_link && inner[0] && inner[1]);
  revived = 0, expect("");
  CHECK(!long_link && holds(later, 1) && holds(later->next, 2) && holds(later->next->next, 3));
}

static NOINLINE void on_demand(void) {
  GC_set_finalize_on_demand(1), GC_set_finalizer_notifier(notify);
  noted(node('l', 0));
  expect("!");
  GC_set_finalizer_notifier(0);
  CHECK(GC_should_invoke_finalizers() && GC_invoke_finalizers() == 1 && !GC_should_invoke_finalizers());
  expect("l");
  GC_set_finalize_on_demand(0);
}

// Allocation alone has finalizers run.
static NOINLINE void unasked(void) {
  static long finalized;
  for (long i = 0; finalized < 100; i++) {
    GC_REGISTER_FINALIZER(GC_MALLOC(200), count, &finalized, 0, 0);
    CHECK(i < 1000000);
  }
}

int main(void) {
  GC_INIT();
  ordering(), replacing(), linking(), on_demand(), unasked();
  puts("done");
}

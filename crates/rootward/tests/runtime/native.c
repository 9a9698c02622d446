// Native code, compiled with no help: first as it should be, then with each of the usual mistakes.
#define ROOTWARD_NATIVE
#include "common.h"

static rootward_handle *old_node(void) {
  rootward_handle *handle = rootward_handle_new(cons(1, 0));
  rootward_collect();
  return handle;
}

static void barriered_store(void) {
  rootward_handle *old = old_node();
  List young = cons(2, 0);
  rootward_store(rootward_handle_get(old), 0, young);
  rootward_collect();
  CHECK(is_range(rootward_handle_get(old), 2));
}

static void missed_barrier(void) {
  rootward_handle *old = old_node();
  List young = cons(2, 0);
  ((List)rootward_handle_get(old))->next = young;
  rootward_collect();
}

static void stale_reference(void) {
  List unrooted = cons(2, 0);
  rootward_store(rootward_handle_get(old_node()), 0, unrooted);
  rootward_collect();
}

int main(int argc, char **argv) {
  SCENE(barriered_store);
  SCENE(missed_barrier);
  SCENE(stale_reference);
  return 2;
}

// The runtime's calls under a tag scheme. SCHEME declares it, with TAG and without IMMEDIATE.
#include "common.h"

const char rootward_tags[] = SCHEME;

static NOINLINE rootward_ref box(long value) {
  long GC *object = rootward_alloc(16, 1);
  object[1] = value;
  return (char GC *)object + TAG;
}

static long unbox(rootward_ref word) { return ((long *)rootward_address(word))[1]; }

static void note(rootward_ref object, void *seen) { *(long *)seen = unbox(object); }

static void tagged_words(void) {
  rootward_ref outer = box(1), doomed = box(2);
  rootward_collect();
  rootward_store(outer, 0, box(3));
  uintptr_t lookalike = (uintptr_t)rootward_address(doomed) | IMMEDIATE;
  rootward_handle *immediate = rootward_handle_new((rootward_ref)lookalike);
  rootward_ref weak = rootward_weak_new(outer);
  uint64_t hash = rootward_identity_hash(outer);
  long seen = 0;
  rootward_set_finalizer(doomed, note, &seen);
  churn(3);
  rootward_collect();
  CHECK(seen == 2 && (uintptr_t)rootward_handle_get(immediate) == lookalike);
  CHECK(!rootward_address(rootward_handle_get(immediate)));
  CHECK(unbox(rootward_load(outer, 0)) == 3 && rootward_weak_get(weak) == outer);
  CHECK(rootward_identity_hash(outer) == hash);
}

int main(int argc, char **argv) {
  SCENE(tagged_words);
  return 2;
}

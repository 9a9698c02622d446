/* What the program can no longer reach is not kept, and the optimizer knows that allocation runs hooks. */
#include "common.h"

static void GC *cache;
static int calls;
static void drop_cache(size_t bytes, void *data) { calls++, cache = 0; }

OPAQUE void fill(void GC **out) { *out = rootward_alloc_bytes(20 << 20); }
static void use_and_forget(void) {
  void GC *variables[2];
  fill(&variables[1]);
}

static void replace(void GC *GC *holder) {
  *holder = 0;
  *holder = rootward_alloc_bytes(20 << 20);
}

int main(void) {
  rootward_set_max_heap(32 << 20);
  use_and_forget();
  void GC *GC *holder = (void GC *GC *)rootward_alloc_refs(1);
  for (volatile int i = 0; i < 3; i++) replace(holder);
  *holder = 0;
  rootward_keep_alive(holder);

  rootward_set_oom_hook(drop_cache, 0);
  calls = 0;
  cache = rootward_alloc_bytes(20 << 20);
  *holder = rootward_alloc_bytes(20 << 20);
  EXPECT(calls == 1 && !cache);
}

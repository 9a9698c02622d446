// The contract's calls with no collector: nothing moves and nothing is freed.
#include <stdint.h>
#include <stdlib.h>

void *rootward_alloc_bytes(uint64_t bytes) {
  void *object = calloc(1, bytes ? bytes : 1);
  if (!object) abort();
  return object;
}

void *rootward_alloc(uint64_t bytes, uint64_t ref_mask) {
  (void)ref_mask;
  return rootward_alloc_bytes(bytes);
}

void *rootward_alloc_refs(uint64_t count) { return rootward_alloc_bytes(count * 8); }

void rootward_collect(void) {}

uint64_t rootward_collect_cycles(void) { return 0; }

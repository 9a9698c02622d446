// The allocation calls on Boehm's collector in its default settings. They are inlined into the workload.
#include "../workloads/workload.h"
#include <gc.h>

__attribute__((constructor)) static void start(void) { GC_INIT(); }

void GC *rootward_alloc_bytes(uint64_t bytes) { return (void GC *)__builtin_memset(GC_malloc_atomic(bytes), 0, bytes); }

void GC *rootward_alloc_refs(uint64_t count) { return (void GC *)GC_malloc(count * 8); }

void GC *rootward_alloc(uint64_t bytes, uint64_t ref_mask) {
  return ref_mask ? (void GC *)GC_malloc(bytes) : rootward_alloc_bytes(bytes);
}

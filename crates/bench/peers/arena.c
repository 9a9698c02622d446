// The allocation calls on a bump pointer with no header, no limit check and no freeing.
#include "../workloads/workload.h"
#include <sys/mman.h>

static const size_t RESERVED = 1ul << 33;
static char *cursor;

__attribute__((constructor)) static void start(void) {
  cursor = mmap(NULL, RESERVED, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (cursor == MAP_FAILED) abort();
  madvise(cursor, RESERVED, MADV_HUGEPAGE);
}

void GC *rootward_alloc_bytes(uint64_t bytes) {
  char *object = cursor;
  cursor += (bytes + 7) & -8;
  return (void GC *)object;
}

void GC *rootward_alloc_refs(uint64_t count) { return rootward_alloc_bytes(count * 8); }

void GC *rootward_alloc(uint64_t bytes, uint64_t ref_mask) { return rootward_alloc_bytes(bytes); }

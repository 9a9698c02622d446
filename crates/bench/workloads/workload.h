// What every workload shares: the allocation calls, and its size from the command line.
// Compile one with `clang-22 -O2 -Xclang -disable-llvm-passes -S -emit-llvm`.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define NOINLINE __attribute__((noinline))

// With PLAIN, a workload is a program for Boehm's collector.
#ifdef PLAIN
#include <gc.h>
#define GC
#define rootward_alloc(bytes, ref_mask) ((ref_mask) ? GC_malloc(bytes) : rootward_alloc_bytes(bytes))
#define rootward_alloc_refs(count) GC_malloc(8 * (count))
static inline void *rootward_alloc_bytes(uint64_t bytes) { return __builtin_memset(GC_malloc_atomic(bytes), 0, bytes); }
#else
#define GC __attribute__((address_space(1)))
void GC *rootward_alloc(uint64_t bytes, uint64_t ref_mask);
void GC *rootward_alloc_refs(uint64_t count);
void GC *rootward_alloc_bytes(uint64_t bytes);
void rootward_collect(void);
#endif

// A zeroed `type` whose first `references` fields are references.
#define NEW(type, references) ((type GC *)rootward_alloc(sizeof(type), (1u << (references)) - 1))

static inline long argument(int argc, char **argv, int index, long otherwise) {
  return index < argc ? strtol(argv[index], NULL, 10) : otherwise;
}

// 31 bits of Knuth's linear congruential generator.
static inline long next_random(uint64_t *state) {
  *state = *state * 6364136223846793005u + 1442695040888963407u;
  return *state >> 33;
}

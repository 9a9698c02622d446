// What every generated C or C++ program starts with. REFERENCE selects the build that never collects,
// and PLAIN a program for Boehm's collector.
#define _GNU_SOURCE 1
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifdef REFERENCE
#define GC
#define MUSTTAIL
#define CONVENTION(name)
#else
#ifdef PLAIN
#define GC
#else
#define GC __attribute__((address_space(1)))
#endif
#define MUSTTAIL __attribute__((musttail))
#define CONVENTION(name) __attribute__((name))
#endif

// Where a target lacks a convention, another of its own stands in.
#ifdef __aarch64__
#define regcall aarch64_vector_pcs
#define vectorcall aarch64_vector_pcs
#endif

#ifdef NO_STRICT_ALIASING
#define ALIAS
#else
#define ALIAS __attribute__((may_alias))
#endif

// C++ has no assignment of a struct in another address space.
#ifdef __cplusplus
#define ASSIGN(to, from) __builtin_memmove(&(to), &(from), sizeof(to))
extern "C" {
#else
#define ASSIGN(to, from) ((to) = (from))
#endif
void GC *rootward_alloc(size_t bytes, uint64_t ref_mask);
void GC *rootward_alloc_refs(size_t count);
void GC *rootward_alloc_bytes(size_t bytes);
void rootward_collect(void);
int dprintf(int file, const char *format, ...);
#if defined(PLAIN) && defined(REFERENCE)
#define GC_malloc(bytes) calloc(1, bytes)
#define GC_malloc_uncollectable GC_malloc
#define GC_realloc realloc
#define GC_free free
#elif defined(PLAIN)
void *GC_malloc(size_t bytes), *GC_malloc_atomic(size_t bytes), *GC_malloc_uncollectable(size_t bytes);
void *GC_realloc(void *object, size_t bytes), GC_free(void *object), GC_gcollect(void);
#define rootward_alloc(bytes, ref_mask) GC_malloc(bytes)
#define rootward_alloc_refs(count) GC_malloc(8 * (count))
static inline void *cleared_atomic(size_t bytes) { return memset(GC_malloc_atomic(bytes), 0, bytes); }
#define rootward_alloc_bytes cleared_atomic
#define rootward_collect GC_gcollect
#endif
#ifdef __cplusplus
}
#endif

typedef struct node GC *ref;
struct node {
  long value;
  ref left, right;
};

// The heap aligns to eight bytes only.
typedef __int128 wide __attribute__((aligned(8)));

// The types in which words are copied. Clang lets `void *` alias every pointer.
typedef long ALIAS any_long;
typedef double ALIAS any_double;
typedef __int128 ALIAS any_wide __attribute__((aligned(8)));
typedef long ALIAS any_longs __attribute__((vector_size(16), aligned(8)));
typedef float ALIAS any_floats __attribute__((vector_size(16), aligned(8)));
typedef char ALIAS any_chars __attribute__((vector_size(32), aligned(8)));
typedef void *any_pointer;

// Four structs in one object, given the mask of one.
#define FOUR(type, mask) \
  ((type GC *)rootward_alloc(4 * sizeof(type), (mask) * WORD_AFTER(type, 0) + (mask) * WORD_AFTER(type, 1) + \
                                               (mask) * WORD_AFTER(type, 2) + (mask) * WORD_AFTER(type, 3)))
#define WORD_AFTER(type, count) (1ul << sizeof(type) / 8 * (count))
#define WORD_OF(type, field) (1ul << offsetof(type, field) / 8)

static inline ref make_here(long value) {
  ref made = (ref)rootward_alloc(sizeof(struct node), 6);
  made->value = value;
  return made;
}

static inline ref child(ref parent) { return parent && parent->left ? parent->left : parent; }

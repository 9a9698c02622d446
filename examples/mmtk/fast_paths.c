/* What Rootward inlines into the program. The structs are those of src/binding, and the
 * header is that of src/object.rs. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

extern __thread __attribute__((tls_model("initial-exec"))) struct {
  uintptr_t cursor, limit;
  _Atomic uintptr_t may_run;
} mmtk_thread;

/* A write needs the barrier only if it is within `size` bytes of `start`, which is never under Immix. */
extern __attribute__((visibility("hidden"))) struct {
  uintptr_t start, size;
  const uint8_t *unlogged;
  /* 1 if a reference may point into its object, so that its address does not lead to the object's bit. */
  uintptr_t has_interior_pointers;
} mmtk_barrier;

__attribute__((cold)) void mmtk_log_object(void *object);

enum { RECORD = 0, REFS = 1 << 8, BYTES = 2 << 8, MAX_WORDS = 48 };

static inline void *bump(size_t words, uintptr_t header) {
  uintptr_t start = mmtk_thread.cursor, end = start + 8 + 8 * words;
  if (__builtin_expect(words - 1 >= MAX_WORDS || end > mmtk_thread.limit, 0)) return NULL;
  mmtk_thread.cursor = end;
  *(uintptr_t *)start = header;
  return (uintptr_t *)start + 1;
}

void *rootward_fast_alloc(size_t bytes, uint64_t mask) {
  size_t words = (bytes + 7) / 8;
  return bump(words, RECORD | words << 10 | (mask & ((1ull << bytes / 8 % 64) - 1)) << 16);
}
void *rootward_fast_alloc_refs(size_t count) { return bump(count, REFS | count << 16); }
void *rootward_fast_alloc_bytes(size_t bytes) { return bump((bytes + 7) / 8, BYTES | (bytes + 7) / 8 << 16); }

/* MMTk's object barrier. A write through a raw pointer has a null object, which was exposed instead. */
static inline void log_object(void *object) {
  uintptr_t address = (uintptr_t)object;
  if (address - mmtk_barrier.start >= mmtk_barrier.size) return;
  uintptr_t is_unlogged = mmtk_barrier.unlogged[address >> 6] >> (address >> 3 & 7);
  if (__builtin_expect((is_unlogged | mmtk_barrier.has_interior_pointers) & 1, 0)) mmtk_log_object(object);
}

void rootward_fast_after_store(void **slot, void *value, void *object) { log_object(object); }
void rootward_fast_after_write(void *start, size_t bytes, void *object) { log_object(object); }
void rootward_fast_expose(void *object) { log_object(object); }

bool rootward_fast_poll(void) { return !mmtk_thread.may_run; }

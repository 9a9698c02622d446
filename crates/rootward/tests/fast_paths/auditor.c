/* A moving collector that needs all three barriers, and stops if one is missed.
 *
 * A collection copies each object that is not pinned, and ruins the old copy. It updates only the roots, and
 * leaves the fields to the barrier on reads. It also compares each field with what the last one left there:
 * a change must have been announced before, and a new reference after. */

#include <rootward_roots.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORDS = 1 << 24, BEFORE = 1, AFTER = 2 };

typedef struct {
  size_t at, words;
  uint64_t mask;
  bool is_new, is_exposed;
  long pinned_in, reached_in;
} object;

static uintptr_t heap[WORDS], known[WORDS];
static unsigned char seen[WORDS];
/* For each word, its object and its distance from the start of that copy. */
static struct { uint32_t object, index; } owners[WORDS];
static object objects[WORDS / 8];
static size_t used, count, reached[WORDS / 8], reached_count;
static long collections, taken;

static void stop(const char *reason) {
  fprintf(stderr, "auditor: %s\n", reason);
  abort();
}

static size_t index_of(const void *address) { return ((uintptr_t)address - (uintptr_t)heap) / 8; }
static object *owner(const void *address) {
  return index_of(address) < used ? &objects[owners[index_of(address)].object] : NULL;
}
static bool is_reference(const object *of, size_t word) { return word < of->words && of->mask >> word % 64 & 1; }

/* A spare word follows each object, for a pointer just past it. */
static void place(object *placed) {
  if (used + placed->words >= WORDS) stop("out of memory");
  placed->at = used;
  for (size_t i = 0; i <= placed->words; i++, used++)
    owners[used].object = placed - objects, owners[used].index = i;
}

static uintptr_t current(uintptr_t word) {
  void *address = rootward_roots_address(word);
  object *target = owner(address);
  return target ? word + 8 * (target->at + owners[index_of(address)].index - index_of(address)) : word;
}

static void mark(void *start, size_t bytes, void *base, int what) {
  if (bytes && base && owner(start) != owner(base)) stop("an address is not in its object");
  for (size_t i = index_of(start); bytes && i < used && i <= index_of((char *)start + bytes - 1); i++) {
    if (what == BEFORE && !(seen[i] & BEFORE) && heap[i] != known[i]) continue;
    seen[i] |= what;
  }
}

void sees_overwrite(void *start, size_t bytes, void *base) { mark(start, bytes, base, BEFORE); }
void sees_write(void *start, size_t bytes, void *base) { mark(start, bytes, base, AFTER); }

void sees_read(void *start, size_t bytes, void *base) {
  for (size_t i = index_of(start); i < used && i < index_of((char *)start + bytes); i++)
    if (is_reference(owner(&heap[i]), owners[i].index)) known[i] = current(known[i]), heap[i] = current(heap[i]);
}

void *sees_load(void **slot, void *value, void *base) {
  return owner(slot) ? (void *)current((uintptr_t)value) : value;
}

void sees_exposure(void *base) {
  object *exposed = owner(base);
  if (!exposed) return;
  exposed->is_exposed = true;
  sees_read(&heap[exposed->at], 8 * exposed->words, base);
}

static void reach(uintptr_t word) {
  object *target = owner(rootward_roots_address(word));
  if (target && target->reached_in != collections)
    target->reached_in = collections, reached[reached_count++] = target - objects;
}

static void find(uintptr_t *root, unsigned flags, void *data) {
  reach(*root);
  object *pinned = flags & ROOTWARD_ROOTS_PINNING ? owner(rootward_roots_address(*root)) : NULL;
  if (pinned) pinned->pinned_in = collections;
  /* The callee may hold copies of its fields. */
  for (size_t i = 0; pinned && i < pinned->words; i++) {
    object *field = is_reference(pinned, i) ? owner(rootward_roots_address(heap[pinned->at + i])) : NULL;
    if (field) field->pinned_in = collections;
  }
}

static void update(uintptr_t *root, unsigned flags, void *data) { *root = current(*root); }

static void audit(object *checked) {
  for (size_t word = 0, i = checked->at; word < checked->words; word++, i++) {
    if (!is_reference(checked, word)) continue;
    reach(heap[i]);
    if (checked->is_new || checked->is_exposed || heap[i] == known[i]) continue;
    if (!(seen[i] & BEFORE)) stop("a field was overwritten with no barrier before");
    if (!(seen[i] & AFTER) && owner(rootward_roots_address(heap[i]))) stop("a reference was stored with no barrier after");
  }
}

void rootward_collect(void) {
  collections++, reached_count = 0;
  rootward_roots_visit_stack(NULL, NULL, find, NULL);
  rootward_roots_visit_globals(find, NULL);
  rootward_roots_visit_thread_locals(find, NULL);
  for (size_t i = 0; i < reached_count; i++) audit(&objects[reached[i]]);
  for (size_t i = 0; i < reached_count; i++) {
    object *live = &objects[reached[i]];
    size_t old = live->at, bytes = 8 * live->words;
    if (live->pinned_in != collections) {
      place(live);
      memcpy(&heap[live->at], &heap[old], bytes);
      memset(&heap[old], 0xdb, bytes);
      live->is_exposed = false;
    }
    live->is_new = false;
    memcpy(&known[live->at], &heap[live->at], bytes);
    memset(&seen[live->at], 0, live->words);
  }
  rootward_roots_visit_stack(NULL, NULL, update, NULL);
  rootward_roots_visit_globals(update, NULL);
  rootward_roots_visit_thread_locals(update, NULL);
}

static void *make(size_t bytes, uint64_t mask) {
  object *made = &objects[count++];
  *made = (object){.words = (bytes + 7) / 8, .mask = mask, .is_new = true};
  place(made);
  return &heap[made->at];
}

/* Two allocations of three take the fast path, and the third collects. */
void *take(size_t bytes, uint64_t mask) { return ++taken % 3 ? make(bytes, mask) : NULL; }

void *rootward_alloc(size_t bytes, uint64_t mask) {
  rootward_collect();
  return make(bytes, mask);
}
void *rootward_alloc_refs(size_t words) { return rootward_alloc(8 * words, UINT64_MAX); }
void *rootward_alloc_bytes(size_t bytes) { return rootward_alloc(bytes, 0); }

__attribute__((destructor)) static void finish(void) {
  if (!taken || !collections) stop("the fast or the slow path was never taken");
}

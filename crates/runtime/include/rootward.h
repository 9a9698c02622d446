/* Rootward's runtime. Every call exists on both heaps; docs/runtime.md is the reference.
 *
 * Managed C goes through `rootward build`, or clang with the plugin, which finds its references.
 * Native C is compiled in any other way (with clang, define ROOTWARD_NATIVE). There a rootward_ref
 * is good only until the next call that can collect: keep it in a handle, or pin it.
 *
 * On the counted heap arguments are borrowed and results are owned, so native code releases every
 * rootward_ref that it is given as a result. */

#ifndef ROOTWARD_H
#define ROOTWARD_H

#include <stddef.h>
#include <stdint.h>

/* `struct node ROOTWARD_GC *next` is a reference. */
#if defined(__clang__) && !defined(ROOTWARD_NATIVE)
#define ROOTWARD_GC __attribute__((address_space(1)))
#else
#define ROOTWARD_GC
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* A reference, null, or an immediate. Allocators return untagged addresses; every other call takes
 * and returns words as they are. */
typedef void ROOTWARD_GC *rootward_ref;

/* ---- Allocation. Memory is zeroed and 8-aligned. Each of these can collect. ---- */

/* Word i is a reference if bit i of `ref_mask` is set. */
rootward_ref rootward_alloc(size_t bytes, uint64_t ref_mask);
rootward_ref rootward_alloc_refs(size_t count);
rootward_ref rootward_alloc_bytes(size_t bytes);
/* Holds no references and never moves. */
rootward_ref rootward_alloc_buffer(size_t bytes);

/* A head followed by any number of equal elements. Word i of either is a reference if bit i % 64
 * of refs[i / 64] is set; a null `refs` means none. The masks are copied, and shapes last forever. */
typedef struct rootward_shape rootward_shape;
const rootward_shape *rootward_shape_new(size_t head_words, const uint64_t *head_refs,
                                         size_t element_words, const uint64_t *element_refs);
rootward_ref rootward_alloc_shaped(const rootward_shape *shape, size_t elements);
/* An array of structs, each a whole number of words, of which word i is a reference if bit i is set. */
rootward_ref rootward_alloc_array(size_t count, size_t element_bytes, uint64_t element_mask);

/* A shape whose elements are words, and whose references depend on the object's content, as in a
 * tagged union. Bit i of the tracer's result is set if word `first_word + i` is a reference now;
 * `first_word` is a multiple of 64. Collections call it on any thread. It reads nothing of the heap
 * but the object's other words, and calls nothing that uses the heap. Not for the counted heap. */
typedef uint64_t (*rootward_tracer)(const void *object, size_t first_word);
const rootward_shape *rootward_shape_traced(rootward_tracer tracer);

/* A new object, as from the allocator of that name, that starts with as much of `object` as fits,
 * and has its tag. `object` came from the same allocator with the same layout, or is null. */
rootward_ref rootward_resize_refs(rootward_ref object, size_t count);
rootward_ref rootward_resize_bytes(rootward_ref object, size_t bytes);
rootward_ref rootward_resize_array(rootward_ref object, size_t count, size_t element_bytes, uint64_t element_mask);
rootward_ref rootward_resize_shaped(rootward_ref object, const rootward_shape *shape, size_t elements);
/* The bytes that an object has room for, at least those that were asked for. Does not collect. */
size_t rootward_size(rootward_ref object);

/* Memory for a coroutine's frame that is an object, and so need never be destroyed. It is 8-aligned, and pinned
 * until rootward_frame_adopt, which follows the coroutine's first return and does not collect. To
 * resume the coroutine, cast the reference to its handle. */
void *rootward_frame_new(size_t bytes);
rootward_ref rootward_frame_adopt(void *frame);

/* ---- Collection ---- */

/* Collects everything, then runs the finalizers that are due. */
void rootward_collect(void);
/* Between these nothing is collected or moved, and the heap grows instead. Pairs nest. On the
 * counted heap they apply to garbage cycles. */
void rootward_disable_collection(void);
void rootward_enable_collection(void);
/* Counted heap: frees garbage cycles, and returns how many objects that was. Tracing heap: collects
 * as rootward_collect does, and returns 0. */
int64_t rootward_collect_cycles(void);
/* Whether the counted heap looks for cycles by itself, as it does at first. */
void rootward_enable_cycle_collection(void);
void rootward_disable_cycle_collection(void);

/* The object lives at least until this call. */
void rootward_keep_alive(rootward_ref object);
/* Counting by hand. These do nothing on the tracing heap. */
void rootward_retain(rootward_ref object);
void rootward_release(rootward_ref object);

/* ---- References in native code. None of these collects. ---- */

/* Under a tag scheme, makes an allocator's result a reference by giving it the lowest tag. */
rootward_ref rootward_tag(rootward_ref address);
/* Where a reference points at present, or null for an immediate. */
void *rootward_address(rootward_ref word);

/* Word `index` of an object. Native code must not write a reference to the heap in any other way. */
rootward_ref rootward_load(rootward_ref object, size_t index);
void rootward_store(rootward_ref object, size_t index, rootward_ref value);

/* A root that can be kept anywhere. */
typedef struct rootward_handle rootward_handle;
rootward_handle *rootward_handle_new(rootward_ref value);
rootward_ref rootward_handle_get(const rootward_handle *handle);
void rootward_handle_set(rootward_handle *handle, rootward_ref value);
void rootward_handle_free(rootward_handle *handle);

/* Keeps an object alive and in place, and returns its untagged address. Pins nest. */
void *rootward_pin(rootward_ref object);
void rootward_unpin(void *address);

/* Makes `count` words outside the heap roots until they are removed. On the counted heap the words
 * own what they hold, and removing them releases it. */
void rootward_add_roots(rootward_ref *start, size_t count);
void rootward_remove_roots(rootward_ref *start);

/* Zeroed memory outside the heap, or null, that may hold anything. A word there that points to an
 * object keeps it alive and in place. In C++, rootward::allocator gives it to containers. */
void *rootward_malloc(size_t bytes);
void rootward_free(void *memory);

/* ---- Weak references, finalizers and identity ---- */

/* An object that gives its target until the target is freed, and null afterwards. Can collect. */
rootward_ref rootward_weak_new(rootward_ref target);
rootward_ref rootward_weak_get(rootward_ref weak);

/* An object that holds `value` only as long as something else holds `key`; afterwards both read as
 * null. Can collect. */
rootward_ref rootward_ephemeron_new(rootward_ref key, rootward_ref value);
rootward_ref rootward_ephemeron_key(rootward_ref ephemeron);
rootward_ref rootward_ephemeron_value(rootward_ref ephemeron);

/* Has `finalizer` called once, after the object became unreachable. It may allocate and resurrect,
 * and must not unwind. A second call replaces the first, and a null `finalizer` cancels it. */
typedef void (*rootward_finalizer)(rootward_ref object, void *data);
void rootward_set_finalizer(rootward_ref object, rootward_finalizer finalizer, void *data);
/* Runs the finalizers that are due, and returns how many. The counted heap runs them at once. */
size_t rootward_run_finalizers(void);

/* The same for an object's whole life, wherever it moves. */
uint64_t rootward_identity_hash(rootward_ref object);

/* ---- Threads and fibers ---- */

/* With --threads, native code may touch references only between these calls, or when managed code
 * called it with a reference in its signature. Collections wait for it meanwhile. Pairs nest. */
typedef struct {
  uintptr_t opaque[8];
} rootward_entry;
void rootward_enter(rootward_entry *entry);
void rootward_leave(const rootward_entry *entry);
/* Calls `function`, which touches no reference, and lets other threads collect meanwhile. */
void rootward_call_blocking(void (*function)(void *), void *data);

/* A stack that is switched away from, a thread's own included. `swap` switches to another stack,
 * with swapcontext or the like, and returns when something switches back. Meanwhile the frames of
 * rootward_fiber_switch's callers are roots, unless the fiber is freed. `swap` holds no reference, and
 * with --threads a fiber ends by a switch, not by returning from its first function. */
typedef struct rootward_fiber rootward_fiber;
rootward_fiber *rootward_fiber_new(void);
void rootward_fiber_switch(rootward_fiber *from, void (*swap)(void *), void *data);
void rootward_fiber_free(rootward_fiber *fiber);

/* ---- Limits and figures ---- */

/* Overrides ROOTWARD_MAX_HEAP. Zero restores the default. */
void rootward_set_max_heap(size_t bytes);
/* The same for ROOTWARD_SOFT_LIMIT, ROOTWARD_GROWTH and ROOTWARD_PAUSE_TARGET. The counted heap ignores them. */
void rootward_set_soft_limit(size_t bytes);
void rootward_set_growth(size_t percent);
void rootward_set_pause_target(size_t microseconds);
/* Called when `bytes` cannot be had even after a full collection. It may unwind or longjmp. If it
 * returns, the allocation is tried once more before the program exits. */
typedef void (*rootward_oom_hook)(size_t bytes, void *data);
void rootward_set_oom_hook(rootward_oom_hook hook, void *data);
/* Objects now hold so many more, or fewer, bytes outside the heap. Growth brings collections on. */
void rootward_report_external_memory(int64_t change);

/* A figure that a heap does not keep, or a number that it does not know, gives 0. */
typedef enum {
  ROOTWARD_STAT_ALLOCATED_BYTES = 0, /* since the start, headers included */
  ROOTWARD_STAT_LIVE_BYTES = 1,      /* tracing: after the last full collection; counted: now */
  ROOTWARD_STAT_LIVE_OBJECTS = 2,    /* likewise */
  ROOTWARD_STAT_HEAP_BYTES = 3,      /* what counts against the limit */
  ROOTWARD_STAT_PEAK_HEAP_BYTES = 4,
  ROOTWARD_STAT_MAX_HEAP_BYTES = 5,
  ROOTWARD_STAT_EXTERNAL_BYTES = 6,
  ROOTWARD_STAT_PAUSE_NANOSECONDS = 7, /* in all */
  ROOTWARD_STAT_LONGEST_PAUSE_NANOSECONDS = 8,
  ROOTWARD_STAT_MINOR_COLLECTIONS = 9,
  ROOTWARD_STAT_FULL_COLLECTIONS = 10,
  ROOTWARD_STAT_MOVED_BYTES = 11,
  ROOTWARD_STAT_SCANNED_FRAMES = 12,
  ROOTWARD_STAT_PENDING_FINALIZERS = 13,
  ROOTWARD_STAT_CYCLE_ENABLED = 14,
  ROOTWARD_STAT_CYCLE_RUNS = 15,
  ROOTWARD_STAT_CYCLE_COLLECTED = 16,
  ROOTWARD_STAT_CYCLE_THRESHOLD = 17,
  ROOTWARD_STAT_CYCLE_SUSPECTS = 18
} rootward_stat_id;
uint64_t rootward_stat(rootward_stat_id which);

/* ---- Heap snapshots. See docs/heap-tools.md. ---- */

/* Writes all reachable objects to a .heapsnapshot file. Returns 0, or prints why it cannot and
 * returns -1. Can collect, but runs no finalizer. */
int rootward_write_snapshot(const char *path);
/* Gives the name of an object's type, which is copied at once, or null to go by its layout. It gets
 * a tagged reference to the object's start, whose fields may still be zero. It may read objects, but
 * must not allocate, write a reference, take a lock or unwind, and may run on a stack of 200 KB. */
typedef const char *(*rootward_type_namer)(rootward_ref object, void *data);
void rootward_set_type_namer(rootward_type_namer namer, void *data);

#ifdef __cplusplus
}
#endif

/* A program need not have the C++ library's headers. */
#if defined(__cplusplus) && __has_include(<new>)
#include <new>

namespace rootward {

/* For containers whose elements hold references: std::vector<T, rootward::allocator<T>>. */
template <class T> struct allocator {
  typedef T value_type;
  allocator() {}
  template <class Other> allocator(const allocator<Other> &) {}
  T *allocate(size_t count) {
    void *memory = count <= SIZE_MAX / sizeof(T) ? rootward_malloc(count * sizeof(T)) : 0;
#ifdef __cpp_exceptions
    if (!memory) throw std::bad_alloc();
#else
    if (!memory) __builtin_trap();
#endif
    return static_cast<T *>(memory);
  }
  void deallocate(T *memory, size_t) { rootward_free(memory); }
  template <class Other> bool operator==(const allocator<Other> &) const { return true; }
  template <class Other> bool operator!=(const allocator<Other> &) const { return false; }
};

}
#endif

#endif

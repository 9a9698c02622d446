// Large heaps, and heaps that meet their limits.
#include "common.h"
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/wait.h>

static List volatile kept;

static void long_list(long length) {
  kept = range(length);
  rootward_collect();
  CHECK(is_range(kept, length) && STAT(LIVE_OBJECTS) == length);
  printf("%ld bytes, ", STAT(LIVE_BYTES));
  long before = STAT(PAUSE_NANOSECONDS);
  rootward_collect();
  printf("%.3f ns each\n", (double)(STAT(PAUSE_NANOSECONDS) - before) / STAT(LIVE_BYTES));
}

static void long_array(long length) {
  List GC *array = rootward_alloc_refs(length);
  for (long i = 0; i < length; i++) array[i] = i % 16 ? array[i - 1] : cons(i, 0);
  rootward_collect();
  CHECK(STAT(LIVE_OBJECTS) == 1 + length / 16);
  for (long i = 0; i < length; i++) CHECK(array[i]->value == i / 16 * 16);
}

// Fills the heap with objects of one size, drops most at random, and goes on with a larger size.
static void fragments(long live) {
  unsigned seed = 1;
  long bytes = 0;
  for (long size = 24; size < 100000; size = size * 3) {
    for (; bytes < live; bytes += size + 8) {
      List node = rootward_alloc(size, 1);
      node->next = kept, node->value = size + 8, kept = node;
    }
    for (List node = kept; node && node->next; node = node->next)
      while (node->next && rand_r(&seed) % 4) bytes -= node->next->value, node->next = node->next->next;
  }
  printf("peak %.2f of live, resident %.2f\n", (double)STAT(PEAK_HEAP_BYTES) / live, (double)process_bytes("VmHWM:") / live);
  CHECK(process_bytes("VmHWM:") < 2 * live);
  rootward_collect();
  CHECK(STAT(HEAP_BYTES) < 2 * STAT(LIVE_BYTES));
}

static void gives_back(void) {
  kept = range(200 * MB / 24);
  CHECK(process_bytes("VmRSS:") > 190 * MB);
  kept = 0;
  rootward_collect();
  CHECK(process_bytes("VmRSS:") < 20 * MB);
}

// The same with no call: the program only goes on allocating.
static void gives_back_unasked(void) {
  kept = range(100 * MB / 24);
  kept = 0;
  while (process_bytes("VmRSS:") > 30 * MB) churn(1), CHECK(STAT(ALLOCATED_BYTES) < 8000 * MB);
}

static void exhausts(long bytes) {
  for (;;) {
    List node = rootward_alloc(bytes, 1);
    node->next = kept, kept = node;
  }
}

static void pins_all(void) {
  for (;;) rootward_pin(rootward_alloc_bytes(10000));
}

static jmp_buf handler;

static void jump(size_t bytes, void *data) { longjmp(handler, 1); }

static void hook_jumps(long bytes) {
  rootward_set_oom_hook(jump, 0);
  for (volatile int round = 0; round < 2; round++) {
    if (!setjmp(handler)) exhausts(bytes);
    CHECK(STAT(LIVE_BYTES) > STAT(MAX_HEAP_BYTES) / 4 * 3);
    CHECK(STAT(HEAP_BYTES) < STAT(MAX_HEAP_BYTES) / 8 * 9);
    kept = 0;
  }
}

static void raise_limit(size_t bytes, void *calls) { rootward_set_max_heap(STAT(MAX_HEAP_BYTES) * 2), ++*(int *)calls; }

static void hook_returns(void) {
  int calls = 0;
  rootward_set_max_heap(4 * MB);
  rootward_set_oom_hook(raise_limit, &calls);
  CHECK(is_range(range(MB), MB) && calls == 3);
}

static void bad_size(long call, long size) {
  const rootward_shape *shape = rootward_shape_new(1, 0, 3, (uint64_t[]){1});
  if (call == 0) kept = rootward_alloc(size, 1);
  if (call == 1) kept = rootward_alloc_refs(size);
  if (call == 2) kept = rootward_alloc_bytes(size);
  if (call == 3) kept = rootward_alloc_buffer(size);
  if (call == 4) kept = rootward_alloc_shaped(shape, size);
}

// The program's own memory may lie right after the heap's, and references to it are left alone.
static void neighbours(void) {
  rootward_ref volatile GC *array = rootward_alloc_refs(1);
  kept = range(10);
  rootward_collect();
  uintptr_t chunk_end = ((uintptr_t)rootward_address(kept) | (4 * MB - 1)) + 1;
  void *page = mmap((void *)chunk_end, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  array[0] = (void GC *)page;
  rootward_collect();
  CHECK(rootward_address(array[0]) == page && is_range(kept, 10));
}

static void forked(void) {
  List held = range(1000);
  int status;
  pid_t child = fork();
  churn(3);
  rootward_collect();
  CHECK(is_range(held, 1000));
  if (!child) _exit(0);
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void release(rootward_ref owner, void *data) { rootward_report_external_memory(-MB); }

static void external_memory(void) {
  for (int i = 0; i < 1000; i++) {
    rootward_set_finalizer(cons(0, 0), release, 0);
    rootward_report_external_memory(MB);
    rootward_run_finalizers();
    CHECK(STAT(EXTERNAL_BYTES) < 64 * MB);
  }
}

int main(int argc, char **argv) {
  SCENE(long_list, NUMBER(2));
  SCENE(long_array, NUMBER(2));
  SCENE(fragments, NUMBER(2) * MB);
  SCENE(gives_back);
  SCENE(gives_back_unasked);
  SCENE(exhausts, NUMBER(2));
  SCENE(hook_jumps, NUMBER(2));
  SCENE(pins_all);
  SCENE(hook_returns);
  SCENE(bad_size, NUMBER(2), NUMBER(3));
  SCENE(neighbours);
  SCENE(forked);
  SCENE(external_memory);
  return 2;
}

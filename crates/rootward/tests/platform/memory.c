// Little stack, locked pages, and libraries that take one another's place.
#include <dlfcn.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "../runtime/common.h"

enum { STACK = 4096 };
static struct { char below[64 << 10], stack[STACK]; } memory;
static ucontext_t outside, inside;
static void swap_in(void *unused) { swapcontext(&outside, &inside); }

static void on_fiber(void) {
  List held = range(100);
  rootward_alloc_bytes(3 * MB), rootward_weak_new(held), rootward_collect();
  if (!is_range(held, 100)) __builtin_trap();
}

static void small_stack(void) {
  memset(&memory, 1, sizeof memory);
  getcontext(&inside);
  inside.uc_stack.ss_sp = memory.stack, inside.uc_stack.ss_size = STACK, inside.uc_link = &outside;
  makecontext(&inside, on_fiber, 0);
  rootward_fiber_switch(rootward_fiber_new(), swap_in, 0);
  for (size_t i = 0; i < sizeof memory.below; i++) CHECK(memory.below[i] == 1);
}

static NOINLINE void fill_and_lock(long bytes) {
  unsigned char GC *buffer = rootward_alloc_buffer(bytes);
  for (long i = 0; i < bytes; i++) CHECK(!buffer[i]), buffer[i] = 0x5a;
  CHECK(!mlock((char *)buffer + bytes / 2, 1));
}

static void locked_pages(void) {
  for (int i = 0; i < 12; i++) fill_and_lock(MB / 4 << i % 4), rootward_collect();
}

static void long_list(void) { CHECK(is_range(range(1000000), 1000000)); }

// The two libraries have the same size and call from the same address, but their frames differ.
static void replaced_library(void) {
  void *first = 0;
  for (int i = 0; i < 4; i++) {
    void *library = dlopen(i % 2 ? "./large.so" : "./small.so", RTLD_NOW);
    void (*call)(void (*)(void)) = dlsym(library, "call");
    CHECK(!i || call == first);
    first = call;
    List held = range(3);
    call(rootward_collect);
    CHECK(is_range(held, 3) && !dlclose(library));
  }
}

int main(int argc, char **argv) {
  SCENE(small_stack);
  SCENE(locked_pages);
  SCENE(long_list);
  SCENE(replaced_library);
  return 2;
}

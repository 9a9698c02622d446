// Deep stacks, whose old frames a minor collection skips, and fibers.
#include "common.h"
#include <pthread.h>
#include <setjmp.h>
#include <ucontext.h>

static NOINLINE long descend(long depth, void (*bottom)()) {
  if (depth == 0) return bottom(), 0;
  List held = cons(depth, 0);
  long below = descend(depth - 1, bottom);
  CHECK(held->value == depth);
  return below + 1;
}

static void deep(long depth) {
  CHECK(descend(depth, [] {
          rootward_collect();
          long before = STAT(SCANNED_FRAMES);
          churn(10);
          CHECK(STAT(SCANNED_FRAMES) - before < 10 * 300);
        }) == depth);
}

// A callee writes young references to a frame far beyond the nearest mark.
static void escaped_variable() {
  static List *volatile variable;
  List local = 0;
  variable = &local;
  descend(1000, [] {
    for (int i = 5; i > 0; i--) churn(3), *variable = cons(i, *variable);
    churn(3);
  });
  CHECK(is_range(local, 5));
}

// The same calls are made again at the same addresses, with other references in their frames.
static void long_jumps() {
  static jmp_buf target;
  for (volatile int round = 0; round < 4; round = round + 1)
    if (!setjmp(target)) descend(600, [] { churn(3), longjmp(target, 1); });
    else descend(600, [] { churn(3); });
}

struct Allocates {
  ~Allocates() { CHECK(is_range(range(2), 2)); }
};

// Destructors collect while the exception is under way, which marks its handler's frame.
static NOINLINE long unwind(long depth) {
  Allocates guard;
  List held = cons(depth, 0);
  if (depth == 0) churn(3), throw depth;
  if (depth % 129) return unwind(depth - 1) + held->value;
  try {
    return unwind(depth - 1);
  } catch (long last) {
    churn(1);
    CHECK(held->value == depth && last == depth - 129);
    throw depth;
  }
}

static void exceptions() {
  try {
    unwind(3 * 129 + 5);
    CHECK(!"thrown");
  } catch (long last) {
    CHECK(last == 3 * 129);
  }
}

struct Fiber {
  ucontext_t context;
  rootward_fiber *roots;
};
static Fiber scheduler, all[4], *current = &scheduler;

static NOINLINE void switch_to(Fiber *next) {
  Fiber *pair[] = {current, next};
  current = next;
  auto swap = [](void *pair) { swapcontext(&((Fiber **)pair)[0]->context, &((Fiber **)pair)[1]->context); };
  rootward_fiber_switch(pair[0]->roots, swap, pair);
}

static void run_fiber() {
  for (List held = range(3);; CHECK(is_range(held, 3)))
    descend(200, [] { churn(1), switch_to(&scheduler), churn(1); });
}

static void prepare(Fiber &fiber, void (*function)()) {
  getcontext(&fiber.context);
  fiber.context.uc_stack.ss_sp = malloc(fiber.context.uc_stack.ss_size = MB / 4);
  makecontext(&fiber.context, function, 0);
  fiber.roots = rootward_fiber_new();
}

static void fibers() {
  List held = range(7);
  scheduler.roots = rootward_fiber_new();
  for (Fiber &fiber : all) prepare(fiber, run_fiber);
  for (int turn = 0; turn < 12; turn++) switch_to(&all[turn % 4]), churn(1);
  rootward_collect();
  CHECK(STAT(LIVE_OBJECTS) == 7 + 4 * 203);
  for (Fiber &fiber : all) rootward_fiber_free(fiber.roots), free(fiber.context.uc_stack.ss_sp);
  rootward_collect();
  CHECK(STAT(LIVE_OBJECTS) == 7 && is_range(held, 7));
}

// A fiber starts on a thread that ends. Its barriers must then use the next thread's state.
static void migrating_fiber() {
  static List volatile old;
  old = cons(1, 0);
  scheduler.roots = rootward_fiber_new();
  prepare(all[0], [] {
    for (;; switch_to(&scheduler)) {
      List young = (List)rootward_alloc(sizeof(Node), 1);
      young->value = 2, old->next = young;
    }
  });
  pthread_t first;
  CHECK(!pthread_create(&first, 0, [](void *none) { return switch_to(all), none; }, 0) && !pthread_join(first, 0));
  for (int turn = 0; turn < 3; turn++) rootward_collect(), switch_to(all), churn(3), CHECK(is_range(old, 2));
}

// The hook's exception passes through the runtime, and the heap is usable afterwards.
static void throwing_hook() {
  rootward_set_max_heap(8 * MB);
  rootward_set_oom_hook([](size_t bytes, void *) { throw (long)is_range(range(10), 10); }, 0);
  List held = range(3);
  for (int round = 0; round < 3; round++) try {
      is_range(range(MB), MB);
      CHECK(!"thrown");
    } catch (long could_allocate) {
      CHECK(could_allocate && is_range(range(100000), 100000) && is_range(held, 3));
    }
}

int main(int argc, char **argv) {
  SCENE(deep, NUMBER(2));
  SCENE(escaped_variable);
  SCENE(long_jumps);
  SCENE(exceptions);
  SCENE(fibers);
  SCENE(migrating_fiber);
  SCENE(throwing_hook);
  return 2;
}

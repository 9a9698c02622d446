// Frames that end without returning must leave the list.
#include "../runtime/common.h"
#include <setjmp.h>

extern "C" {
extern jmp_buf target;
int catching(void (*)());
void jumped_to(void (*)()), jumped_to_within_entry(void (*)()), repeating(void (*)());
}

static NOINLINE void descend(long depth, void (*bottom)()) {
  List held = cons(depth, 0);
  depth ? descend(depth - 1, bottom) : bottom();
  CHECK(held->value == depth);
}

static void throws() { descend(9, [] { churn(1), throw 7; }); }
static void jumps() { descend(9, [] { churn(1), longjmp(target, 1); }); }

// Its handler is for another type, so the unwinder would pass it by.
static void lets_pass() {
  List held = range(2);
  try {
    throws();
  } catch (long) {
  }
  CHECK(is_range(held, 2));
}

static void goes_on_after(void (*interlude)()) {
  List held = range(5);
  for (int round = 0; round < 3; round++) interlude(), descend(20, [] { churn(2); });
  rootward_collect();
  CHECK(is_range(held, 5) && STAT(LIVE_OBJECTS) == 5);
}

static void native_handler() { goes_on_after([] { CHECK(catching(throws) == 7 && catching(lets_pass) == 7); }); }
static void native_setjmp() { goes_on_after([] { jumped_to(jumps); }); }
static void native_setjmp_within_entry() { goes_on_after([] { jumped_to_within_entry(jumps); }); }
static void rootless_setjmp() {
  goes_on_after([] {
    if (!setjmp(target)) jumps();
  });
}
static void forgotten_frames() { repeating(jumps); }

int main(int argc, char **argv) {
  SCENE(native_handler);
  SCENE(native_setjmp);
  SCENE(native_setjmp_within_entry);
  SCENE(rootless_setjmp);
  SCENE(forgotten_frames);
  return 2;
}

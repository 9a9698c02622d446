// Definitions that the linker replaces by native code, and exceptions that pass the transitions.
#include "polling.h"

extern "C" {
struct wide { long words[5]; };
__attribute__((weak)) long replaced(long value) { return 0; }
__attribute__((weak)) wide replaced_wide(long value) { return {}; }
__attribute__((weak)) long kept(long value) { return native_wait(value + 2); }
// `overrides_native.cc` has the copy that the linker picks.
NOINLINE inline long inline_wait(long value) { return native_wait(value); }
NOINLINE inline long inline_caller(long value) { return inline_wait(value) + 1; }
long native_catch(step *callee);
long native_throw(long value);
}

NOINLINE static long jump_to_weak(long value) { JUMP replaced(value); }
NOINLINE static long jump_to_throw(long value) { JUMP native_throw(value); }
NOINLINE static long throw_before_jump(long value) {
  if (value) throw value;
  JUMP native_wait(0);
}
NOINLINE static long throw_from_variadic(long value, ...) { throw value; }

NOINLINE static long in_try_block(long value) {
  long progress = 0;
  try {
    progress += replaced(value);
    progress += kept(value);
    jump_to_throw(100);
  } catch (long thrown) {
    return progress + thrown;
  }
  return -1;
}

int main() {
  start_collector();
  CHECK_WHILE_MOVING(replaced(1), 2);
  CHECK_WHILE_MOVING(replaced_wide(3).words[4], 3);
  CHECK_WHILE_MOVING(kept(1), 3);
  CHECK_WHILE_MOVING(inline_caller(1), 2);
  CHECK_WHILE_MOVING(jump_to_weak(1), 2);
  CHECK_WHILE_MOVING(native_call(jump_to_weak, 1), 2);
  CHECK_WHILE_MOVING(in_try_block(1), 105);
  CHECK_WHILE_MOVING(native_catch(jump_to_throw), 7);
  CHECK_WHILE_MOVING(native_catch(throw_before_jump), 7);
  CHECK_WHILE_MOVING(native_catch((step *)throw_from_variadic), 7);
  puts("ok");
}

#include "polling.h"

extern "C" {
long inline_wait(long value) { return native_wait(value); }
long inline_caller(long value) { return inline_wait(value) + 1; }
long native_throw(long value) { throw native_wait(value); }

long native_catch(step *callee) {
  try {
    return -callee(7);
  } catch (long thrown) {
    return native_wait(thrown);
  }
}
}

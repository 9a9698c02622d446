// Native code that catches what managed code throws, and is the target of its jumps.
#include <rootward.h>
#include <setjmp.h>

extern "C" {
jmp_buf target;

int catching(void (*function)()) {
  try {
    return function(), 0;
  } catch (int thrown) {
    return thrown;
  }
}

void jumped_to(void (*function)()) {
  if (!setjmp(target)) function();
}

void jumped_to_within_entry(void (*function)()) {
  rootward_entry entry;
  rootward_enter(&entry);
  jumped_to(function);
  rootward_leave(&entry);
}

void repeating(void (*function)()) {
  jumped_to(function), jumped_to(function);
  __asm__ volatile("");
}
}

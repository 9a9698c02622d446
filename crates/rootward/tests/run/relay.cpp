#include <stdio.h>

void relay(void (*call)()) {
  struct Witness {
    ~Witness() { puts("relay unwound"); }
  } witness;
  call();
}

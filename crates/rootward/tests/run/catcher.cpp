// Managed frames on both sides of a native one. The inner collects and throws to the outer.

#include <rootward.h>
#include <stdio.h>

void relay(void (*call)());

static struct Last {
  ~Last() { puts("static destroyed"); }
} last;

int main() {
  auto held = (long ROOTWARD_GC *)rootward_alloc_bytes(8);
  *held = 11;
  try {
    relay([] {
      rootward_collect();
      throw 3;
    });
  } catch (int thrown) {
    rootward_collect();
    printf("caught %d holding %ld\n", thrown, *held);
  }
}

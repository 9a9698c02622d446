// A front end that counts for itself: its references are plain pointers, so the compiler adds nothing.
#define ROOTWARD_NATIVE
#include "common.h"

int main(void) {
  Ref first = node(1), second = node(2);
  first->next = second;
  EQUAL(LIVE, 2);
  rootward_retain(first), second->next = first;
  EQUAL(rootward_collect_cycles(), 0);
  Ref loaded = rootward_load(first, 0);
  rootward_release(first);
  EQUAL(rootward_collect_cycles(), 0);
  rootward_release(loaded);
  EQUAL(rootward_collect_cycles(), 2);
}

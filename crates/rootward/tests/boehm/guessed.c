// Numbers equal the address that the next object will get. So a marker finds that object before the program has
// filled it, which takes no barrier.
#include "common.h"

enum { GUESSES = 2000, KEPT = 256, BYTES = 72 };

int main(void) {
  GC_INIT();
  Node *guesses = 0, **kept = GC_MALLOC(KEPT * sizeof *kept);
  for (int i = 0; i < GUESSES; i++) guesses = node(0, guesses);
  uintptr_t last = 0, step = 0;
  long hits = 0;
  for (long i = 0; i < 3000; i++) {
    for (Node *guess = guesses; guess; guess = guess->next) guess->value = last + step;
    Node *child = node(i, 0), *parent = GC_MALLOC(BYTES);
    parent->next = child;
    hits += (uintptr_t)parent == guesses->value;
    step = (uintptr_t)parent - last, last = (uintptr_t)parent;
    CHECK(i < KEPT || holds(kept[i % KEPT]->next, i - KEPT));
    kept[i % KEPT] = parent;
  }
  CHECK(hits > 1000);
  puts("done");
}

// Enough data of all sizes for minor collections, markings and sweeps to come by themselves.
#include "common.h"

int main(void) {
  enum { SLOTS = 30000 };
  GC_INIT();
  Node **table = GC_MALLOC(SLOTS * sizeof *table);
  uint64_t state = 1;
  for (long i = 0; i < 1000000; i++) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    long one = (state >> 33) % SLOTS, other = (state >> 13) % SLOTS;
    Node *made = GC_MALLOC(i % 5000 ? 24 + (state >> 58) * (i % 7 ? 0 : 8) : state >> 43 | 24);
    made->value = one, made->copy = ~one, made->next = node(~one, 0);
    if (i % 3) continue;
    CHECK(!table[one] || (holds(table[one], one) && holds(table[one]->next, table[one]->next->value)));
    table[one] = made;
    // A marking must see an old object go from one place to another.
    if (table[other]) {
      Node *moved = table[other]->next;
      table[other]->next = made->next, made->next = moved;
    }
  }
  for (long i = 0; i < SLOTS; i++) CHECK(!table[i] || (holds(table[i], i) && holds(table[i]->next, table[i]->next->value)));
  CHECK(GC_get_heap_size() < GC_get_total_bytes() / 3);
  puts("done");
}

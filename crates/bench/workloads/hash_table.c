// A chained hash table that grows to half a million buckets while its entries come, change and go:
// young objects are stored all over one large array. Argument: the number of operations.
#include "workload.h"

enum { KEYS = 1 << 19 };

typedef struct Entry {
  struct Entry GC *next;
  long GC *value;
  long key;
} Entry;

static Entry GC *GC *buckets;
static long capacity, size;

static long bucket_of(long key) { return (key * 0x9e3779b97f4a7c15u) >> 40 & (capacity - 1); }

static void link(Entry GC *entry) {
  long bucket = bucket_of(entry->key);
  entry->next = buckets[bucket];
  buckets[bucket] = entry;
}

static void resize(long new_capacity) {
  Entry GC *GC *old = buckets;
  long old_capacity = capacity;
  buckets = rootward_alloc_refs(capacity = new_capacity);
  for (long i = 0; i < old_capacity; i++)
    for (Entry GC *entry = old[i], *next; entry; entry = next) next = entry->next, link(entry);
}

static long take(long key) {
  for (Entry GC *GC *place = &buckets[bucket_of(key)]; *place; place = &(*place)->next) {
    Entry GC *entry = *place;
    if (entry->key != key) continue;
    *place = entry->next;
    size--;
    return entry->value[0];
  }
  return 0;
}

static void put(long key, long value) {
  if (++size > capacity) resize(2 * capacity);
  Entry GC *entry = NEW(Entry, 2);
  entry->key = key;
  entry->value = rootward_alloc_bytes((1 + value % 4) * sizeof(long));
  entry->value[0] = value;
  link(entry);
}

int main(int argc, char **argv) {
  long operations = argument(argc, argv, 1, 3000000);
  long long sum = 0;
  uint64_t state = 1;
  resize(16);
  for (long i = 0; i < operations; i++) {
    long key = next_random(&state) % KEYS;
    sum += take(key);
    if (i % 4) put(key, i);
  }
  printf("%ld %lld\n", size, sum);
}

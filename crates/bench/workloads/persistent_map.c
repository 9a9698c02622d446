// A search tree updated by copying paths, of which some old versions stay in use.
// Argument: the number of updates.
#include "workload.h"

enum { KEYS = 1 << 15, VERSIONS = 64, UPDATES_PER_VERSION = 256 };

typedef struct Map {
  struct Map GC *left, *right;
  long key, value;
} Map;

static Map GC *make(Map GC *left, Map GC *right, long key, long value) {
  Map GC *map = NEW(Map, 2);
  map->left = left, map->right = right, map->key = key, map->value = value;
  return map;
}

static Map GC *with(Map GC *map, long key, long value) {
  if (!map) return make(0, 0, key, value);
  if (key == map->key) return make(map->left, map->right, key, value);
  if (key < map->key) return make(with(map->left, key, value), map->right, map->key, map->value);
  return make(map->left, with(map->right, key, value), map->key, map->value);
}

static long find(Map GC *map, long key) {
  while (map && map->key != key) map = key < map->key ? map->left : map->right;
  return map ? map->value : 0;
}

int main(int argc, char **argv) {
  long updates = argument(argc, argv, 1, 500000);
  long long sum = 0;
  uint64_t state = 1;
  Map GC *GC *versions = rootward_alloc_refs(VERSIONS);
  Map GC *map = 0;
  for (long i = 0; i < updates; i++) {
    map = with(map, next_random(&state) % KEYS, i);
    if (i % UPDATES_PER_VERSION == 0) versions[i / UPDATES_PER_VERSION % VERSIONS] = map;
    if (i % 8 == 0) sum += find(versions[i / 8 % VERSIONS], next_random(&state) % KEYS);
  }
  printf("%lld\n", sum);
}

// Programs that work against a marking which goes on while they run. None asks for a collection.
#include "common.h"
#include <pthread.h>
#include <sys/wait.h>

typedef List GC *Table;

static _Thread_local unsigned seed = 1;
static long below(long bound) { return rand_r(&seed) % bound; }

// Makes garbage that lives long enough to be promoted, so that markings follow one another.
static NOINLINE void litter(void) {
  static _Thread_local Table bin;
  if (!bin) bin = rootward_alloc_refs(4096);
  List trash = rootward_alloc(16 + 8 * below(200), 1);
  bin[below(4096)] = trash;
}

static void until_markings(long count) {
  for (long end = STAT(FULL_COLLECTIONS) + count; STAT(FULL_COLLECTIONS) < end;) litter();
}

static NOINLINE List pair(long value) { return cons(value, cons(-value, 0)); }
static NOINLINE long value_of(List pair) { return CHECK(pair->value == -pair->next->value), pair->value; }
static int by_value(const void *one, const void *other) { return (*(List *)one)->value - (*(List *)other)->value; }

// Each pair has one referrer at a time, and changes places in every way that a program has.
static void *rewire_some(void *argument) {
  enum { SIDE = 8 };
  long size = ((long *)argument)[0], steps = ((long *)argument)[1], total = size + SIDE + 2, sum = 0;
  static _Thread_local List global;
  Table table = rootward_alloc_refs(size), spare = rootward_alloc_refs(SIDE);
  rootward_handle *handles[SIDE];
  for (long i = 0; i < size; i++) table[i] = pair(i);
  for (long i = 0; i < SIDE; i++) handles[i] = rootward_handle_new(pair(size + i));
  List local = pair(total - 2);
  global = pair(total - 1);
  while (steps-- > 0) {
    long one = below(size - SIDE), other = below(size), way = below(8);
    List taken = table[one];
    if (way == 0) table[one] = table[other], table[other] = taken;
    if (way == 1) table[one] = local, local = taken;
    if (way == 2) table[one] = global, global = taken;
    if (way == 3) table[one] = rootward_handle_get(handles[other % SIDE]), rootward_handle_set(handles[other % SIDE], taken);
    if (way == 4) table[one] = cons(taken->value, taken->next);
    if (way == 5) rootward_store(table, one, table[other]), rootward_store(table, other, taken);
    if (way == 6) qsort((void *)(table + one), SIDE, sizeof(List), by_value);
    if (way == 7 && (other %= size - SIDE, labs(one - other) >= SIDE)) {
      memcpy((void *)spare, (void *)(table + one), SIDE * sizeof(List));
      memcpy((void *)(table + one), (void *)(table + other), SIDE * sizeof(List));
      memcpy((void *)(table + other), (void *)spare, SIDE * sizeof(List));
      memset((void *)spare, 0, SIDE * sizeof(List));
    }
    litter();
  }
  for (long i = 0; i < size; i++) sum += value_of(table[i]);
  for (long i = 0; i < SIDE; i++) sum += value_of(rootward_handle_get(handles[i]));
  CHECK(sum + value_of(local) + value_of(global) == total * (total - 1) / 2);
  return 0;
}

static void rewire(long size, long steps, long more_threads) {
  pthread_t threads[8];
  long arguments[] = {size, steps};
  for (long i = 0; i < more_threads; i++) CHECK(!pthread_create(&threads[i], 0, rewire_some, arguments));
  rewire_some(arguments);
  for (long i = 0; i < more_threads; i++) pthread_join(threads[i], 0);
  CHECK(STAT(FULL_COLLECTIONS) >= 2);
}

static long finalized, last_finalized = -1;

static void count_in_order(rootward_ref object, void *weak) {
  CHECK(value_of(object) > last_finalized && rootward_weak_get(rootward_handle_get(weak)) == object);
  last_finalized = value_of(object), finalized++;
}

// Old objects die, and every other one has a finalizer. The program keeps looking at their weak references.
static void old_deaths(long count) {
  Table keys = rootward_alloc_refs(count);
  rootward_ref GC *ephemerons = rootward_alloc_refs(count);
  for (long i = 0; i < count; i++) {
    keys[i] = pair(i);
    ephemerons[i] = rootward_ephemeron_new(keys[i], cons(i, keys[i]));
    if (i % 2) rootward_set_finalizer(keys[i], count_in_order, rootward_handle_new(ephemerons[i]));
  }
  until_markings(2);
  for (long i = 0; i < count; i++)
    if (i % 4 < 2) keys[i] = 0;
  for (long end = STAT(FULL_COLLECTIONS) + 2; STAT(FULL_COLLECTIONS) < end; litter()) {
    // What it finds there, it keeps.
    long i = below(count / 8) * 8;
    List key = rootward_ephemeron_key(ephemerons[i]);
    if (key && below(count) < 4) keys[i] = key;
  }
  rootward_run_finalizers();
  until_markings(2);
  CHECK(finalized == count / 4);
  for (long i = 0; i < count; i++) {
    List value = rootward_ephemeron_value(ephemerons[i]);
    if (keys[i]) CHECK(value_of(keys[i]) == i && value->next == keys[i]);
    else if (i % 8) CHECK(!value && !rootward_ephemeron_key(ephemerons[i]));
  }
}

static void count_one(rootward_ref object, void *data) { finalized++; }

// Large objects refer to one another and to small ones. Most die young, which takes no marking.
static void large_objects(long count, long words) {
  enum { KEPT = 4 };
  Table GC *kept = rootward_alloc_refs(KEPT);
  Table latest = 0;
  void *addresses[KEPT];
  churn(3);
  for (long i = 0; i < count; i++) {
    Table table = rootward_alloc_refs(words + 8 * below(64));
    table[words - 1] = pair(i);
    if (i % 2) table[0] = (List)latest;
    if (i % 16 == 0) rootward_set_finalizer(table, count_one, 0), rootward_run_finalizers();
    if (i % 101 == 0) kept[i % KEPT] = table, addresses[i % KEPT] = rootward_address(table);
    latest = table;
  }
  for (long i = 0; i < KEPT; i++) {
    long value = value_of(kept[i][words - 1]);
    CHECK(value % 101 == 0 && rootward_address(kept[i]) == addresses[i]);
    CHECK(value % 2 == 0 || value_of(((Table)kept[i][0])[words - 1]) == value - 1);
  }
  CHECK(finalized > count / 32);
  printf("%ld markings, ", STAT(FULL_COLLECTIONS));
}

// So many pinned objects that they are promoted where they lie.
static void many_pins(long count) {
  Node **addresses = malloc(count * sizeof *addresses);
  uint64_t *hashes = malloc(count * sizeof *hashes);
  Table table = rootward_alloc_refs(count);
  for (long i = 0; i < count; i++) addresses[i] = rootward_pin(table[i] = pair(i)), hashes[i] = rootward_identity_hash(table[i]);
  churn(4);
  for (long i = 0; i < count; i++) table[i]->next = cons(-i, 0);
  until_markings(2);
  for (long i = 0; i < count; i++) CHECK(rootward_address(table[i]) == addresses[i]), rootward_unpin(addresses[i]);
  until_markings(2);
  for (long i = 0; i < count; i++) CHECK(value_of(table[i]) == i && rootward_identity_hash(table[i]) == hashes[i]);
}

// Long stretches of stores with no allocation, in which a marking is abandoned.
static void only_stores(long size, long stretches) {
  Table table = rootward_alloc_refs(size);
  for (long i = 0; i < size; i++) table[i] = pair(i);
  while (stretches-- > 0) {
    for (long i = 0; i < 600000; i++) {
      long one = below(size), other = below(size);
      List taken = table[one];
      table[one] = table[other], table[other] = taken;
    }
    for (long i = 0; i < 2000; i++) litter();
  }
  until_markings(2);
  long sum = 0;
  for (long i = 0; i < size; i++) sum += value_of(table[i]);
  CHECK(sum == size * (size - 1) / 2);
}

// Each child goes on with a marking that helpers had begun.
static void forks(long size) {
  Table table = rootward_alloc_refs(size);
  for (long i = 0; i < size; i++) table[i] = pair(i);
  for (int round = 0, status; round < 6; round++) {
    for (int i = 0; i < 50; i++) litter();
    pid_t child = fork();
    if (!child) until_markings(2);
    for (long i = 0; i < size; i++) CHECK(value_of(table[i]) == i);
    if (!child) exit(0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
  }
}

// Prints the peak in megabytes, the number of pauses and the number of threads, with 40 MB live.
static void steady(long growth, long soft_limit, long pause_target) {
  enum { SIZE = 40 * MB / 56 };
  rootward_set_growth(growth), rootward_set_soft_limit(soft_limit * MB), rootward_set_pause_target(pause_target);
  Table table = rootward_alloc_refs(SIZE);
  for (long i = 0; i < 5 * SIZE; i++) table[i % SIZE] = pair(i);
  for (long i = 0; i < SIZE; i++) CHECK(value_of(table[i]) == 4 * SIZE + i);
  printf("%ld %ld %ld ", STAT(PEAK_HEAP_BYTES) / MB, STAT(MINOR_COLLECTIONS), process_bytes("Threads:") >> 10);
}

int main(int argc, char **argv) {
  SCENE(rewire, NUMBER(2), NUMBER(3), NUMBER(4));
  SCENE(old_deaths, NUMBER(2));
  SCENE(large_objects, NUMBER(2), NUMBER(3));
  SCENE(many_pins, NUMBER(2));
  SCENE(only_stores, NUMBER(2), NUMBER(3));
  SCENE(forks, NUMBER(2));
  SCENE(steady, NUMBER(2), NUMBER(3), NUMBER(4));
  return 2;
}

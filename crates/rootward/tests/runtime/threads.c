// Plain pthreads on one heap.
#include "common.h"
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/wait.h>

enum { WORKERS = 8, SLOTS = 32 };

// `list` is the range of `length`.
typedef struct Entry {
  List list;
  struct Entry GC *other;
  long length;
} Entry;

static Entry GC *GC *graph;
static _Thread_local List own;
static int stopping;

static int is_stopping(void) { return __atomic_load_n(&stopping, __ATOMIC_RELAXED); }

static pthread_t start(void *(*function)(void *), void *argument) {
  pthread_t thread;
  CHECK(pthread_create(&thread, 0, function, argument) == 0);
  return thread;
}

static void mutate(unsigned *seed) {
  Entry GC *fresh = rootward_alloc(sizeof(Entry), 3);
  fresh->length = rand_r(seed) % 4;
  fresh->list = range(fresh->length);
  Entry GC *old = __atomic_exchange_n(&graph[rand_r(seed) % SLOTS], fresh, __ATOMIC_ACQ_REL);
  Entry GC *host = __atomic_load_n(&graph[rand_r(seed) % SLOTS], __ATOMIC_ACQUIRE);
  if (!old || !host) return;
  Entry GC *guest = __atomic_exchange_n(&old->other, 0, __ATOMIC_ACQ_REL);
  __atomic_store_n(&old->other, 0, __ATOMIC_RELEASE);
  for (Entry GC *seen = 0; !__atomic_compare_exchange_n(&host->other, &seen, old, 1, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);)
    CHECK(!seen || is_range(seen->list, seen->length));
  CHECK(is_range(old->list, old->length) && (!guest || is_range(guest->list, guest->length)));
}

static void *work(void *number) {
  unsigned seed = (long)number;
  long steps = 0;
  own = range((long)number);
  do close(-1), mutate(&seed), CHECK(errno == EBADF), steps++;
  while (!is_stopping());
  CHECK(is_range(own, (long)number));
  return (void *)steps;
}

static NOINLINE void leave(List held) {
  CHECK(is_range(held, 2));
  pthread_exit(0);
}

static void *visit(void *number) {
  unsigned seed = (long)number;
  own = range(2);
  mutate(&seed);
  if (seed % 2) leave(own);
  return 0;
}

static void *come_and_go(void *unused) {
  for (long visitors = 0; !is_stopping(); visitors++) pthread_join(start(visit, (void *)visitors), 0);
  return 0;
}

static void *block(void *pipe) {
  List held = range(5);
  own = range(6);
  char byte;
  CHECK(read(*(int *)pipe, &byte, 1) == 1);
  CHECK(is_range(held, 5) && is_range(own, 6));
  return 0;
}

static int compare(const void *a, const void *b) { return is_range(range(2), 2) * (*(int *)a - *(int *)b); }

static void *call_back(void *unused) {
  for (List held = range(3); !is_stopping();) {
    int numbers[] = {3, 1, 2};
    qsort(numbers, 3, sizeof(int), compare);
    CHECK(numbers[0] == 1 && is_range(held, 3));
  }
  return 0;
}

static void shared_graph(long milliseconds) {
  graph = rootward_alloc_refs(SLOTS);
  int ends[2];
  CHECK(pipe(ends) == 0);
  pthread_t workers[WORKERS], others[] = {start(come_and_go, 0), start(block, ends), start(call_back, 0)};
  for (long i = 0; i < WORKERS; i++) workers[i] = start(work, (void *)i);
  for (long i = 0; i < milliseconds / 10 || STAT(MINOR_COLLECTIONS) + STAT(FULL_COLLECTIONS) < 200; i++) usleep(10000);
  __atomic_store_n(&stopping, 1, __ATOMIC_RELAXED);
  CHECK(write(ends[1], "", 1) == 1);
  for (int i = 0; i < WORKERS; i++) pthread_join(workers[i], 0);
  for (int i = 0; i < 3; i++) pthread_join(others[i], 0);
  for (int i = 0; i < SLOTS; i++) CHECK(!graph[i] || is_range(graph[i]->list, graph[i]->length));
  graph = 0;
  rootward_collect();
  CHECK(STAT(LIVE_OBJECTS) == 0);
}

static int spinning;

static void *loop(void *unused) {
  List held = range(3);
  __atomic_add_fetch(&spinning, 1, __ATOMIC_RELAXED);
  while (!is_stopping()) {}
  CHECK(is_range(held, 3));
  return 0;
}

static NOINLINE long branch(int depth) { return is_stopping() || !depth ? 1 : branch(depth - 1) * 3 ^ branch(depth - 1); }

static void *recurse(void *unused) {
  List held = range(3);
  __atomic_add_fetch(&spinning, 1, __ATOMIC_RELAXED);
  long result = branch(100);
  CHECK(is_range(held, 3));
  return (void *)result;
}

// Neither thread allocates or calls out, and the child of a fork has neither.
static void spinners(int forks) {
  pthread_t threads[] = {start(loop, 0), start(recurse, 0)};
  while (__atomic_load_n(&spinning, __ATOMIC_RELAXED) < 2) {}
  List held = range(4);
  for (int i = 0, status; i < 10; i++) {
    pid_t child = forks ? fork() : 1;
    rootward_collect();
    CHECK(is_range(held, 4));
    if (!child) _exit(STAT(LIVE_OBJECTS) != 4);
    CHECK(!forks || (waitpid(child, &status, 0) == child && status == 0));
  }
  __atomic_store_n(&stopping, 1, __ATOMIC_RELAXED);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], 0);
}

static sem_t ending, collected;

static void last_words(void *unused) { CHECK(is_range(own, 4)); }

static void *set_keys(void *keys) {
  own = range(4);
  void *values[] = {&ending, &collected, keys};
  for (int i = 0; i < 3; i++) pthread_setspecific(((pthread_key_t *)keys)[i], values[i]);
  return 0;
}

// An ending thread waits in foreign destructors for a collection, then uses its variable.
static void key_destructors(void) {
  void (*destructors[])(void *) = {(void *)sem_post, (void *)sem_wait, last_words};
  pthread_key_t keys[3];
  for (int i = 0; i < 3; i++) CHECK(!pthread_key_create(&keys[i], destructors[i]));
  sem_init(&ending, 0, 0), sem_init(&collected, 0, 0);
  pthread_t thread = start(set_keys, keys);
  sem_wait(&ending), rootward_collect(), sem_post(&collected);
  pthread_join(thread, 0);
  rootward_collect();
  CHECK(STAT(LIVE_OBJECTS) == 0);
}

static int sleeping;

static NOINLINE void sleep_below(int depth) {
  List held = range(2);
  if (depth) sleep_below(depth - 1);
  else __atomic_store_n(&sleeping, 1, __ATOMIC_RELAXED), pause();
  CHECK(is_range(held, 2));
}

static void *sleep_deeply(void *unused) { return sleep_below(20), (void *)0; }

// A thread's frames go while it is in a foreign call and others collect.
static void cancels(void) {
  graph = rootward_alloc_refs(SLOTS);
  pthread_t worker = start(work, 0);
  for (int i = 0; i < 100; i++) {
    pthread_t sleeper = start(sleep_deeply, 0);
    while (!__atomic_exchange_n(&sleeping, 0, __ATOMIC_RELAXED)) usleep(100);
    void *result;
    CHECK(!pthread_cancel(sleeper) && !pthread_join(sleeper, &result) && result == PTHREAD_CANCELED);
  }
  __atomic_store_n(&stopping, 1, __ATOMIC_RELAXED);
  pthread_join(worker, 0);
}

static void *allocate(void *unused) { return own = range(1), (void *)0; }

static void second_thread(void) { pthread_join(start(allocate, 0), 0); }

int main(int argc, char **argv) {
  SCENE(shared_graph, NUMBER(2));
  SCENE(spinners, NUMBER(2));
  SCENE(key_destructors);
  SCENE(cancels);
  SCENE(second_thread);
  return 2;
}

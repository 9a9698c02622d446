// Programs with known heaps. The first argument names one.
#include "../runtime/common.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/wait.h>

List cache, registry[4], ephemerons[2];
_Thread_local List own;
List volatile latest;

static NOINLINE void holds_in_frame(void) {
  List list = range(300);
  errno = 7;
  CHECK(rootward_write_snapshot("snapshot") == 0 && errno == 7);
  CHECK(is_range(list, 300));
}

static void named_roots(void) {
  cache = range(1000), registry[2] = range(500), own = range(200);
  rootward_handle_new(range(100));
  // The key is held by a variable, so the weak reference retains only itself.
  ephemerons[0] = rootward_weak_new(cache);
  holds_in_frame();
  CHECK(is_range(cache, 1000));
}

static void growth(void) {
  cache = range(1000), registry[1] = range(50);
  CHECK(rootward_write_snapshot("before") == 0);
  registry[1] = range(4050), cache = range(900);
  CHECK(rootward_write_snapshot("after") == 0);
}

// The only large object hangs from the end of the list.
static void long_list(long length) {
  cache = cons(0, rootward_alloc_bytes(MB - 8));
  while (--length > 0) cache = cons(length, cache);
  CHECK(rootward_write_snapshot("snapshot") == 0);
}

static const char *strange_name(rootward_ref object, void *data) {
  return ((List)object)->value == 1 ? "a \"quoted\" \\ \x1b[31m\n\xff \xc3\xa9 \xf0\x9f\x8c\xb3 </b>\"]}" : 0;
}

List strange __asm__("line\tand\"quote");

static void strange_names(void) {
  rootward_set_type_namer(strange_name, 0);
  strange = range(3);
  CHECK(rootward_write_snapshot("snapshot") == 0);
}

static const char *allocating_name(rootward_ref object, void *data) { return cons(0, 0)->value ? "" : 0; }

static void allocating_namer(void) {
  rootward_set_type_namer(allocating_name, 0);
  cache = range(3);
  rootward_write_snapshot("snapshot");
}

static NOINLINE void leak(void) {
  for (;;) {
    List node = rootward_alloc(sizeof(Node), 1);
    node->next = cache, cache = node, latest = node;
  }
}

static void leak_elsewhere(void) {
  CHECK(chdir("/") == 0);
  leak();
}

static jmp_buf recovery;
static void jump(size_t bytes, void *data) { longjmp(recovery, 1); }

static void recovers(void) {
  rootward_set_oom_hook(jump, 0);
  if (!setjmp(recovery)) leak();
  cache = latest = 0;
}

// Each allocates 24 bytes a round, or as much on average. Only `kept` and `large` leave anything alive.
static NOINLINE void garbage(void) { latest = rootward_alloc(sizeof(Node), 1); }

static NOINLINE void kept(void) {
  List node = rootward_alloc(sizeof(Node), 1);
  node->next = cache, cache = node;
}

static NOINLINE void cycle(void) {
  List one = rootward_alloc(sizeof(Node), 1), other = rootward_alloc(sizeof(Node), 1);
  one->next = other, other->next = one, latest = one;
}

static NOINLINE void medium(long bytes) { latest = rootward_alloc_bytes(bytes - 8); }
static NOINLINE void large(void) { registry[0] = rootward_alloc_bytes(3 * 65536 - 8); }

static void allocates(long rounds) {
  for (long round = 1; round <= rounds; round++) {
    garbage(), kept();
    if (round % 2 == 0) cycle();
    if (round % 16 == 0) medium(384);
    if (round % 8192 == 0) large();
  }
  latest = 0, registry[0] = 0;
  printf("%ld\n", STAT(ALLOCATED_BYTES));
}

// The bits of `path` choose between two calls, so each path has a stack of its own.
static NOINLINE void descend(long path, int depth) {
  static volatile int side;
  if (depth == 0) garbage(), side = 0;
  else if (path & 1) side = 1, descend(path >> 1, depth - 1), side += 2;
  else descend(path >> 1, depth - 1), side = 3;
}

static void many_stacks(long count) {
  for (long path = 0; path < count; path++) descend(path, 120);
}

static void *makes_garbage(void *rounds) {
  for (long round = 0; round < (long)rounds; round++) garbage();
  return 0;
}

static void many_threads(long count, long rounds) {
  pthread_t threads[4];
  for (; count > 0; count -= 4) {
    for (int index = 0; index < 4; index++) CHECK(!pthread_create(threads + index, 0, makes_garbage, (void *)rounds));
    for (int index = 0; index < 4; index++) pthread_join(threads[index], 0);
  }
}

static void *leaks(void *unused) { return leak(), unused; }

static void threads_leak(void) {
  pthread_t thread;
  for (int index = 0; index < 3; index++) CHECK(!pthread_create(&thread, 0, leaks, 0));
  leak();
}

// It takes a reference, so a collection waits for it to return.
void dawdle(List list, volatile int *has_started);
static volatile int has_started, is_over;

static void *is_slow_to_stop(void *unused) {
  own = range(700);
  dawdle(own, &has_started);
  while (!is_over) continue;
  return 0;
}

static void *is_quick_to_stop(void *unused) {
  while (!is_over) continue;
  return 0;
}

static void straggler(void) {
  pthread_t slow, quick;
  CHECK(!pthread_create(&quick, 0, is_quick_to_stop, 0) && !pthread_create(&slow, 0, is_slow_to_stop, 0));
  while (!has_started) usleep(100);
  CHECK(rootward_write_snapshot("snapshot") == 0);
  is_over = 1;
  pthread_join(slow, 0), pthread_join(quick, 0);
  printf("%d\n", has_started);
}

static void forks(void) {
  allocates(100000);
  fflush(0);
  if (!fork()) sleep(1), allocates(400000), exit(0);
}

static void leave(int number) { exit(0); }

static void exits_in_handler(void) {
  allocates(100000);
  signal(SIGUSR1, leave);
  raise(SIGUSR1);
}

static void cannot_write(const char *path) {
  allocates(300000);
  CHECK(rootward_write_snapshot(path) == -1 && rootward_write_snapshot(0) == -1);
  allocates(300000);
}

int main(int argc, char **argv) {
  SCENE(named_roots);
  SCENE(growth);
  SCENE(long_list, NUMBER(2));
  SCENE(strange_names);
  SCENE(allocating_namer);
  SCENE(leak_elsewhere);
  SCENE(recovers);
  SCENE(allocates, NUMBER(2));
  SCENE(many_stacks, NUMBER(2));
  SCENE(many_threads, NUMBER(2), NUMBER(3));
  SCENE(threads_leak);
  SCENE(straggler);
  SCENE(forks);
  SCENE(exits_in_handler);
  SCENE(cannot_write, argv[2]);
  return 2;
}

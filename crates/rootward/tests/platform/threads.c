// What the C library may do to a thread: jump over its frames, hold the loader's lock, and end it slowly.
#define _GNU_SOURCE
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>

#include "../runtime/common.h"

jmp_buf *innermost_handler(void);
void raise_error(void), call(void (*body)(void));
int protected_calls(int times, void (*body)(void), void *(*collect)(void *));

static void *collect(void *unused) { return rootward_collect(), (void *)0; }

static void run_thread(void *(*body)(void *)) {
  // The C library unmaps so large a stack at the join, with the thread's variables.
  pthread_attr_t large;
  pthread_attr_init(&large), pthread_attr_setstacksize(&large, 64 * MB);
  pthread_t thread;
  CHECK(!pthread_create(&thread, &large, body, 0) && !pthread_join(thread, 0));
}

static jmp_buf outermost;
static void jump_from_native(void) { range(2), raise_error(); }
static void jump_from_compiled(void) { range(2), longjmp(*innermost_handler(), 1); }
static void jump_over_two_calls(void) { call(jump_from_native); }
static void jump_to_compiled(void) { range(2), longjmp(outermost, 1); }
static void raise_blocking(void *unused) { call(jump_from_compiled); }
static void jump_over_blocking_call(void) { rootward_call_blocking(raise_blocking, 0); }

static void catch_then_jump_further(void) {
  List held = range(4);
  CHECK(protected_calls(2, jump_from_native, collect) == 2 && is_range(held, 4));
  raise_error();
}

static void jump_to_compiled_the_second_time(void) {
  static int calls;
  if (calls++ % 2) jump_to_compiled();
  raise_error();
}

static void *jump_around(void *unused) {
  void (*bodies[])(void) = {jump_from_native, jump_from_compiled, jump_over_two_calls, jump_over_blocking_call,
                            catch_then_jump_further};
  List held = range(3);
  for (int i = 0; i < 5; i++) {
    CHECK(protected_calls(3, bodies[i], collect) == 3 && is_range(held, 3));
    if (!setjmp(outermost)) protected_calls(2, i % 2 ? jump_to_compiled : jump_to_compiled_the_second_time, collect), CHECK(0);
    run_thread(collect);
    CHECK(is_range(held, 3));
  }
  // This reads the C library's list of cleanups, which must hold no buffer of a frame that is gone.
  pthread_exit(0);
}

static void jumps(void) { run_thread(jump_around); }

// Another thread collects while this one is in the callback, and so holds the loader's lock.
static int on_image(struct dl_phdr_info *image, size_t size, void *unused) {
  List held = range(3);
  run_thread(collect);
  CHECK(is_range(held, 3));
  return 1;
}

static void loader_lock(void) { CHECK(dl_iterate_phdr(on_image, 0) == 1); }

static pthread_key_t keys[2];
static _Thread_local List own;
static int rounds_seen, rounds_wanted;

static void pause_for_collection(void *left) {
  if ((long)left > 1) pthread_setspecific(keys[0], (char *)left - 1);
  run_thread(collect);
}

static void check_own(void *left) {
  if ((long)left > 1) pthread_setspecific(keys[1], (char *)left - 1);
  CHECK(is_range(own, 5 + rounds_seen));
  own = range(5 + ++rounds_seen);
}

static void *set_keys(void *unused) {
  own = range(5);
  for (int i = 0; i < 2; i++) pthread_setspecific(keys[i], (void *)(long)rounds_wanted);
  return 0;
}

static void late_destructors(void) {
  CHECK(!pthread_key_create(&keys[0], pause_for_collection) && !pthread_key_create(&keys[1], check_own));
  for (rounds_wanted = 1; rounds_wanted <= PTHREAD_DESTRUCTOR_ITERATIONS; rounds_wanted++) {
    rounds_seen = 0;
    run_thread(set_keys);
    CHECK(rounds_seen == rounds_wanted);
    // After the last round, only the kernel can tell that the thread is gone, and it may need a moment.
    for (int tries = 0; rootward_collect(), STAT(LIVE_OBJECTS); tries++) CHECK(tries < 1000), usleep(1000);
  }
}

#ifdef INTERPOSE
// The runtime calls these, in a pause too. They loop and call foreign code, as a tracing wrapper might.
static _Atomic long interposed;
static void count(void) {
  for (volatile int i = 0; i < 2; i++) interposed += getppid() >= 0;
}
int clock_gettime(clockid_t clock, struct timespec *time) { return count(), syscall(SYS_clock_gettime, clock, time); }
int pthread_sigmask(int how, const sigset_t *set, sigset_t *old) { return count(), sigprocmask(how, set, old); }

static void *allocate(void *unused) {
  for (int i = 0; i < 100; i++) CHECK(is_range(range(4), 4));
  return 0;
}

static void own_functions(void) {
  pthread_t thread;
  CHECK(!pthread_create(&thread, 0, allocate, 0));
  allocate(0), rootward_collect();
  CHECK(!pthread_join(thread, 0) && interposed > 0);
}
#endif

int main(int argc, char **argv) {
  SCENE(jumps);
  SCENE(loader_lock);
  SCENE(late_destructors);
#ifdef INTERPOSE
  SCENE(own_functions);
#endif
  return 2;
}

/* A signal handler stores young references in an old array, while its thread does the same. */
#include <rootward.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

#define SLOTS 2100
typedef long ROOTWARD_GC *Box;
typedef struct { Box boxes[2]; } Pair;

static Box volatile young;
/* They are large, and so start old. */
static Pair ROOTWARD_GC *mine, *volatile handlers;
static volatile long stored, signals, every;

/* A store has one barrier, and a copy another. */
static void store(Pair ROOTWARD_GC *to, long index, int copies) {
  Pair pair = {{young, young}};
  static volatile size_t size = sizeof pair;
  if (copies) __builtin_memcpy((void *)&to[index], &pair, size);
  else to[index].boxes[0] = to[index].boxes[1] = young;
}

static void on_signal(int number) {
  if (++signals % every == 0 && stored < SLOTS) store(handlers, stored, stored % 5 == 0), stored++;
}

static void renew(void) {
  Box box = rootward_alloc_bytes(sizeof(long));
  *box = 42;
  young = box;
}

static void expect(Pair ROOTWARD_GC *pairs, long count) {
  for (long i = 0; i < count; i++)
    if (*pairs[i].boxes[0] != 42 || *pairs[i].boxes[1] != 42) exit(2);
}

#ifdef __x86_64__
#define FLAGS(change) __asm__ volatile("lea -128(%%rsp), %%rsp; pushf;" change "; popf; lea 128(%%rsp), %%rsp" ::: "memory")

/* With the trap flag, the handler runs after every instruction of the stores from `first` to `end`. */
static void step_through(long first, long end) {
  renew();
  for (long i = 0; i < first; i++) store(mine, i, 0);
  FLAGS("orq $256, (%%rsp)");
  for (long i = first; i < end; i++) store(mine, i, i == end - 1);
  FLAGS("andq $~256, (%%rsp)");
  renew();
  if (stored == 0) exit(3);
  expect(mine, end), expect(handlers, stored);
  stored = 0;
}

static void stepping(void) {
  signal(SIGTRAP, on_signal);
  every = 1;
  step_through(0, 3);
  /* These fill the barrier's log. */
  every = 301;
  step_through(505, 520);
}
#endif

static void start_timer(void (*handler)(int)) {
  signal(SIGALRM, handler);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, 0);
}

/* The handler interrupts barriers, `malloc` and pauses. */
static void timed(void) {
  every = 1;
  renew();
  start_timer(on_signal);
  while (stored < 1500) {
    for (long i = 0; i < 1500; i++) store(mine, i, i % 50 == 0);
    void *volatile memory = malloc(5000);
    free(memory);
    renew();
  }
  signal(SIGALRM, SIG_IGN);
  renew();
  expect(mine, 1500), expect(handlers, stored);
}

static void collect(int number) { rootward_collect(); }
static void ask(int number) { rootward_stat(0); }

int main(int count, char **arguments) {
  mine = rootward_alloc_refs(2 * SLOTS);
  handlers = rootward_alloc_refs(2 * SLOTS);
#ifdef __x86_64__
  if (!strcmp(arguments[1], "stepping")) stepping();
#endif
  if (!strcmp(arguments[1], "timed")) timed();
  if (!strcmp(arguments[1], "collecting")) signal(SIGUSR1, collect), raise(SIGUSR1);
  if (!strcmp(arguments[1], "reentering"))
    for (start_timer(ask);;) rootward_stat(0);
}

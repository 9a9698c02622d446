// Threads that pass objects to one another, through arguments, results and an old array.
#define GC_THREADS
#define _GNU_SOURCE
#include <link.h>
#include <unistd.h>

#include "common.h"

enum { THREADS = 3 };

static long rounds;
static Node **mailboxes;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *pause_briefly(void *data) { return usleep(100), data; }

static void *reveal(void *link) { return *(GC_hidden_pointer *)link ? GC_REVEAL_POINTER(*(GC_hidden_pointer *)link) : 0; }

// The loader holds its lock meanwhile.
static int visit_image(struct dl_phdr_info *image, size_t size, void *count) { return churn(), ++*(int *)count, 0; }

static void *work(void *argument) {
  usleep(2000);
  long number = ((Node *)argument)->value;
  CHECK(holds(argument, number));
  Node *own = 0;
  for (long i = 0; i < rounds; i++) {
    own = node(i, i % 50 ? own : 0);
    Node *sent = node(i, node(~i, 0));
    pthread_mutex_lock(&lock);
    Node *received = mailboxes[i * 37 % 64];
    mailboxes[i * 37 % 64] = sent;
    pthread_mutex_unlock(&lock);
    CHECK(!received || holds(received->next, ~received->value));
    if (i % (rounds / 10) == 0) {
      CHECK(!received || (GC_base(&received->copy) == received && GC_size(received) >= sizeof(Node)));
      CHECK(holds(GC_do_blocking(pause_briefly, node(i, 0)), i));
      int images = 0;
      CHECK(getenv("ON_BOEHM") || (dl_iterate_phdr(visit_image, &images) == 0 && images > 1));
      GC_hidden_pointer link = GC_HIDE_POINTER(sent);
      CHECK(GC_call_with_alloc_lock(reveal, &link) == sent);
    }
  }
  for (long i = rounds - 1; own; own = own->next) CHECK(holds(own, i--));
  // Boehm's own collector may free the argument of pthread_exit before the thread is joined.
  if (number == 0 && !getenv("ON_BOEHM")) pthread_exit(node(100, 0));
  return node(100 + number, 0);
}

int main(int argc, char **argv) {
  GC_INIT();
  rounds = atol(argv[1]), mailboxes = GC_MALLOC(64 * sizeof *mailboxes);
  pthread_t threads[THREADS];
  for (long i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], 0, work, node(i, 0))), age();
  for (long i = 0; i < THREADS; i++) {
    void *result;
    usleep(5000), age();
    CHECK(!pthread_join(threads[i], &result));
    churn();
    CHECK(holds(result, 100 + i));
  }
  puts("done");
}

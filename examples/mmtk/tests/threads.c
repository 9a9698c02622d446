/* Threads build lists of each kind of object, and hand them to one another through an old array. */

#include <pthread.h>
#include <rootward.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { THREADS = 4 };

typedef struct cell ROOTWARD_GC *list;
struct cell { list rest; long number; };

static list ROOTWARD_GC *results;
static __thread list own;
static const rootward_shape *shape;
static long length;

static list new_cell(long n) {
  switch (n % 16) {
  case 0: return rootward_alloc(600, 1);
  case 1: return rootward_alloc_shaped(shape, 1 + n % 3);
  case 2: return rootward_alloc(n % 512 == 2 ? 40000 : 16, 1);
  default: return rootward_alloc(sizeof(struct cell), 1);
  }
}

static void *work(void *index) {
  for (long n = 1; n <= length; n++) {
    list cell = new_cell(n);
    cell->rest = own, cell->number = n;
    results[(long)index] = own = cell;
    if (n % 100 == 0) usleep(1);
  }
  return NULL;
}

int main(int argc, char **argv) {
  length = atol(argv[1]);
  shape = rootward_shape_new(0, NULL, 2, &(uint64_t){1});
  results = rootward_alloc_refs(THREADS);
  long ROOTWARD_GC *buffer = rootward_alloc_buffer(8);
  *buffer = 0;
  rootward_collect();
  pthread_t threads[THREADS];
  for (long i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, (void *)i);
  for (long i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  rootward_collect();
  for (long i = 0; i < THREADS; i++)
    for (list cell = results[i]; cell; cell = cell->rest) *buffer += cell->number;
  printf("%ld\n", *buffer);
}

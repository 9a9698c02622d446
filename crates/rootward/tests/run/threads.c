/* Each thread counts in an object that only a thread-local variable holds. */

#include <pthread.h>
#include <rootward.h>
#include <stdio.h>

static _Thread_local long ROOTWARD_GC *mine;
static _Thread_local long start = 5;

static void *count(void *step) {
  mine = rootward_alloc_bytes(8);
  *mine = start;
  for (int i = 0; i < 100; i++) {
    long ROOTWARD_GC *next = rootward_alloc_bytes(8);
    *next = *mine + (long)step;
    mine = next;
  }
  start = 0;
  return (void *)*mine;
}

int main(void) {
  pthread_t threads[3];
  for (long i = 0; i < 3; i++) pthread_create(&threads[i], NULL, count, (void *)(10 * (i + 1)));
  for (int i = 0; i < 3; i++) {
    void *total;
    pthread_join(threads[i], &total);
    printf("%ld ", (long)total);
  }
  printf("%ld\n", start);
}

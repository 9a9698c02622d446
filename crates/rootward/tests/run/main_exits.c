/* The main thread ends by `pthread_exit`, and another goes on using the heap. */

#include <pthread.h>
#include <rootward.h>
#include <stdio.h>
#include <stdlib.h>

static long ROOTWARD_GC *box;
static pthread_t first;

static void *outlive(void *unused) {
  pthread_join(first, NULL);
  rootward_collect();
  printf("outlived %ld\n", *box);
  return NULL;
}

static void handler(void) { puts("exit handler"); }

int main(void) {
  box = rootward_alloc_bytes(8);
  *box = 7;
  atexit(handler);
  first = pthread_self();
  pthread_t thread;
  pthread_create(&thread, NULL, outlive, NULL);
  pthread_exit(NULL);
}

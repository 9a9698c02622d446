/* Threads read their variables, and move the object in one, in every round of key destructors. */

#include <pthread.h>
#include <rootward.h>
#include <stdio.h>

static _Thread_local long ROOTWARD_GC *box;
static _Thread_local long rounds = 10;
static pthread_key_t key;
static int intact;

static void destroy(void *expected) {
  rootward_collect();
  if (!box || *box != (long)expected) return;
  if (++rounds < 14) pthread_setspecific(key, expected);
  else intact++;
}

static void *work(void *value) {
  box = rootward_alloc_bytes(8);
  *box = (long)value;
  pthread_setspecific(key, value);
  return NULL;
}

int main(void) {
  pthread_key_create(&key, destroy);
  for (long i = 1; i <= 20; i++) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, (void *)i);
    pthread_join(thread, NULL);
  }
  printf("%d threads\n", intact);
}

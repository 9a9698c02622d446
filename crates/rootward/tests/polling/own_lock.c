// A lock for `locking_allocator.c`. Compiled by itself, it enters, polls and suspends its thread.
#include <pthread.h>

void acquire(pthread_mutex_t *lock) { pthread_mutex_lock(lock); }

void release(pthread_mutex_t *lock) {
  for (volatile int i = 0; i < 2000; i++) {}
  pthread_mutex_unlock(lock);
}

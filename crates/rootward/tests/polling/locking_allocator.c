// The program's own allocator, which the program, the C library and the runtime all call.
#include "polling.h"
#include <pthread.h>
#include <string.h>

void acquire(pthread_mutex_t *lock), release(pthread_mutex_t *lock);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Alignas(64) char pool[1 << 28];
static size_t used;

void *malloc(size_t bytes) {
  acquire(&lock);
  char *block = pool + used;
  used += (bytes + 127) / 64 * 64;
  release(&lock);
  CHECK(block + bytes + 64 < pool + sizeof pool);
  return *(size_t *)block = bytes, block + 64;
}
void free(void *block) {}
void *calloc(size_t count, size_t bytes) { return malloc(count * bytes); }
void *realloc(void *old, size_t bytes) {
  size_t had = old ? *(size_t *)((char *)old - 64) : 0;
  return memcpy(malloc(bytes), old, had < bytes ? had : bytes);
}

static char *volatile text = "text", *volatile block;

int main(void) {
  start_collector();
  while (collections() < 100) {
    CHECK_WHILE_MOVING(*(block = strdup(text)), 't');
    for (int i = 0; i < 10; i++) block = malloc(8);
    // The thread is suspended in this call, which allocates too.
    fclose(fopen("/dev/null", "r"));
  }
  puts("ok");
}

/* The source of the plain objects beside it. It uses each inlined fast path and each call that the compiler adds for
 * --references=all, and exits with 42. */

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

void *GC_malloc(size_t), *GC_malloc_atomic(size_t), *GC_realloc(void *, size_t);
void GC_gcollect(void);

typedef struct node {
  struct node *rest;
  long number;
} *list;

static list global;
static _Thread_local uintptr_t local;
static volatile int three = 3;

__attribute__((noinline)) static list push(list rest, long number) {
  list node = GC_malloc(sizeof *node);
  *node = (struct node){rest, number};
  return node;
}

/* Without stress too, this takes the places of the nodes that a minor collection has freed. */
__attribute__((noinline)) static void churn(void) {
  for (int i = getenv("ROOTWARD_STRESS") ? 3 : 200000; i > 0; i--) push(0, 1000);
}

static int compare(const void *one, const void *other) {
  churn();
  return (*(const list *)one)->number - (*(const list *)other)->number;
}

int main(void) {
  global = push(0, 1);
  local = (uintptr_t)push(0, 2);
  list *sorted = GC_malloc(three * sizeof(list)), *copies = GC_malloc(4000), *received = GC_malloc(400);
  char *text = GC_malloc_atomic(three);
  GC_gcollect();

  global->rest = push(0, 3);
  for (int i = 0; i < three; i++) sorted[i] = push(0, 6 - i), text[i] = 7;
  qsort(sorted, three, sizeof(list), compare);

  list *many = GC_realloc(GC_malloc(8), 100 * three * sizeof(list));
  many[150] = push(0, 8);
  memcpy(copies, many, 100 * three * sizeof(list));
  churn();

  int ends[2];
  list sent = push(0, 17);
  struct iovec vector = {received + 40, sizeof sent};
  if (pipe(ends) || write(ends[1], &sent, sizeof sent) < 0 || readv(ends[0], &vector, 1) < 0) return 1;
  *(volatile list *)&sent = 0;
  churn();

  return global->number + ((list)local)->number + global->rest->number + sorted[0]->number + text[2] +
         copies[150]->number + received[40]->number;
}

// What the runtime's test programs share. Each takes the name of a scene, and prints "ok" after it.
#include <rootward.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define GC ROOTWARD_GC
#define NOINLINE __attribute__((noinline))
#define MB (1L << 20)
#define STAT(name) ((long)rootward_stat(ROOTWARD_STAT_##name))
#define CHECK(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), _exit(3)))
#define SCENE(name, ...) \
  if (!strcmp(argv[1], #name)) return name(__VA_ARGS__), puts("ok"), 0
#define NUMBER(index) atol(argv[index])
#ifndef TAG
#define TAG 0
#endif

typedef struct Node {
  struct Node GC *next;
  long value;
} Node;
typedef Node GC *List;

// Out of line, so that the optimizer removes no node.
static __attribute__((noinline, optnone, unused)) List cons(long value, List next) {
  List node = (List)rootward_alloc(sizeof(Node), 1);
  node->next = next, node->value = value;
  return node;
}

// The list 1, 2, ..., length.
static NOINLINE __attribute__((unused)) List range(long length) {
  List list = 0;
  while (length > 0) list = cons(length--, list);
  return list;
}

static NOINLINE __attribute__((unused)) int is_range(List list, long length) {
  long count = 0;
  for (; list; list = list->next)
    if (list->value != ++count) return 0;
  return count == length;
}

// Allocates until so many more collections have run.
static NOINLINE __attribute__((unused)) void churn(long collections) {
  static _Thread_local List volatile latest;
  long end = STAT(MINOR_COLLECTIONS) + STAT(FULL_COLLECTIONS) + collections;
  while (STAT(MINOR_COLLECTIONS) + STAT(FULL_COLLECTIONS) < end) latest = (List)((char GC *)rootward_alloc(256, 0) + TAG);
  if (latest) latest = 0;
}

// A figure of /proc/self/status, such as "VmRSS:", in bytes.
static inline long process_bytes(const char *name) {
  char text[4096] = {0};
  FILE *status = fopen("/proc/self/status", "r");
  CHECK(fread(text, 1, sizeof text - 1, status) > 0);
  fclose(status);
  return atol(strstr(text, name) + strlen(name)) << 10;
}

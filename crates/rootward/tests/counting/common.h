// What the programs of this folder share. Each checks itself, and exits with 0 if all is well.
#include <rootward.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GC ROOTWARD_GC
#define NOINLINE __attribute__((noinline))
#define STAT(name) ((long)rootward_stat(ROOTWARD_STAT_##name))
#define LIVE STAT(LIVE_OBJECTS)

#define EQUAL(found, wanted) equal(found, wanted, #found, __LINE__)
static inline void equal(long found, long wanted, const char *text, int line) {
  if (found != wanted) {
    fprintf(stderr, "line %d: %s is %ld, not %ld\n", line, text, found, wanted);
    exit(1);
  }
}

typedef struct Node {
  struct Node GC *next, *other;
  long value;
} Node;
typedef Node GC *Ref;

static inline Ref node(long value) {
  Ref made = (Ref)rootward_alloc(sizeof(Node), 3);
  made->value = value;
  return made;
}

static inline Ref pair(void) {
  Ref first = node(1), second = node(2);
  first->next = second, second->next = first;
  return first;
}

// Builds a random heap with roots of every kind, prints its graph, and writes it to the file `snapshot`.
// Argument: a seed. Each object has a type of its own, so a report on types tells of every object.
#include <rootward.h>
#include <stdio.h>
#include <stdlib.h>

#define NOINLINE __attribute__((noinline))
#ifndef TAGS
#define TAGS 0
#endif

enum { OBJECTS = 120 };

static unsigned long state;
static long below(long bound) { return (state = state * 6364136223846793005 + 1442695040888963407) / 65536 % bound; }

// Word 0 of an object is its number, and the others are references.
static long words[OBJECTS];
static rootward_ref all[OBJECTS];
rootward_ref variable, table[8];
_Thread_local rootward_ref own;

static long tag_of(long number) { return TAGS ? 1 + number % 3 : 0; }

static const char *name(rootward_ref object, void *buffer) {
  long number = *(long ROOTWARD_GC *)((char ROOTWARD_GC *)object - ((long)object & 7));
  sprintf(buffer, ((long)object & 7) == tag_of(number) ? "%ld" : "%ld has a wrong tag", number);
  return buffer;
}

static NOINLINE void make(long number) {
  static const uint64_t none = 0, one = 1;
  words[number] = below(20) ? 1 + below(6) : below(2) ? 15 : 70 + below(3000);
  char ROOTWARD_GC *object = words[number] <= 15
                                 ? rootward_alloc(8 * words[number], ~1ul)
                                 : rootward_alloc_shaped(rootward_shape_new(1, &none, 1, &one), words[number] - 1);
  *(long ROOTWARD_GC *)object = number;
  all[number] = object + tag_of(number);
  printf("object %ld %ld\n", number, words[number]);
}

// Mostly to a near neighbour, which makes the dominator tree deep.
static NOINLINE void connect(long number) {
  for (long index = words[number] - 1; index > 0 && index > words[number] - 5; index--) {
    long target = below(8) ? (number + 1 + below(4)) % OBJECTS : below(OBJECTS);
    if (below(5) < 2) continue;
    rootward_store(all[number], index, all[target]);
    printf("edge %ld %ld\n", number, target);
  }
}

static NOINLINE rootward_ref root(void) {
  long number = below(OBJECTS);
  printf("root %ld\n", number);
  return all[number];
}

static NOINLINE int in_frames(int depth) {
  if (depth == 0) {
    for (long number = 0; number < OBJECTS; number++) all[number] = 0;
    return rootward_write_snapshot("snapshot");
  }
  rootward_ref held = root();
  int status = in_frames(depth - 1);
  rootward_keep_alive(held);
  return status;
}

int main(int argc, char **argv) {
  static char buffer[64];
  rootward_set_type_namer(name, buffer);
  state = atol(argv[1]);
  for (long number = 0; number < OBJECTS; number++) make(number);
  for (long number = 0; number < OBJECTS; number++) connect(number);
  variable = root();
  if (below(2)) table[below(8)] = root();
  if (below(2)) own = root();
  // A namer gets no object whose tag is unknown.
  if (TAGS) return in_frames(0);
  if (below(2)) rootward_handle_new(root());
  if (below(2)) rootward_pin(root());
  return in_frames(below(4));
}

/* Constructors, arguments, the environment, exit handlers and destructors, around one global root. */

#include <rootward.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long ROOTWARD_GC *kept;

static void show(const char *when) {
  rootward_collect();
  fprintf(stdout, "%s %ld\n", when, *kept);
}

static void handler(void) { show("handler"); }
__attribute__((destructor)) static void destructor(void) { show("destructor"); }
__attribute__((constructor)) static void late(void) { puts("late"); }

__attribute__((constructor(200))) static void early(void) {
  kept = rootward_alloc_bytes(8);
  *kept = 1;
  rootward_collect();
  puts("early");
}

int main(int argc, char **argv, char **environment) {
  int (*volatile print)(const char *, ...) = printf;
  int stressed = 0;
  while (*environment) stressed += !strcmp(*environment++, "ROOTWARD_STRESS=1");
  atexit(handler);
  print("%s %s %d\n", argv[1], argv[argc - 1], stressed);
  if (!strcmp(argv[1], "exit")) exit(7);
  return 7;
}

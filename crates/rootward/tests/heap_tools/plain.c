// For --references=all: a list of 300 cells in a variable, made among 100,000 that die.
#include <stddef.h>

void *GC_malloc(size_t bytes);
void GC_disable(void);
int rootward_write_snapshot(const char *path);

void **cells, *volatile latest;

static __attribute__((noinline)) void garbage(void) { latest = GC_malloc(40); }

static __attribute__((noinline)) void kept(void) {
  void **cell = GC_malloc(16);
  *cell = cells, cells = cell;
}

int main(int argc, char **argv) {
  if (argc > 1) GC_disable();
  for (int round = 0; round < 100000; round++) {
    garbage();
    if (round % 300 == 0 && round < 90000) kept();
  }
  latest = 0;
  return rootward_write_snapshot("snapshot");
}

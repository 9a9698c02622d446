// What a program for Boehm's collector counts on besides that its objects live.
#include <fcntl.h>
#include <rootward.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common.h"

// An object that shrinks and grows again has zeros there, and one that creeps is seldom copied.
static void reallocation(void) {
  for (long size = 100; size < 5000; size += 99) {
    char *object = GC_REALLOC(GC_REALLOC(memset(GC_MALLOC(size), 1, size), size * 3 / 4), size);
    for (long i = 0; i < size; i++) CHECK(object[i] == (i < size * 3 / 4));
  }
  char *text = 0, *before;
  long moves = 0;
  for (long size = 1; size <= 100000; size++) {
    before = text, text = GC_REALLOC(text, size), moves += text != before;
    CHECK(!text[size - 1] && (size == 1 || text[size - 2]));
    text[size - 1] = 1;
  }
  CHECK(moves < 200);
}

static void close_file(void *object, void *data) { close(*(int *)object); }

// Finalizers come before descriptors run out, although little is allocated.
static void files(void) {
  CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}));
  for (long i = 0; i < 20000; i++) {
    int *file = GC_MALLOC_ATOMIC(sizeof *file);
    CHECK((*file = open("/dev/null", O_RDONLY)) >= 0);
    GC_REGISTER_FINALIZER(file, close_file, 0, 0, 0);
  }
}

// A few survivors of one size leave most of the memory to other sizes.
static void sparse(void) {
  GC_set_max_heap_size(32 << 20);
  Node *all = 0, *few = 0, *others = 0;
  for (long i = 0; i < 800000; i++) {
    if (i % 1000) all = node(i, all);
    else few = node(i, few);
  }
  CHECK(holds(all, 799999));
  long bytes = 0;
  for (Node *other; (other = GC_MALLOC(200)); bytes += 200) other->next = others, others = other;
  CHECK(bytes > 20 << 20 && GC_get_heap_size() <= 32 << 20 && holds(few, 799000) && others);
}

// Pins add up over collections, and apart from being uncollectable.
static void pins(void) {
  Node *objects[] = {GC_MALLOC(sizeof(Node)), GC_MALLOC_UNCOLLECTABLE(sizeof(Node))};
  for (int i = 0; i < 2; i++) {
    rootward_ref weak = rootward_weak_new((rootward_ref)objects[i]);
    objects[i] = 0;
    rootward_handle *handle = rootward_handle_new(rootward_weak_get(weak));
    rootward_pin(rootward_weak_get(weak)), age();
    rootward_pin(rootward_weak_get(weak)), age();
    rootward_handle_free(handle);
    rootward_unpin((void *)rootward_weak_get(weak)), age();
    CHECK(rootward_weak_get(weak));
    rootward_unpin((void *)rootward_weak_get(weak)), age();
    CHECK(!i || rootward_weak_get(weak));
  }
}

int main(int argc, char **argv) {
  GC_INIT();
  if (!strcmp(argv[1], "reallocation")) reallocation();
  else if (!strcmp(argv[1], "sparse")) sparse();
  else if (!strcmp(argv[1], "pins")) pins();
  else GC_set_full_freq(strcmp(argv[1], "files") ? 0 : 19), files();
  puts("done");
}

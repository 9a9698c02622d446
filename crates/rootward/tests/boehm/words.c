// Wherever and however a pointer is kept, its object lives, stays in place, and the word is never changed.
#define _GNU_SOURCE
#include <alloca.h>
#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include "common.h"

typedef union {
  double number;
  uintptr_t bits;
  Node *node;
  char bytes[8];
} Word;

typedef struct {
  int tag;
  Word word;
} Value;

typedef struct {
  Word words[5];
} Large;

static Node *volatile pointer;
static volatile uintptr_t integer;
static volatile Word in_union;
static char bytes[64];
static __thread volatile uintptr_t per_thread;
static volatile long zero;

static NOINLINE void fill_globals(void) {
  Node *third = node(3, 0);
  pointer = node(0, 0), integer = (uintptr_t)node(1, 0) + 3, in_union.node = node(2, 0);
  memcpy(bytes + (-(uintptr_t)bytes & 7) + 8 * zero, &third, 8);
  per_thread = (uintptr_t)node(4, 0);
}

static void globals(void) {
  Node *third;
  fill_globals(), churn(), age();
  memcpy(&third, bytes + (-(uintptr_t)bytes & 7), 8);
  CHECK(holds(pointer, 0) && holds((void *)(integer - 3), 1) && holds(in_union.node, 2));
  // Boehm's own collector does not read thread-local variables.
  CHECK(holds(third, 3) && (getenv("ON_BOEHM") || holds((void *)per_thread, 4)));
}

static NOINLINE Value boxed(long value) { return (Value){1, {.node = node(value, 0)}}; }
static NOINLINE uintptr_t tagged(long value) { return (uintptr_t)node(value, 0) | 5; }
static NOINLINE double disguised(long value) { return (Word){.node = node(value, 0)}.number; }
static NOINLINE char *inside(long value) { return (char *)&node(value, 0)->copy; }
static NOINLINE Node *past(long value) { return node(value, 0) + 1; }

static NOINLINE void take_large(Large large) {
  churn();
  for (int i = 0; i < 5; i++) CHECK(holds(large.words[i].node, i));
}

static NOINLINE void take_any(int count, ...) {
  va_list arguments;
  va_start(arguments, count);
  for (int i = 0; i < count; i++) churn(), CHECK(holds(va_arg(arguments, Node *), i));
  va_end(arguments);
}

static void locals(void) {
  Value value = boxed(1);
  uintptr_t word = tagged(2);
  double number = disguised(3);
  char *field = inside(4);
  Node *end = past(5);
  churn(), age();
  CHECK(holds(value.word.node, 1) && holds((void *)(word & ~7ul), 2) && holds((Word){.number = number}.node, 3));
  CHECK(holds(field - offsetof(Node, copy), 4) && holds(end - 1, 5));

  Large large;
  for (int i = 0; i < 5; i++) large.words[i].node = node(i, 0);
  take_large(large);
  take_any(8, node(0, 0), node(1, 0), node(2, 0), node(3, 0), node(4, 0), node(5, 0), node(6, 0), node(7, 0));

  long count = 3 + zero;
  uintptr_t variable[count], *dynamic = alloca(8 * count), buffer[200];
  for (long i = 0; i < count; i++) variable[i] = tagged(i), dynamic[i] = tagged(i + 3), buffer[i * 99] = tagged(i + 6);
  churn();
  for (long i = 0; i < count; i++)
    CHECK(holds((void *)(variable[i] - 5), i) && holds((void *)(dynamic[i] - 5), i + 3) &&
          holds((void *)(buffer[i * 99] - 5), i + 6));
}

static NOINLINE void take_halves(volatile uint32_t *halves) {
  uintptr_t joined = (uintptr_t)halves[1] << 32 | halves[0], rounded = tagged(1) / (16 + zero) * (16 + zero);
  churn();
  CHECK(holds((void *)joined, 0) && holds((void *)rounded, 1));
}

// Addresses that arithmetic puts together, and one that only the C library's own variable holds.
static void computed(void) {
  Node **volatile box = GC_MALLOC_ATOMIC(8);
  Node *volatile first = node(0, 0);
  memcpy(box, (void *)&first, 8);
  uint32_t *halves = (uint32_t *)box;
  first = 0, take_halves(halves);

  int count = 0;
  for (char *word = strtok(GC_STRDUP("a a a a a a a"), " "); word; word = strtok(0, " ")) count += *word == 'a', churn();
  CHECK(count == 7);
}

static jmp_buf escape;

static NOINLINE void leave(void) { churn(), longjmp(escape, 1); }

static void jumps(void) {
  Node *kept = node(7, 0);
  if (!setjmp(escape)) leave();
  churn();
  CHECK(holds(kept, 7));
}

static NOINLINE void swap_bytes(char *one, char *other, size_t count) {
  while (count--) {
    char byte = *one;
    *one++ = *other, *other++ = byte;
  }
}

static NOINLINE void swap_by_xor(volatile char *one, volatile char *other) {
  for (int i = 0; i < 8; i++) one[i] ^= other[i], other[i] ^= one[i], one[i] ^= other[i];
}

static int by_value(const void *one, const void *other) {
  long first = (*(Node *const *)one)->value;
  node(-1, 0);
  return first - (*(Node *const *)other)->value;
}

// Each way to write a young object into an old one. The places are cards apart.
static void stores(void) {
  enum { APART = 100 };
  Word *old = GC_MALLOC(11 * APART * sizeof(Word)), *young;
  age();
  old[0].bits = tagged(0) - 5, churn();
  old[APART].number = disguised(1), churn();
  young = GC_MALLOC(sizeof(Word)), young->node = node(2, 0);
  memcpy(old + 2 * APART, young, 8 + zero), young->node = node(3, 0), churn();
  young->node = node(3, 0);
  swap_bytes(old[3 * APART].bytes, young->bytes, 8), churn();
  __atomic_exchange_n(&old[4 * APART].node, node(4, 0), __ATOMIC_SEQ_CST), churn();
  __atomic_fetch_or(&old[5 * APART].bits, (uintptr_t)node(5, 0), __ATOMIC_SEQ_CST), churn();
  void *(*volatile copy)(void *, const void *, size_t) = memmove;
  young->node = node(6, 0), copy(old + 6 * APART, young, 8), young->node = 0, churn();
  young->node = node(10, 0), swap_by_xor(old[10 * APART].bytes, young->bytes), churn();
  for (int i = 0; i < 7; i++) CHECK(holds(old[i * APART].node, i));
  CHECK(holds(old[10 * APART].node, 10));

  // The C library leaves the only pointer to the text in an old object.
  char **end = (char **)&old[7 * APART];
  strtol(GC_STRDUP("12 and the rest"), end, 10);
  for (int i = 0; i < 3; i++) GC_STRDUP("some other text");
  CHECK(!strcmp(*end, " and the rest"));

  // A pair of words may span two cards.
  for (int i = 0; i < 33; i++) {
    typedef struct { Node *first, *second; } Pair;
    Pair *from = GC_MALLOC(sizeof(Pair));
    from->second = node(i, 0);
    *(Pair *)&old[8 * APART + i] = *from, from->second = 0;
    node(-1, 0), node(-1, 0);
    CHECK(holds(old[8 * APART + i + 1].node, i));
  }

  enum { SORTED = 40 };
  Node **array = GC_MALLOC(SORTED * sizeof(Node *));
  for (int i = 0; i < SORTED - 1; i++) array[i] = node(i * 7 % (SORTED - 1) + 1, 0);
  age();
  array[SORTED - 1] = node(0, 0);
  qsort(array, SORTED, sizeof(Node *), by_value), churn();
  for (int i = 0; i < SORTED; i++) CHECK(holds(array[i], i));
}

static ssize_t keep_text(void *cookie, const char *bytes, size_t count) {
  *(char **)cookie = GC_STRNDUP(bytes, count), churn();
  return count;
}

// An address may come back from a pipe, a file or text. A stream's own functions may allocate.
static void streams(void) {
  enum { APART = 100 };
  Node **old[] = {GC_MALLOC(8 * APART), GC_MALLOC(8 * APART), GC_MALLOC(8 * APART)}, *young;
  char text[32], **kept = GC_MALLOC(8);
  int ends[2];
  FILE *file = tmpfile(), *port = fopencookie(kept, "w", (cookie_io_functions_t){.write = keep_text});
  CHECK(file && port && !pipe(ends));
  age();
  young = node(0, 0);
  CHECK(write(ends[1], &young, 8) == 8 && read(ends[0], old[0], 8) == 8);
  young = node(1, 0), fwrite(&young, 8, 1, file), rewind(file);
  CHECK(fread(old[1], 8, 1, file) == 1);
  young = node(2, 0), sprintf(text, "%p", (void *)young), sscanf(text, "%p", (void **)old[2]);
  young = node(3, 0), fputs("port", port), fclose(port), churn();
  for (int i = 0; i < 3; i++) CHECK(holds(*old[i], i));
  CHECK(holds(young, 3) && !strcmp(*kept, "port"));
}

// Addresses serve as hashes, and numbers that look like addresses stay what they are.
static void addresses(void) {
  Node *list = 0;
  uintptr_t *numbers = GC_MALLOC(64 * 8), *expected = GC_MALLOC_ATOMIC(64 * 8);
  for (int i = 0; i < 16; i++) {
    list = node(i, list);
    uintptr_t near[] = {(uintptr_t)list, (uintptr_t)list - 8, (uintptr_t)list + 4099, (uintptr_t)list + 96};
    memcpy(numbers + 4 * i, near, sizeof near), memcpy(expected + 4 * i, near, sizeof near);
  }
  churn(), age(), age();
  CHECK(!memcmp(numbers, expected, 64 * 8));
  for (int i = 15; list; i--, list = list->next) CHECK((uintptr_t)list == expected[4 * i] && holds(list, i));
}

int main(void) {
  GC_INIT();
  globals(), locals(), computed(), jumps(), stores(), streams(), addresses();
  puts("done");
}

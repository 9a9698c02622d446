/* References travel as numbers: in unions, in generic copies, and in structs that are passed as integers. */
#include <stdarg.h>

#include "common.h"

struct value { union { double number; Box object; long bits; int small; }; long is_object; };
struct pair { long count; Box object; };
struct single { Box object; };
typedef struct value GC *Values;

typedef long __attribute__((may_alias)) Word;
typedef double __attribute__((may_alias)) Float;
typedef __int128 __attribute__((may_alias, aligned(8))) Long;
typedef char __attribute__((vector_size(16), may_alias, aligned(8))) Bytes;
typedef double __attribute__((vector_size(16), may_alias, aligned(8))) Floats;

/* Moves the first words of an old array to its middle. During `churn`, `held` has the only copy. */
#define MOVE_AS(Type)                                                       \
  OPAQUE void move_as_##Type(char GC *to, char GC *from, int collects) {    \
    Type held = *(Type GC *)from;                                           \
    ((Box GC *)from)[0] = 0;                                                \
    if (collects) churn();                                                  \
    *(Type GC *)to = held;                                                  \
  }

MOVE_AS(Word) MOVE_AS(Float) MOVE_AS(Long) MOVE_AS(Bytes) MOVE_AS(Floats)

#define MOVE_THROUGH(name, declaration, address, size)                      \
  OPAQUE void name(char GC *to, char GC *from, int collects) {              \
    declaration;                                                            \
    __builtin_memcpy(address, from, size);                                  \
    ((Box GC *)from)[0] = 0;                                                \
    if (collects) churn();                                                  \
    __builtin_memcpy(to, address, size);                                    \
  }

MOVE_THROUGH(move_through_bytes, char held[64], held, 16)
MOVE_THROUGH(move_through_integer, uint64_t held, &held, 8)
MOVE_THROUGH(move_through_integers, uint32_t held[4], held, 16)

static void moves(void) {
  void (*all[])(char GC *, char GC *, int) = {move_as_Word,   move_as_Float,      move_as_Long,         move_as_Bytes,
                                              move_as_Floats, move_through_bytes, move_through_integer, move_through_integers};
  for (size_t i = 0; i < 2 * sizeof all / sizeof *all; i++) {
    Box GC *array = (Box GC *)old(40, ~0ull);
    array[0] = box(i);
    all[i / 2]((char GC *)(array + 30), (char GC *)array, i % 2);
    churn();
    EXPECT(array[30]->value == (long)i);
  }
}

OPAQUE double get(Values from) { return from->number; }
OPAQUE void set(Values to, double number) { to->number = number; }
OPAQUE void set_later(Values to, double number) { churn(), to->number = number; }
OPAQUE struct value object(long value) { return (struct value){.object = box(value), .is_object = 1}; }
OPAQUE struct value later(struct value value) { return churn(), value; }
OPAQUE struct value relay(struct value value) { return churn(), later(value); }
OPAQUE void fill(struct value *out, long value) { *out = object(value); }
static int low_half(struct value value) { return value.small; }

struct values { struct value all[3]; };
OPAQUE struct values three(void) { return (struct values){{object(1), object(2), object(3)}}; }
OPAQUE long sum(struct values values) {
  churn();
  return values.all[0].object->value + values.all[1].object->value + values.all[2].object->value;
}

static void unions(void) {
  Values values = (Values)old(40, 0x5555555555555555);
  values[0] = object(1);
  set(values + 10, get(values));
  set_later(values + 11, get(values));
  values[0].number = 2.5;
  churn();
  EXPECT(values[10].object->value == 1 && values[11].object->value == 1);

  struct value local = object(2), filled;
  fill(&filled, 3);
  churn();
  values[12] = relay(local);
  EXPECT(low_half(local) != 1);
  local.number = 0.5;
  churn();
  EXPECT(values[12].object->value == 2 && filled.object->value == 3 && local.number == 0.5);
  EXPECT(sum(three()) == 6);
}

/* A number that looks like an address keeps its value. */
static void numbers(void) {
  Box target = box(1);
  struct value held = {.bits = (long)target};
  volatile long copy = held.bits;
  held = later(held);
  churn();
  EXPECT(held.bits == copy && target->value == 1);
  held.bits += 1 << 14;
  EXPECT(later(held).bits == copy + (1 << 14));
}

OPAQUE struct pair make_pair(long value) { return (struct pair){value, box(value)}; }
OPAQUE struct pair pair_later(struct pair pair) { return churn(), pair; }
static struct pair pair_relay(struct pair pair) { return churn(), pair_later(pair); }
OPAQUE struct single single_later(struct single single) { return churn(), single; }

OPAQUE long sum_pairs(int count, ...) {
  va_list rest;
  va_start(rest, count);
  long total = 0;
  while (count--) churn(), total += va_arg(rest, struct pair).object->value;
  churn();
  total += va_arg(rest, struct value).object->value;
  va_end(rest);
  return total;
}

static void structs(void) {
  struct pair GC *pairs = (struct pair GC *)old(40, 0xaaaaaaaaaaaaaaaa);
  pairs[10] = pair_relay(make_pair(4));
  struct single single = single_later((struct single){box(5)});
  churn();
  EXPECT(pairs[10].object->value == 4 && single.object->value == 5);
  EXPECT(sum_pairs(3, make_pair(1), pairs[10], make_pair(2), object(3)) == 10);
}

int main(void) { moves(), unions(), numbers(), structs(); }

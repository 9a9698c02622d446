/* Generic code, in a module that never mentions a reference. */
#include <alloca.h>
#include <string.h>

typedef int Compare(const void *, const void *);

void copy_bytes(void *to, const void *from, size_t size) { memmove(to, from, size); }

void swap_bytewise(void *one, void *other, size_t size) {
  for (char *a = one, *b = other; size--; a++, b++) {
    char byte = *a;
    *a = *b, *b = byte;
  }
}

/* During a comparison, `held` may have the only copy of an element. */
#define INSERTION_SORT(name, declaration)                                              \
  void name(void *base, size_t count, size_t size, Compare *compare) {                 \
    char *array = base;                                                                \
    declaration;                                                                       \
    for (size_t i = 1, j; i < count; i++) {                                            \
      memcpy(held, array + i * size, size);                                            \
      for (j = i; j > 0 && compare(array + (j - 1) * size, held) > 0; j--)             \
        memcpy(array + j * size, array + (j - 1) * size, size);                        \
      memcpy(array + j * size, held, size);                                            \
    }                                                                                  \
  }

INSERTION_SORT(sort_with_buffer, _Alignas(8) char held[32])
INSERTION_SORT(sort_with_large_buffer, _Alignas(8) char held[8192])
INSERTION_SORT(sort_with_array, _Alignas(8) char held[size])
INSERTION_SORT(sort_with_alloca, void *held = alloca(size))
INSERTION_SORT(sort_with_words, unsigned long held[2])

void rotate_pointers(void **array, size_t count, void (*between)(void)) {
  void *first = array[0];
  for (size_t i = 1; i < count; i++) array[i - 1] = array[i], between();
  array[count - 1] = first;
}

void *element(void *base, size_t index) { return (char *)base + index * 8; }

struct slice { long *start; size_t length; };

void view(struct slice *out, long *numbers) { *out = (struct slice){numbers, 1}; }

// A module that has gained precision. Its objects lead to untyped ones, and back.
#include <rootward.h>

typedef struct Cell {
  rootward_ref content;
  long number;
} Cell;

Cell ROOTWARD_GC *cell_new(rootward_ref content, long number) {
  Cell ROOTWARD_GC *cell = rootward_alloc(sizeof(Cell), 1);
  cell->content = content, cell->number = number;
  return cell;
}

void cell_set(Cell ROOTWARD_GC *cell, rootward_ref content) { cell->content = content; }

void cell_copy(Cell ROOTWARD_GC *to, Cell ROOTWARD_GC *from, long count) { __builtin_memcpy(to, from, count * sizeof *to); }

// It has no barrier, as it relies on its caller to expose the object of a raw pointer.
void raw_copy(void *to, void *from, long bytes) {
  rootward_ref made = rootward_alloc_bytes(8);
  rootward_alloc_bytes(8), rootward_keep_alive(made);
  for (long i = 0; i < bytes; i++) ((volatile char *)to)[i] = ((char *)from)[i];
}

static Cell ROOTWARD_GC *first;

// This runs before any plain module that `dlopen` loads, so the nursery is not empty then.
long first_number(void) {
  if (!first) first = cell_new(cell_new(0, 41), 0);
  return ((Cell ROOTWARD_GC *)first->content)->number;
}

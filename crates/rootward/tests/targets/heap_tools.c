// Writes a snapshot with 300 cells in a variable and 200 in a frame. A cell takes 24 bytes on every target.
#include <rootward.h>

typedef struct Cell {
  struct Cell ROOTWARD_GC *next;
  long long value;
} Cell;

Cell ROOTWARD_GC *cells;

static const char *name(rootward_ref object, void *data) { return "cell"; }

static Cell ROOTWARD_GC *list(int length) {
  Cell ROOTWARD_GC *first = 0;
  while (length-- > 0) {
    Cell ROOTWARD_GC *cell = rootward_alloc(sizeof(Cell), 1);
    cell->next = first, first = cell;
  }
  return first;
}

int main(void) {
  rootward_set_type_namer(name, 0);
  cells = list(300);
  Cell ROOTWARD_GC *held = list(200);
  int status = rootward_write_snapshot("snapshot");
  rootward_keep_alive(held);
  return status;
}

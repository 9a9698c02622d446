// A plain module beside a typed one, which also uses Rootward's own calls.
#include <rootward.h>

#include "common.h"

typedef struct {
  Node *content;
  uintptr_t number;
} Cell;

Cell *cell_new(Node *content, uintptr_t number);
void cell_set(Cell *cell, Node *content);
void cell_copy(Cell *to, Cell *from, long count);
void raw_copy(void *to, void *from, long bytes);
long first_number(void);

static int finalized;

static void count(rootward_ref object, void *data) { finalized += holds((void *)object, 9); }

int run(void) {
  Node *list = 0;
  for (long i = 0; i < 10; i++) {
    // Typed objects of an odd number of words come between the aligned ones.
    list = node(i, (Node *)cell_new(list, i));
    CHECK((uintptr_t)list % 16 == 0 && (uintptr_t)GC_MALLOC(16) % 16 == 0);
  }
  Cell *old = cell_new(0, 0), *other = (Cell *)rootward_alloc(sizeof(Cell), 1);
  rootward_handle *handle = rootward_handle_new((rootward_ref)node(5, 0));
  uint64_t hash = rootward_identity_hash((rootward_ref)old);
  churn(), age();
  cell_set(old, node(1, 0)), churn();
  cell_copy(other, cell_new(node(2, 0), 0), 1), churn();
  CHECK(holds(old->content, 1) && holds(other->content, 2) && holds((void *)rootward_handle_get(handle), 5));
  raw_copy(other, node(0, node(4, 0)), 8), churn();
  CHECK(holds(other->content, 4));
  for (long i = 9; list; i--, list = ((Cell *)list->next)->content) CHECK(holds(list, i));

  // A typed object's numbers keep nothing alive.
  old->number = (uintptr_t)node(3, 0);
  rootward_ref weak = rootward_weak_new((rootward_ref)old->number), strong = rootward_weak_new((rootward_ref)old);
  rootward_set_finalizer((rootward_ref)node(9, 0), count, 0);
  churn(), rootward_collect();
  CHECK(!rootward_weak_get(weak) && (Cell *)rootward_weak_get(strong) == old && finalized == 1);
  CHECK(rootward_identity_hash((rootward_ref)old) == hash && first_number() == 41);
  return puts("done") < 0;
}

// Calls of native code. With the argument `vouched` the program promises to tell of the stores that such code makes,
// and with `hidden` it breaks that promise.
#include "common.h"

Node *count_up(Node *(*make)(long, Node *), long count);
void append_to_second(Node *list, Node *last), keep(Node *node), append_to_kept(Node *last);
Node *kept(void);

static NOINLINE Node *by_tail_call(Node *(*make)(long, Node *), long count) {
  Node *(*volatile function)(Node *(*)(long, Node *), long) = count_up;
  return function(make, count);
}

int main(int argc, char **argv) {
  GC_set_manual_vdb_allowed(argc > 1);
  GC_INIT();
  for (int way = 0; way < 2; way++) {
    Node *list = way ? count_up(node, 20) : by_tail_call(node, 20);
    churn();
    for (long i = 0; i < 20; i++, list = list->next) CHECK(holds(list, i));
  }
  Node *far = (Node *)((char *)GC_MALLOC(4096) + 2048), *list = node(0, far);
  age(), churn();
  append_to_second(list, node(2, 0));
  int tells = argc > 1 && !strcmp(argv[1], "vouched");
  if (tells) GC_end_stubborn_change(list->next);
  churn();
  CHECK(holds(list->next->next, 2));

  keep(node(3, 0)), churn(), age();
  append_to_kept(node(4, 0));
  if (tells) GC_end_stubborn_change(kept());
  churn();
  CHECK(holds(kept(), 3) && holds(kept()->next, 4));
  puts("done");
}

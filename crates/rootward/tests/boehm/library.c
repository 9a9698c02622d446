// Native code with no maps and no barriers, which allocates through a function that it is given.
typedef struct Node {
  struct Node *next;
  long value, copy;
} Node;

// Only its frame and its registers hold the list, and it links old nodes to young ones.
Node *count_up(Node *(*make)(long, Node *), long count) {
  Node *first = make(0, 0), *last = first;
  for (long i = 1; i < count; i++) last = last->next = make(i, 0), make(-1, 0), make(-1, 0);
  return first;
}

// Writes a node that it was not given.
void append_to_second(Node *list, Node *last) { list->next->next = last; }

// Only its own variable holds a node, which it writes in a later call.
static Node *only;
void keep(Node *node) { only = node; }
void append_to_kept(Node *last) { only->next = last; }
Node *kept(void) { return only; }

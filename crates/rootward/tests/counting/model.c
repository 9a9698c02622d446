// Mutates a random graph, and compares the heap with a search of a copy. Arguments: seed and steps.
#include "common.h"

enum { ROOTS = 12, MOST = 4000, NONE = 0 };

// An ephemeron's edges are its key and its value. Index 0 stands for null.
static struct {
  int edges[2], is_ephemeron, is_leaf, has_destructor, destroyed, reached;
} model[MOST];
static int model_roots[ROOTS], made = 1;
static Ref roots[ROOTS];
static rootward_ref GC *watchers;
static unsigned long state;

static int below(int limit) {
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (state >> 33) % limit;
}

static void destroy(rootward_ref object, void *data) {
  EQUAL(((Ref)object)->value, (long)data);
  model[(long)data].destroyed++;
  node(0);
}

static int search(void) {
  int count = 0;
  for (int id = 0; id < made; id++) model[id].reached = 0;
  for (int root = 0; root < ROOTS; root++) model[model_roots[root]].reached = 1;
  model[NONE].reached = 1;
  for (int grew = 1; grew--;)
    for (int id = 1; id < made; id++) {
      if (!model[id].reached || (model[id].is_ephemeron && !model[model[id].edges[0]].reached)) continue;
      for (int edge = 0; edge < 2; edge++)
        if (!model[model[id].edges[edge]].reached) grew = model[model[id].edges[edge]].reached = 1;
    }
  for (int id = 1; id < made; id++) count += model[id].reached;
  return count;
}

static void compare(void) {
  rootward_collect_cycles();
  EQUAL(LIVE, search() + made);
  for (int id = 1; id < made; id++) {
    Ref object = rootward_weak_get(watchers[id]);
    EQUAL(object != 0, model[id].reached);
    EQUAL(model[id].destroyed, model[id].has_destructor && !object);
    if (!object) continue;
    if (model[id].is_ephemeron && !model[model[id].edges[0]].reached) model[id].edges[0] = model[id].edges[1] = NONE;
    Ref edges[2] = {object->next, object->other};
    if (model[id].is_ephemeron) edges[0] = rootward_ephemeron_key(object), edges[1] = rootward_ephemeron_value(object);
    for (int edge = 0; edge < 2; edge++) {
      int target = model[id].edges[edge];
      EQUAL(edges[edge] == (target ? rootward_weak_get(watchers[target]) : 0), 1);
    }
  }
}

static void create(int to, int from) {
  int id = made++, kind = below(8), key = below(ROOTS);
  Ref object;
  if (kind == 0 && roots[key]) {
    object = rootward_ephemeron_new(roots[key], roots[from]);
    model[id].is_ephemeron = 1, model[id].edges[0] = model_roots[key], model[id].edges[1] = model_roots[from];
  } else {
    model[id].is_leaf = kind == 1;
    object = model[id].is_leaf ? rootward_alloc_bytes(sizeof(Node)) : rootward_alloc(sizeof(Node) << below(6), 3);
    object->value = id;
    if ((model[id].has_destructor = below(4) == 0)) rootward_set_finalizer(object, destroy, (void *)(long)id);
  }
  watchers[id] = rootward_weak_new(object);
  roots[to] = object, model_roots[to] = id;
}

int main(int argc, char **argv) {
  state = atol(argv[1]);
  watchers = rootward_alloc_refs(MOST);
  for (long steps = atol(argv[2]); steps > 0 && made < MOST; steps--) {
    int to = below(ROOTS), from = below(ROOTS), edge = below(2), action = below(20);
    int id = model_roots[to], is_node = id && !model[id].is_ephemeron && !model[id].is_leaf;
    if (action < 5) {
      create(to, from);
    } else if (action < 15 && is_node) {
      *(edge ? &roots[to]->other : &roots[to]->next) = roots[from];
      model[id].edges[edge] = model_roots[from];
    } else if (action < 18 && is_node) {
      model_roots[from] = model[id].edges[edge];
      roots[from] = edge ? roots[to]->other : roots[to]->next;
    } else if (action == 18) {
      roots[to] = 0, model_roots[to] = NONE;
    } else if (below(8) == 0) {
      compare();
    }
  }
  memset(roots, 0, sizeof roots), memset(model_roots, 0, sizeof model_roots);
  compare();
}

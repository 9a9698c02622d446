// Evaluates an expression tree again and again. The calls are indirect, so each could collect, but
// nothing is allocated once the tree stands. Argument: the number of evaluations.
#include "workload.h"

enum { DEPTH = 10, VARIABLES = 8 };

typedef struct Expression {
  struct Expression GC *left, *right;
  uint64_t (*evaluate)(struct Expression GC *, uint64_t GC *);
  long index;
} Expression;

#define OPERATION(name) static uint64_t name(Expression GC *self, uint64_t GC *variables)
#define VALUE(operand) self->operand->evaluate(self->operand, variables)

OPERATION(variable) { return variables[self->index]; }

OPERATION(add) {
  uint64_t left = VALUE(left);
  return left + VALUE(right);
}

OPERATION(multiply) {
  uint64_t left = VALUE(left);
  return (left >> 7 | 1) * VALUE(right);
}

OPERATION(assign) {
  variables[self->index] += VALUE(left);
  return VALUE(right) ^ variables[self->index];
}

static Expression GC *build(int depth, uint64_t *state) {
  Expression GC *expression = NEW(Expression, 2);
  long choice = next_random(state) % 3;
  expression->index = next_random(state) % VARIABLES;
  expression->evaluate = !depth ? variable : choice == 0 ? add : choice == 1 ? multiply : assign;
  if (depth) {
    expression->left = build(depth - 1, state);
    expression->right = build(depth - 1, state);
  }
  return expression;
}

int main(int argc, char **argv) {
  uint64_t state = 1, sum = 0;
  Expression GC *expression = build(DEPTH, &state);
  uint64_t GC *variables = rootward_alloc_bytes(VARIABLES * sizeof(uint64_t));
  for (long i = argument(argc, argv, 1, 40000); i > 0; i--) {
    variables[i % VARIABLES] = i;
    sum += expression->evaluate(expression, variables);
  }
  printf("%llu\n", (unsigned long long)sum);
}

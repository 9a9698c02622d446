/* As much of SafeStack's runtime as a program with one thread needs. */
static _Alignas(16) char stack[1 << 20];
_Thread_local void *__safestack_unsafe_stack_ptr = stack + sizeof stack;

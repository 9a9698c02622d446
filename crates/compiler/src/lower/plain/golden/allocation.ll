; options: --references=all -O2
declare ptr @GC_malloc(i64)

define ptr @f() {
  %object = call ptr @GC_malloc(i64 16)
  ret ptr %object
}

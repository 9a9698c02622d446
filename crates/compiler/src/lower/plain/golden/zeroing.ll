; options: --references=all -O2
declare ptr @GC_malloc(i64)
declare void @use(ptr)

define ptr @f(i64 %bytes) {
  %object = call ptr @GC_malloc(i64 %bytes)
  call void @llvm.memset.p0.i64(ptr %object, i8 0, i64 %bytes, i1 false)
  call void @use(ptr %object)
  store i64 0, ptr %object
  ret ptr %object
}

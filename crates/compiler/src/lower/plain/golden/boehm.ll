; options: --references=all
declare ptr @GC_malloc_ignore_off_page(i64)
declare void @GC_dump()

define ptr @f() {
  call void @GC_dump()
  %object = call ptr @GC_malloc_ignore_off_page(i64 16)
  ret ptr %object
}

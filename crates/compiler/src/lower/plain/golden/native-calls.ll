; options: --references=all
declare void @sort(ptr)
declare ptr @fmemopen(ptr, i64, ptr)

define void @f(ptr %array) {
  call void @sort(ptr %array)
  %stream = call ptr @fmemopen(ptr %array, i64 8, ptr readonly null) "gc-leaf-function"
  ret void
}

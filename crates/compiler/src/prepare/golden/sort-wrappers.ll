declare void @qsort(ptr, i64, i64, ptr)

define void @f(ptr %array, ptr %compare) {
  call void @qsort(ptr %array, i64 4, i64 8, ptr %compare)
  ret void
}

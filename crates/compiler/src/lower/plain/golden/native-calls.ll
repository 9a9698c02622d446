; options: --references=all
declare void @sort(ptr)

define void @f(ptr %array) {
  call void @sort(ptr %array)
  ret void
}

; options: --references=all
define void @f(ptr %object, ptr %value, i32 %count) {
  store ptr %value, ptr %object
  %next = add i32 %count, 1
  store i32 %next, ptr %value
  ret void
}

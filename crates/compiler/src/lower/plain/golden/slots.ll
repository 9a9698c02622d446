; options: --references=all
declare void @GC_gcollect()

define i64 @f(ptr %union) {
  %word = load i64, ptr %union
  call void @GC_gcollect()
  ret i64 %word
}

; options: --references=all
declare void @GC_noop1(ptr)

define void @f() {
  %buffer = alloca [16 x i8]
  call void @GC_noop1(ptr %buffer)
  ret void
}

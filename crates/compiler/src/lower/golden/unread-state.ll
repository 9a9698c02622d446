; options: --deopt
declare void @work()
declare void @never_collects() "gc-leaf-function"

define void @f() {
  call void @never_collects() [ "deopt"(i32 7) ]
  call void @work() [ "deopt"(i32 8) ]
  ret void
}

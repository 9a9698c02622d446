; options: --deopt
declare void @work()

define void @f(i32 %state) {
  tail call void @work() [ "deopt"(i32 %state) ]
  ret void
}

declare void @work()

define void @f(i32 %state) gc "statepoint-example" {
  call void @work() [ "deopt"(i32 %state) ]
  ret void
}

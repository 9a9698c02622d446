declare void @work()

define void @f() {
  call void @work()
  ret void
}

; options: rewrite
declare void @work()

define void @f() gc "statepoint-example" {
entry:
  ret void
dead:
  call void @work()
  ret void
}

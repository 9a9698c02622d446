; options: rewrite
declare void @work()

define i64 @f(ptr addrspace(1) %a) gc "statepoint-example" {
  %field = getelementptr i8, ptr addrspace(1) %a, i64 8
  call void @work()
  %x = load i64, ptr addrspace(1) %field
  ret i64 %x
}

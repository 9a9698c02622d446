; options: --deopt
declare void @work()

define void @f(ptr addrspace(1) %a) {
  call void @work() [ "deopt"(i32 7, ptr addrspace(1) %a, ptr addrspace(1) null) ]
  ret void
}

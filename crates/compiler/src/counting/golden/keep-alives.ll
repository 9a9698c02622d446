; options: --gc=rc
declare void @work()
declare void @rootward_keep_alive(ptr addrspace(1))

define void @f(ptr addrspace(1) %a) {
  call void @work()
  call void @rootward_keep_alive(ptr addrspace(1) %a)
  ret void
}

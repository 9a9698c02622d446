declare void @work()

define ptr addrspace(1) @f(ptr addrspace(1) %a) {
  call void @work()
  ret ptr addrspace(1) %a
}

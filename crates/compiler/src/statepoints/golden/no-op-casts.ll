; options: rewrite
declare void @work()

define ptr addrspace(1) @f(ptr addrspace(1) %a) gc "statepoint-example" {
  %same = bitcast ptr addrspace(1) %a to ptr addrspace(1)
  call void @work()
  ret ptr addrspace(1) %same
}

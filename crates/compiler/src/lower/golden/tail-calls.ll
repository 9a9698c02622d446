; options: -O2
declare ptr addrspace(1) @g(ptr addrspace(1))

define ptr addrspace(1) @f(ptr addrspace(1) %a) {
  %r = call ptr addrspace(1) @g(ptr addrspace(1) %a)
  ret ptr addrspace(1) %r
}

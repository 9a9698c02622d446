; options: rewrite
declare tailcc ptr addrspace(1) @g(ptr addrspace(1))

define tailcc ptr addrspace(1) @f(ptr addrspace(1) %a) gc "statepoint-example" {
entry:
  %r = tail call tailcc ptr addrspace(1) @g(ptr addrspace(1) %a)
  ret ptr addrspace(1) %r
}

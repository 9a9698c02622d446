; options: --gc=rc
declare void @g(ptr addrspace(1))

define void @f(ptr addrspace(1) %a) nounwind {
entry:
  musttail call void @g(ptr addrspace(1) %a)
  ret void
}

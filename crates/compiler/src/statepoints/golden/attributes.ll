; options: rewrite
declare void @pure(ptr addrspace(1) noalias dereferenceable(8)) memory(none)

define void @f(ptr addrspace(1) %a) gc "statepoint-example" {
  %field = load ptr addrspace(1), ptr addrspace(1) %a, !invariant.load !{}
  call void @pure(ptr addrspace(1) noalias %field)
  ret void
}

; options: rewrite
declare void @work()

define void @f(ptr addrspace(1) %from, ptr addrspace(1) %to) gc "statepoint-example" {
  %pair = load { ptr addrspace(1), i64 }, ptr addrspace(1) %from
  call void @work()
  store { ptr addrspace(1), i64 } %pair, ptr addrspace(1) %to
  ret void
}

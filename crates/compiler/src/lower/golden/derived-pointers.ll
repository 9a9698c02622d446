define internal void @inlined(ptr %to, ptr %from) alwaysinline {
  %byte = load i8, ptr %from
  store i8 %byte, ptr %to
  ret void
}

define void @f(ptr addrspace(1) %object, ptr %from) {
  %raw = addrspacecast ptr addrspace(1) %object to ptr
  call void @inlined(ptr %raw, ptr %from)
  ret void
}

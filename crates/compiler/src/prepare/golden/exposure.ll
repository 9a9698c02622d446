define void @f(ptr addrspace(1) %object, ptr %from) {
  %raw = addrspacecast ptr addrspace(1) %object to ptr
  %byte = load i8, ptr %from
  store i8 %byte, ptr %raw
  ret void
}

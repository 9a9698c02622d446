define ptr addrspace(1) @f(ptr addrspace(1) %a) {
  %variable = alloca ptr addrspace(1)
  store ptr addrspace(1) %a, ptr %variable
  %value = load ptr addrspace(1), ptr %variable
  ret ptr addrspace(1) %value
}

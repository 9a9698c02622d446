; options: --gc=rc -O2
define ptr addrspace(1) @first(ptr addrspace(1) %object) {
entry:
  %field = load ptr addrspace(1), ptr addrspace(1) %object
  ret ptr addrspace(1) %field
}

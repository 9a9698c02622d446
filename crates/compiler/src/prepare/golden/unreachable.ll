declare tailcc ptr addrspace(1) @g(ptr addrspace(1))

define tailcc ptr addrspace(1) @f(ptr addrspace(1) %a) {
entry:
  %r = tail call tailcc ptr addrspace(1) @g(ptr addrspace(1) %a)
  br label %done
done:
  ret ptr addrspace(1) %r
}

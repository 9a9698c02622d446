; options: -O2
declare ptr addrspace(1) @g(ptr addrspace(1))

define ptr addrspace(1) @f(ptr addrspace(1) %a) noinline optnone {
entry:
  %r = tail call ptr addrspace(1) @g(ptr addrspace(1) %a)
  br label %done
done:
  ret ptr addrspace(1) %r
}

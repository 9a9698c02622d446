; options: --roots=linked
declare void @work()

define ptr addrspace(1) @f(ptr addrspace(1) %a, i1 %is_done) {
  br i1 %is_done, label %done, label %again
again:
  call void @work()
  call void @work()
  br label %done
done:
  ret ptr addrspace(1) %a
}

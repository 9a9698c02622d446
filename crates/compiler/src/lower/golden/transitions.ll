; options: --threads
declare void @work()

define void @f(ptr addrspace(1) %a, i1 %again) {
entry:
  br label %loop
loop:
  call void @work()
  br i1 %again, label %loop, label %done
done:
  ret void
}

; options: -O2
declare void @work()
declare void @take(ptr addrspace(1))
declare { ptr addrspace(1), i64 } @make_pair()

define void @f(i1 %wanted) {
entry:
  %pair = call { ptr addrspace(1), i64 } @make_pair()
  %a = extractvalue { ptr addrspace(1), i64 } %pair, 0
  call void @work()
  br i1 %wanted, label %use, label %done
use:
  call void @take(ptr addrspace(1) %a)
  br label %done
done:
  ret void
}

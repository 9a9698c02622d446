; options: --gc=rc
declare void @work()
declare i32 @personality(...)

@type = external constant ptr

define void @f(ptr addrspace(1) %a) personality ptr @personality {
entry:
  invoke void @work() to label %done unwind label %pad
pad:
  %exception = landingpad { ptr, i32 } catch ptr @type
  br label %done
done:
  ret void
}

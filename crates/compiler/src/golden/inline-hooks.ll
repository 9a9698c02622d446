; options: --gc=external --threads
@stop = external global i1

define internal i1 @rootward_fast_poll() noinline {
  %stop = load volatile i1, ptr @stop
  ret i1 %stop
}

define void @spin(ptr addrspace(1) %a) {
  br label %loop
loop:
  br label %loop
}

; options: --threads
declare void @work()

define void @calls_out() alwaysinline "gc-leaf-function" {
  call void @work()
  ret void
}

define i64 @straight(i64 %n) alwaysinline "gc-leaf-function" {
  ret i64 %n
}

define void @spin() {
  br label %loop
loop:
  br label %loop
}

define void @caller() {
  call void @spin() "gc-leaf-function"
  call void @spin()
  ret void
}

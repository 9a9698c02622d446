; options: --threads
declare void @work()

define void @helper() {
  call void @work()
  ret void
}

define void @handler() "gc-leaf-function" {
  call void @helper()
  ret void
}

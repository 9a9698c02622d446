declare ghccc void @g()

define void @f() {
  call ghccc void @g()
  ret void
}

; options: --threads
define weak void @replaceable() {
  ret void
}

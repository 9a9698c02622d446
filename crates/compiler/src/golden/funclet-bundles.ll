; options: --target=windows
declare i32 @__CxxFrameHandler3(...)
declare void @may_throw()

define void @cleans_up() personality ptr @__CxxFrameHandler3 {
  invoke void @may_throw() to label %done unwind label %cleanup
cleanup:
  %pad = cleanuppad within none []
  call void @may_throw() [ "funclet"(token %pad) ]
  cleanupret from %pad unwind to caller
done:
  ret void
}

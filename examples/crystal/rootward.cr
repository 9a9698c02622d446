# What must differ in Crystal's standard library on Rootward. Its calls of Boehm's collector stay as they are, but for
# those that tell where the stacks of fibers lie: Rootward walks stacks, and is told of each switch instead.

{% raise "Rootward's port of Crystal is for one thread: drop -Dpreview_mt" if flag?(:preview_mt) %}

lib LibRootward
  fun fiber_new = rootward_fiber_new : Void*
  fun fiber_switch = rootward_fiber_switch(from : Void*, swap : Void* ->, data : Void*)
  fun fiber_free = rootward_fiber_free(fiber : Void*)
  fun written = GC_end_stubborn_change(object : Void*)
  fun vouch = GC_set_manual_vdb_allowed(is_allowed : LibC::Int)
  $knows_libraries = crystal_knows_libraries : LibC::Int
  $stack_end = __libc_stack_end : Void*
end

module GC
  def self.init : Nil
    LibRootward.vouch(LibRootward.knows_libraries)
  end

  def self.before_collect(&block) : Nil
  end

  def self.set_stackbottom(stack_bottom : Void*)
  end

  # Only the report of a stack overflow still needs this.
  def self.current_thread_stack_bottom
    {Pointer(Void).null, LibRootward.stack_end}
  end
end

class Fiber
  @roots = Pointer(Void).null

  protected def roots : Void*
    @roots = LibRootward.fiber_new if @roots.null?
    @roots
  end

  # The library's own method has no type restrictions. So this one gets its calls, and reaches it with plain pointers.
  def self.swapcontext(from : Context*, to : Context*) : Nil
    left = (from.as(UInt8*) - offsetof(Fiber, @context)).as(Fiber)
    switch = {from.as(Void*), to.as(Void*), left.dead? ? left.roots : Pointer(Void).null}
    LibRootward.fiber_switch(left.roots, ->(data) {
      old, new, ended = data.as({Void*, Void*, Void*}*).value
      # The stack of a fiber that has ended goes to the next, so it must be no root.
      LibRootward.fiber_free(ended) if ended
      Fiber.swapcontext(old, new)
    }, pointerof(switch).as(Void*))
  end
end

macro finished
  {% if @top_level.has_constant?("Compress") && Compress.has_constant?("Deflate") && Compress::Deflate.has_constant?("Reader") %}
    # zlib allocates its window late, and stores it in its state, which is an object that it was not given.
    class Compress::Deflate::Reader
      def unbuffered_read(slice : Bytes)
        @stream.opaque = @stream.state.as(Void*)
        @stream.zalloc = LibZ::AllocFunc.new do |state, count, size|
          GC.malloc_atomic(count * size).tap { LibRootward.written(state) }
        end
        previous_def
      end
    end
  {% end %}
end

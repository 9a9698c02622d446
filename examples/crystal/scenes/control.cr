def closures(size)
  total = 0_i64
  size.times do |number|
    calls = [] of String
    steps = Array.new(8) { |step| ->(value : Int32) { calls << "step" if step.odd?; value % 1000 + step + number % 7 } }
    whole = steps.reduce { |first, second| ->(value : Int32) { second.call(first.call(value)) } }
    total += (0..3).each.map { |value| whole.call(value) }.select(&.even?).sum + calls.size
  end
  puts total
end

class Rejected < Exception
  getter trail : Array(String)

  def initialize(@trail)
    super("rejected after #{trail.size} steps")
  end
end

def descend(depth, trail, cleanups)
  own = "level #{depth}"
  depth == 0 ? raise Rejected.new(trail) : descend(depth - 1, trail + [own], cleanups)
ensure
  cleanups << own.not_nil!.upcase
end

def exceptions(size)
  total = 0_i64
  size.times do |number|
    cleanups = [] of String
    begin
      descend(number % 6, ["start"], cleanups)
    rescue error : Rejected
      total += error.trail.sum(&.size) + error.message.to_s.size + cleanups.sum(&.size)
    end
  end
  puts total
end

# Fibers that come and go hand messages down a chain of fibers that stay.
def channels(size)
  first = last = Channel(Array(String)).new
  20.times do |stage|
    from, to = last, Channel(Array(String)).new(stage % 3)
    spawn do
      name = "stage #{stage}"
      while message = from.receive?
        to.send(message.last(3) << name.upcase)
      end
      to.close
    end
    last = to
  end
  spawn do
    sent = Channel(Nil).new
    size.times do |number|
      spawn { first.send([number.to_s]); sent.send(nil) }
      sent.receive
    end
    first.close
  end
  total = 0_i64
  while message = last.receive?
    total += message.sum(&.size)
  end
  puts total
end

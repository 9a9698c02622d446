require "compress/deflate"
require "json"

SYLLABLES = %w(ka lo mi ne ru sa ti vo ße ñu)

def word(random)
  String.build { |text| (1 + random.rand(4)).times { text << SYLLABLES.sample(random) } }
end

def sentence(random)
  Array.new(4 + random.rand(8)) { word(random) }.join(' ')
end

def strings(size)
  random, recent, total = Random.new(1), Deque(String).new, 0_i64
  size.times do |number|
    words = sentence(random).split.map(&.capitalize).sort!
    recent << "#{number}: #{words.join(", ").reverse.gsub("ol", "0")}"
    total += recent.shift.size if recent.size > size // 10
  end
  puts total, recent.last
end

def regex(size)
  random, pairs, total = Random.new(2), Hash(String, Int32).new(0), 0_i64
  size.times do |number|
    line = "#{word(random)}@#{word(random)}.example #{number} #{sentence(random)}"
    line.scan(/(\w+)@(?<host>\w+)/) { |match| pairs[match["host"]] += match[1].size }
    total += line.gsub(/[aeiou]+/) { |vowels| vowels.upcase * 2 }.size
    # A pattern that is made here is freed by its finalizer.
    total += 1 if number % 50 == 0 && Regex.new("#{word(random)}\\b").matches?(line)
  end
  puts total, pairs.size, pairs.max_by(&.reverse)
end

class Order
  include JSON::Serializable
  getter id : Int32, customer : String, prices : Array(Float64), notes : Hash(String, String | Int32 | Nil)

  def initialize(@id, @customer, @prices, @notes)
  end
end

def json(size)
  random, kept, total = Random.new(3), [] of JSON::Any, 0_i64
  size.times do |number|
    orders = Array.new(10) do |id|
      notes = {word(random) => sentence(random), "count" => number, "none" => nil}
      Order.new(id, word(random), Array.new(3) { random.rand(1000) / 4 }, notes)
    end
    text = orders.to_json
    kept << JSON.parse(text)
    kept.shift if kept.size > size // 10
    total += Array(Order).from_json(text).sum { |order| order.prices.sum.to_i + order.notes.size }
  end
  puts total, kept.last?.try(&.[9].to_json)
end

def deflate(size)
  random, packed = Random.new(4), IO::Memory.new
  Compress::Deflate::Writer.open(packed) { |writer| size.times { writer.puts sentence(random) } }
  Compress::Deflate::Reader.open(packed.rewind) do |reader|
    GC.collect
    puts reader.each_line.map(&.upcase).sum(&.size)
  end
end

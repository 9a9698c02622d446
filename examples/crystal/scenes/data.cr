require "big"
require "weak_ref"

def hashes(size)
  random, table = Random.new(5), {} of String => Array(Int32 | String | Float64)
  size.times do |number|
    key = "key #{random.rand(size // 8 + 1)}"
    list = table[key] ||= [] of Int32 | String | Float64
    list << (number % 3 == 0 ? number : number % 3 == 1 ? number.to_s : number / 2)
    table.delete(key) if list.size > 6
  end
  puts table.size, table.sum(0_i64) { |key, list| key.size + list.sum(&.to_s.size) }
end

class Vertex
  getter edges = [] of Vertex, number : Int32

  def initialize(@number)
  end
end

# Sets by identity hash addresses, which must therefore never change.
def identity(size)
  random, total = Random.new(6), 0_i64
  vertices = Array.new(size // 100 + 2) { |number| Vertex.new(number) }
  ids, first = vertices.map(&.object_id), WeakRef.new(vertices.first)
  size.times do |number|
    vertex = Vertex.new(number)
    3.times { vertex.edges << vertices.sample(random) }
    vertices.sample(random).edges.tap { |edges| edges.shift if edges.size > 2 } << vertex
    seen, pending = Set(Vertex).new.compare_by_identity, [vertex]
    while seen.size < 12 && (met = pending.pop?)
      pending.concat(met.edges) if seen.add?(met)
    end
    total += seen.sum(0_i64, &.number)
  end
  puts total, first.value.same?(vertices.first), vertices.map(&.object_id) == ids
end

def big(size)
  previous, current, sum = BigInt.new(0), BigInt.new(1), BigRational.new(0)
  size.times do |number|
    previous, current = current, (previous + current * 3) % (BigInt.new(1) << 2000)
    sum = number % 40 == 0 ? BigRational.new(1, 7) : sum + BigRational.new(1, number % 97 + 1)
  end
  # GMP takes the scratch memory for numbers of this size from its allocator too.
  huge = (BigInt.new(7) ** 300_000).to_s
  puts current.to_s[0, 40], sum, huge.size, huge[-20..]
end

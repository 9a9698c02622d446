require "http/client"
require "http/server"
require "json"

# About 500 bytes.
class Session
  getter name : String, visits = Deque(String).new

  def initialize(number)
    @name = "session #{number}"
    6.times { |visit| @visits << "/page/#{number + visit}/of/the/site" }
  end
end

# Serves its own requests on the loopback address, and prints the longest in microseconds on standard error.
def server(requests, megabytes)
  sessions = Array.new(megabytes * 2000 + 10) { |number| Session.new(number) }
  listener = HTTP::Server.new do |context|
    index = context.request.query_params["session"].to_i
    visits = sessions[index].visits
    visits.shift
    visits << context.request.resource
    {name: sessions[index].name, visits: visits.map(&.upcase)}.to_json(context.response)
    sessions[index] = Session.new(index) if index.even?
  end
  socket = TCPServer.new("127.0.0.1", 0)
  # Otherwise the end of each answer would wait 40 ms for an acknowledgement.
  socket.tcp_nodelay = true
  listener.bind(socket)
  address = socket.local_address
  spawn listener.listen

  random, total, longest = Random.new(7), 0_i64, Time::Span.zero
  HTTP::Client.new(address.address, address.port) do |client|
    requests.times do
      began = Time.monotonic
      answer = JSON.parse(client.get("/visit?session=#{random.rand(sessions.size)}").body)
      longest = {longest, Time.monotonic - began}.max
      total += answer["visits"].as_a.sum(&.as_s.size)
    end
  end
  listener.close
  puts total
  STDERR.puts "longest\t#{longest.total_microseconds.to_i}"
end

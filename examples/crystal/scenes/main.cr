# Scenes that use much of the standard library. Each prints a summary of its work.
#   scenes NAME SIZE
require "./control"
require "./data"
require "./server"
require "./text"

size = ARGV[1].to_i
case ARGV[0]
when "strings"    then strings(size)
when "hashes"     then hashes(size)
when "identity"   then identity(size)
when "json"       then json(size)
when "regex"      then regex(size)
when "big"        then big(size)
when "closures"   then closures(size)
when "exceptions" then exceptions(size)
when "channels"   then channels(size)
when "deflate"    then deflate(size)
when "server"     then server(size, megabytes: ARGV[2]?.try(&.to_i) || 0)
else                   abort "there is no scene #{ARGV[0]}"
end

// A port of workloads/server.c.
package main

import (
	"fmt"
	"os"
	"strconv"
	"time"
)

const sessionBytes, events, scratch, touched, buckets = 440, 4, 100, 4, 1000000

type event struct {
	next  *event
	data  *[3]int64
	stamp int64
}

type session struct {
	events     *event
	profile    *[16]int64
	id, visits int64
}

var state uint64 = 1
var histogram [buckets]int32

func nextRandom() int64 {
	state = state*6364136223846793005 + 1442695040888963407
	return int64(state >> 33)
}

func newEvents(count, stamp int64) (list *event) {
	for count--; count >= 0; count-- {
		list = &event{list, &[3]int64{stamp + count}, stamp + count}
	}
	return list
}

func newSession(id int64) *session {
	return &session{newEvents(events, id), &[16]int64{id}, id, 0}
}

func serve(table []*session, request int64) (sum int64) {
	sessions := int64(len(table))
	for event := newEvents(scratch, request); event != nil; event = event.next {
		sum += event.data[0]
	}
	for i := 0; i < touched; i++ {
		one := table[nextRandom()%sessions]
		other := table[nextRandom()%sessions]
		sum += one.events.stamp + one.profile[0] + one.visits
		one.visits++
		one.events, other.events = other.events, one.events
	}
	table[nextRandom()%sessions] = newSession(request)
	return sum % 1000
}

func main() {
	megabytes, _ := strconv.ParseInt(os.Args[1], 10, 64)
	requests, _ := strconv.ParseInt(os.Args[2], 10, 64)
	table := make([]*session, megabytes<<20/sessionBytes)
	for i := range table {
		table[i] = newSession(int64(i))
	}
	var sum, longest int64
	start, began := time.Now(), time.Duration(0)
	for request := int64(0); request < requests; request++ {
		sum += serve(table, request)
		ended := time.Since(start)
		micros := (int64(ended-began) + 999) / 1000
		histogram[min(micros, buckets-1)]++
		longest, began = max(longest, micros), ended
	}
	micros, left := 0, requests
	for which, share := range []int64{2, 100, 1000, 10000} {
		for ; left > requests/share; micros++ {
			left -= int64(histogram[micros])
		}
		fmt.Fprintf(os.Stderr, "%s\t%d\n", []string{"50%", "99%", "99.9%", "99.99%"}[which], micros-1)
	}
	fmt.Fprintf(os.Stderr, "longest\t%d\n", longest)
	fmt.Println(sum)
}

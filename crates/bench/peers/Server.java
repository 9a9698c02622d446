// A port of workloads/server.c.
public class Server {
    static final int SESSION_BYTES = 440, EVENTS = 4, PROFILE_WORDS = 16, SCRATCH = 100, TOUCHED = 4, BUCKETS = 1000000;

    static final class Event {
        Event next;
        long[] data = new long[3];
        long stamp;
    }

    static final class Session {
        Event events;
        long[] profile = new long[PROFILE_WORDS];
        long id, visits;
    }

    static long state = 1;

    static int nextIndex(int length) {
        state = state * 6364136223846793005L + 1442695040888963407L;
        return (int) ((state >>> 33) % length);
    }

    static Event newEvents(int count, long stamp) {
        Event list = null;
        while (count-- > 0) {
            Event event = new Event();
            event.data[0] = event.stamp = stamp + count;
            event.next = list;
            list = event;
        }
        return list;
    }

    static Session newSession(long id) {
        Session session = new Session();
        session.profile[0] = session.id = id;
        session.events = newEvents(EVENTS, id);
        return session;
    }

    static long serve(Session[] table, long request) {
        long sum = 0;
        for (Event event = newEvents(SCRATCH, request); event != null; event = event.next) sum += event.data[0];
        for (int i = 0; i < TOUCHED; i++) {
            Session one = table[nextIndex(table.length)], other = table[nextIndex(table.length)];
            Event events = one.events;
            one.events = other.events;
            other.events = events;
            sum += events.stamp + one.profile[0] + one.visits++;
        }
        table[nextIndex(table.length)] = newSession(request);
        return sum % 1000;
    }

    public static void main(String[] arguments) {
        Session[] table = new Session[(int) ((Long.parseLong(arguments[0]) << 20) / SESSION_BYTES)];
        long requests = Long.parseLong(arguments[1]), sum = 0, longest = 0;
        int[] histogram = new int[BUCKETS];
        for (int i = 0; i < table.length; i++) table[i] = newSession(i);
        for (long request = 0, began = System.nanoTime(); request < requests; request++) {
            sum += serve(table, request);
            long ended = System.nanoTime(), micros = (ended - began + 999) / 1000;
            histogram[(int) Math.min(micros, BUCKETS - 1)]++;
            longest = Math.max(longest, micros);
            began = ended;
        }
        String[] names = {"50%", "99%", "99.9%", "99.99%"};
        long[] beyond = {requests / 2, requests / 100, requests / 1000, requests / 10000};
        long left = requests;
        for (int which = 0, micros = 0; which < names.length; which++) {
            while (left > beyond[which]) left -= histogram[micros++];
            System.err.println(names[which] + "\t" + (micros - 1));
        }
        System.err.println("longest\t" + longest);
        System.out.println(sum);
    }
}

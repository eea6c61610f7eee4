#include "analysis/evidence.h"

KERNEL(landings_of_receives)
{
    READ(axis);
    READ(thresholds);
    READ(calls);
    READ(operations);
    READ(activity);
    READ(looks);
    MEASURED_INTERVALS(in_calls);
    MEASURED_INTERVALS(work);
    MAKE(landed, operations.rows);
    OUTPUT(bool, moved_data, calls.rows);
    FOR (row, operations.rows) {
        landed.start[row] = landed.resumed[row] = NEVER;
        landed.carrier[row] = NONE;
    }
    for (int64_t look = 0; look < looks.rows;) {
        int64_t row = looks.operation[look], rank = operations.rank[row], seen = 0;
        int64_t words = 0, in_posts = 0, in_calls_at_all = 0, first_word = INT8_MAX, last_word = 0;
        for (int64_t first = look; look < looks.rows && looks.operation[look] == row; look++) {
            int64_t since = on_axis(axis, rank, looks.since_ns[look]);
            int64_t stalled = look > first ? time_within(&work, seen, since) : 0;
            seen = on_axis(axis, rank, looks.seen_ns[look]);
            int64_t call = call_at(&activity, &in_calls, seen), carrier = NONE;
            if (call != NONE && 2 * time_within(&in_calls, since, seen) >= seen - since) {
                moved_data[call] = true;
                in_calls_at_all += looks.words[look];
                in_posts += calls.role[call] == CALL_POST ? looks.words[look] : 0;
                if (activity.call_start[call] - since <=
                    thresholds.BEFORE_THE_CALL * (seen - since) + thresholds.BEFORE_THE_CALL_NS)
                    carrier = call;
            }
            landed.carrier[row] = look == first || landed.carrier[row] == carrier ? carrier : NONE;
            landed.start[row] = least(landed.start[row], since);
            landed.end[row] = most(landed.end[row], seen);
            landed.stalled_ns[row] += stalled;
            if (stalled)
                landed.resumed[row] = least(landed.resumed[row], since);
            words += looks.words[look];
            first_word = least(first_word, looks.first_word[look]);
            last_word = most(last_word, looks.last_word[look]);
        }
        int watched = operations.watched_words[row];
        landed.observed[row] = words >= thresholds.FEWEST_WORDS && watched > 0;
        landed.end_to_end[row] = last_word - first_word >= thresholds.MOSTLY_COVERED * watched;
        double all = most(words, 1);
        landed.in_posts[row] = in_posts / all;
        landed.in_later_calls[row] = (in_calls_at_all - in_posts) / all;
        landed.between_calls[row] = (words - in_calls_at_all) / all;
    }
}

#include "experiment/blocks.h"

#include "trace/call.h"

enum {
    /* Blocks grow with the run, so that in the end one holds whole steps, however many rounds those have. */
    SHORTEST_BLOCK = 6,
    /* The first five give a short run its figure. Later ones leave TCP more steps to settle in. */
    SHORT_BLOCKS = 5,
    USUAL_BLOCK = 10,
    ROUNDS_FOR_EACH_MORE = 12,
    /* Rounds are recorded ever more seldom, one more apart for each so many. A block's edges always are. */
    ROUNDS_RECORDED_ALIKE = 256,
    MOST_SITES_OF_A_ROUND = 256,
    TIMED_ROUNDS = SHORTEST_BLOCK - 1,
};
/* As written, a round's communication takes no longer than the round, or two if it is pipelined. The rest
 * allows for a peer that was off its core. */
static const uint64_t rounds_of_a_hold = 2, slack_ns = 20000000, longest_hold_ns = 10000000000;

static word sites[MOST_SITES_OF_A_ROUND];
static unsigned site_count;
static uint64_t rounds, block_ends = SHORTEST_BLOCK, round_began, round_ticks[TIMED_ROUNDS];
static uint32_t block;

static void begin_round(struct call *first)
{
    static uint64_t next_recorded;
    uint64_t now = first->start;
    if (rounds >= next_recorded || rounds + 1 == block_ends) {
        call_put(first, (struct record){.kind = RECORD_ROUND,
                                        .medium = saturated(rounds),
                                        .large = now,
                                        .pair = {round_began < now ? round_began : now}});
        next_recorded = rounds + 1 + (rounds + 1 < block_ends) * rounds / ROUNDS_RECORDED_ALIKE;
    }
    if (block % 2 == 0)
        round_ticks[rounds % TIMED_ROUNDS] = now - round_began;
    site_count = 0;
    if (++rounds < block_ends)
        return;
    block++;
    uint64_t length = rounds / ROUNDS_FOR_EACH_MORE;
    block_ends += block < SHORT_BLOCKS ? SHORTEST_BLOCK : length > USUAL_BLOCK ? length : USUAL_BLOCK;
}

void blocks_note_burst(struct call *first, word site)
{
    for (unsigned i = 0; i < site_count; i++)
        if (sites[i] == site)
            begin_round(first);
    if (!site_count)
        round_began = first->start;
    if (site_count < MOST_SITES_OF_A_ROUND)
        sites[site_count++] = site;
}

uint32_t current_block(void) { return block; }

uint64_t longest_hold(void)
{
    /* The longest of them may have had output in it. */
    uint64_t longest = 0, second = 0;
    for (unsigned i = 0; i < TIMED_ROUNDS; i++) {
        uint64_t shorter = round_ticks[i] < longest ? round_ticks[i] : longest;
        longest = round_ticks[i] > longest ? round_ticks[i] : longest;
        second = shorter > second ? shorter : second;
    }
    uint64_t ticks = rounds_of_a_hold * second + clock_ticks_in(slack_ns),
             most = clock_ticks_in(longest_hold_ns);
    return ticks < most ? ticks : most;
}

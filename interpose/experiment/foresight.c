#include "experiment/foresight.h"

/* Each clue tells the end of another kind of burst: unrolled code, a loop of fixed length, as many sends as
 * receives, and lengths that go round in a cycle. A site follows the clue that has failed it least. */
enum clue { BY_SITE, BY_POSITION, BY_BALANCE, BY_LAST_LENGTHS, CLUES };
enum {
    TABLE_BITS = 13,
    /* Counts are halved at this, so that a program may change its ways. */
    MEMORY = 1024,
    /* A site is unsure if its best clue fails once in this many times that no post followed at once. */
    ENDS_FOR_A_MISS = 4,
};

static struct counts {
    word key;
    uint16_t sequels[SEQUELS], misses[CLUES]; /* the misses of a site's own entry only */
} table[1 << TABLE_BITS];

static struct counts *counts_of(struct standing standing, enum clue clue)
{
    const word details[CLUES] = {
        [BY_POSITION] = standing.position,
        [BY_BALANCE] = (unsigned)standing.balance,
        [BY_LAST_LENGTHS] =
            standing.position ^ (word)standing.last_lengths[0] << 20 ^ (word)standing.last_lengths[1] << 40,
    };
    word key = hash_words(hash_words(standing.site, clue), details[clue]);
    /* A site's own entries have half of the table to themselves, since the others may be without number. */
    struct counts *counts = &table[key >> (65 - TABLE_BITS) << 1 | (clue != BY_SITE)];
    if (counts->key != key)
        *counts = (struct counts){.key = key};
    return counts;
}

static unsigned total(const struct counts *counts)
{
    return counts->sequels[POST_AT_ONCE] + counts->sequels[POST_AFTER_WORK] + counts->sequels[NO_MORE_POSTS];
}

static enum sequel likeliest(struct standing standing, enum clue clue)
{
    const struct counts *counts = counts_of(standing, clue);
    if (!total(counts))
        counts = counts_of(standing, BY_SITE);
    enum sequel best = POST_AT_ONCE;
    for (enum sequel sequel = 0; sequel < SEQUELS; sequel++)
        best = counts->sequels[sequel] > counts->sequels[best] ? sequel : best;
    return best;
}

struct forecast foresee(struct standing standing)
{
    const struct counts *site = counts_of(standing, BY_SITE);
    enum clue best = BY_SITE;
    for (enum clue clue = 0; clue < CLUES; clue++)
        best = site->misses[clue] < site->misses[best] ? clue : best;
    return (struct forecast){likeliest(standing, best), site->misses[best] * ENDS_FOR_A_MISS >
                                                            (int)total(site) - site->sequels[POST_AT_ONCE]};
}

static void halve(struct counts *counts)
{
    for (enum sequel sequel = 0; sequel < SEQUELS; sequel++)
        counts->sequels[sequel] /= 2;
    for (enum clue clue = 0; clue < CLUES; clue++)
        counts->misses[clue] /= 2;
}

void foresight_learn(struct standing standing, enum sequel sequel)
{
    struct counts *site = counts_of(standing, BY_SITE);
    for (enum clue clue = 0; clue < CLUES && total(site); clue++)
        site->misses[clue] += likeliest(standing, clue) != sequel;
    for (enum clue clue = 0; clue < CLUES; clue++) {
        struct counts *counts = counts_of(standing, clue);
        counts->sequels[sequel]++;
        if (total(counts) == MEMORY)
            halve(counts);
    }
}

#include "kernels/ranking.h"

#include "simd/irregular.h"

namespace simdlearn {
namespace {

constexpr Index L = lanes<float>, W = lanes<double>;

// The least distance that cannot enter a list.
SIMD_INLINE float bar(const Rankings& lists, Index list) {
    return bit_cast<float>(__atomic_load_n(lists.bars + list, __ATOMIC_RELAXED));
}

// Each entry becomes the median of itself, the one before it and the new one, without a branch.
SIMD_INLINE void insert(const Rankings& lists, Index list, float distance, Index label) {
    const uint64_t bits = bit_cast<uint32_t>(max(distance, least_distance));
    const uint64_t key = bits << 32 | uint64_t(label);
    const Vec<double> entry = broadcast(bit_cast<double>(key));
    double *entries = lists.entries + list * lists.length, *last = entries + lists.length - 1;
    if (bits + 1 == __atomic_load_n(lists.bars + list, __ATOMIC_RELAXED) &&
        key >= __atomic_load_n((const uint64_t*)last, __ATOMIC_RELAXED))
        return;  // a tie, which among many copies is too common to lock for
    while (__atomic_exchange_n(lists.locks + list, 1, __ATOMIC_ACQUIRE)) {}
    Vec<double> gap = entry;
    for (Index j = 0; j < lists.length; j += W) gap = load(entries + j) == entry ? Vec<double>{} : gap;
    if (smallest(gap) > 0) {
        for (Index j = lists.length - W; j > 0; j -= W)
            store(entries + j, min(load(entries + j), max(load(entries + j - 1), entry)));
        Vec<double> before{};
        for (Index l = 1; l < W; ++l) before[l] = entries[l - 1];
        store(entries, min(load(entries), max(before, entry)));
        const uint32_t limit = uint32_t(bit_cast<uint64_t>(*last) >> 32);
        __atomic_store_n(lists.bars + list, min(limit + 1, 0x7f800000u), __ATOMIC_RELAXED);
    }
    __atomic_store_n(lists.locks + list, 0, __ATOMIC_RELEASE);
}

// A bar that another thread has lowered meanwhile only lets through what `insert` then drops.
void offer(const Rankings& lists, const Visit& visit) {
    float row_bars[max_visited] = {};
    for (Index r = 0; visit.mutual && r < visit.n_rows; ++r) row_bars[r] = bar(lists, visit.first_row + r);
    for (Index v = 0; v < visit.n_visitors; ++v) {
        const Index visitor = visit.visitors[v], own = visit.mutual ? visitor - visit.first_row : -1;
        const float* distances = visit.distances + v * visit.stride;
        float own_bar = bar(lists, visitor);
        for (Index first = 0; first < visit.n_rows; first += 64) {
            uint64_t forth = 0, back = 0;
            for (Index r = first; r < min(first + 64, visit.n_rows); r += L) {
                forth |= uint64_t(lanes_below(load(distances + r), own_bar)) << (r - first);
                back |= uint64_t(lanes_below(load(distances + r) - load(row_bars + r), 0)) << (r - first);
            }
            for (; forth; forth &= forth - 1)
                if (const Index r = first + __builtin_ctzll(forth); r != own && distances[r] < own_bar) {
                    insert(lists, visitor, distances[r], visit.first_row + r);
                    own_bar = bar(lists, visitor);
                }
            for (; back && (own < 0 || own >= visit.n_rows); back &= back - 1) {
                const Index r = first + __builtin_ctzll(back);
                insert(lists, visit.first_row + r, distances[r], visitor);
                row_bars[r] = bar(lists, visit.first_row + r);
            }
        }
    }
}

Index list_bits(uint64_t bits, int32_t first, int32_t* out) {
    Index n = 0;
    for (; bits; bits &= bits - 1) out[n++] = first + __builtin_ctzll(bits);
    return n;
}

}  // namespace

SIMDLEARN_EXPORT(RankingKernels, offer, list_bits)

}  // namespace simdlearn

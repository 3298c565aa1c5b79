#include "kernels/selection.h"

#include "simd/irregular.h"

namespace simdlearn {
namespace {

using V = Vec<float>;
constexpr Index L = lanes<float>;
constexpr float infinity = __builtin_inff();

// The vector at j, with infinity past the end.
SIMD_INLINE V load_padded(const float* distances, Index j, Index n) {
    if (j + L <= n) return load(distances + j);
    return lane_numbers<int32_t>() < int32_t(n - j) ? load_first(distances + j, n - j)
                                                    : broadcast(infinity);
}

Index count_below(const float* distances, Index n, float limit) {
    Vec<int32_t> counts{};
    for (Index j = 0; j < n; j += L) counts = load_padded(distances, j, n) < limit ? counts + 1 : counts;
    return sum(counts);
}

SIMD_INLINE float minimum(const float* distances, Index n) {
    V low = broadcast(infinity);
    for (Index j = 0; j < n; j += L) low = min(load_padded(distances, j, n), low);
    return smallest(low);
}

Index nearest(const float* distances, Index n) {
    const float above = bit_cast<float>(bit_cast<int32_t>(minimum(distances, n)) + 1);
    for (Index j = 0; j < n; j += L)
        if (const unsigned found = lanes_below(load_padded(distances, j, n), above))
            return j + __builtin_ctz(found);
    return 0;
}

// Bisects for a cut with exactly k distances below it. Non-negative floats are ordered like their
// bits, so this ends within 31 steps, and in about log2(count) unless there are ties at the cut.
void trim(Shortlist& list) {
    const Index n = list.count, k = list.k;
    if (n <= k) return;
    float* distance = list.distance;
    V top{};
    for (Index j = 0; j < n; j += L) top = max(load_first(distance + j, min(L, n - j)), top);
    int32_t low = bit_cast<int32_t>(minimum(distance, n)), high = bit_cast<int32_t>(largest(top)) + 1;
    Index below_low = 0;
    while (below_low < k && high - low > 1) {
        const int32_t middle = low + (high - low) / 2;
        const Index below = count_below(distance, n, bit_cast<float>(middle));
        high = below > k ? middle : high;
        low = below > k ? low : middle;
        below_low = below > k ? below_low : below;
    }
    Index kept = 0, ties_wanted = k - below_low;
    top = V{};
    for (Index j = 0; j < n; j += L) {
        const V v = load_padded(distance, j, n);
        unsigned chosen = lanes_below(v, bit_cast<float>(low));
        if (ties_wanted)
            for (unsigned ties = lanes_below(v, bit_cast<float>(high)) & ~chosen; ties && ties_wanted;
                 ties &= ties - 1, --ties_wanted)
                chosen |= ties & -ties;
        store_chosen(list.label + kept, load(list.label + j), chosen);
        store_chosen(distance + kept, v, chosen);
        kept += __builtin_popcount(chosen);
        top = max(v < bit_cast<float>(low) ? v : V{}, top);
    }
    list.count = int32_t(k);
    list.limit = below_low == k ? largest(top) : bit_cast<float>(low);
}

void offer(Shortlist& list, const float* distances, Index n, int32_t first_label) {
    const Index full = shortlist_capacity(list.k) - 2 * L;
    Vec<int32_t> labels = first_label + lane_numbers<int32_t>();
    for (Index j = 0; j < n;) {
        Index count = list.count;
        const float limit = list.limit;
        for (; j < n && count <= full; j += L, labels += int32_t(L)) {
            const V v = load_padded(distances, j, n);
            const unsigned chosen = lanes_below(v, limit);
            // Storing nothing is cheaper than a mispredicted branch, unless it goes lane by lane.
            if (L == 4 && !chosen) continue;
            store_chosen(list.distance + count, v, chosen);
            store_chosen(list.label + count, labels, chosen);
            count += __builtin_popcount(chosen);
        }
        list.count = int32_t(count);
        if (count > full) trim(list);
    }
}

}  // namespace

SIMDLEARN_EXPORT(SelectionKernels, offer, trim, count_below, nearest)

}  // namespace simdlearn

#include "kernels/indices.h"

#include "simd/vector.h"

namespace simdlearn {
namespace {

// Plain loops without branches, which the compiler vectorises.
template <class I>
Indices check(const I* starts, Index n_lines, const I* indices, Index n_stored, Index n_minor,
              bool check_order) {
    const Index first = starts[0], end = starts[n_lines];
    I broken = first < 0 || end > n_stored;
    for (Index i = 0; i < n_lines; ++i) broken |= starts[i] > starts[i + 1];
    if (broken) return Indices::broken_starts;
    if (first == end) return check_order ? Indices::increasing : Indices::in_any_order;

    I low = indices[first], high = low, descents = 0;
    for (Index j = first + 1; j < end; ++j) {
        low = min(low, indices[j]), high = max(high, indices[j]);
        descents += indices[j] <= indices[j - 1];
    }
    if (low < 0 || high >= n_minor) return Indices::outside_shape;
    if (!check_order) return Indices::in_any_order;
    // A new line may start lower.
    for (Index i = 1; i < n_lines && end - first > 1; ++i) {
        const Index j = min(max<Index>(starts[i], first + 1), end - 1);
        descents -= (j == starts[i]) & (j < starts[i + 1]) & (indices[j] <= indices[j - 1]);
    }
    return descents ? Indices::in_any_order : Indices::increasing;
}

}  // namespace

SIMDLEARN_EXPORT(IndexKernels<int32_t>, check<int32_t>)
SIMDLEARN_EXPORT(IndexKernels<int64_t>, check<int64_t>)

}  // namespace simdlearn

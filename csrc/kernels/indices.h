// Checking a compressed sparse matrix's indices, before any other kernel trusts them.
#pragma once

#include "dispatch.h"

namespace simdlearn {

// The worst that was found, from best to worst.
enum class Indices : int { increasing, in_any_order, outside_shape, broken_starts };

template <class I>
struct IndexKernels : Dispatched<IndexKernels<I>> {
    // For the n_lines lines from `starts`, which may not pass `n_stored`. Unless `check_order`,
    // the answer is never `increasing`.
    Indices (*check)(const I* starts, Index n_lines, const I* indices, Index n_stored, Index n_minor,
                     bool check_order);
};

}  // namespace simdlearn

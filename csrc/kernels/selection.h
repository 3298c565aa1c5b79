// Keeping the k smallest of a stream of non-negative distances. Among equals, the earliest stay.
#pragma once

#include "dispatch.h"

namespace simdlearn {

struct Shortlist {
    float* distance;  // both arrays hold shortlist_capacity(k) entries
    int32_t* label;
    int32_t k, count;
    float limit;  // only smaller distances can still enter; starts at infinity
};

// Room for a second k makes trimming rare, and the rest takes whole vectors.
constexpr Index shortlist_capacity(Index k) { return 2 * k + 48; }

struct SelectionKernels : Dispatched<SelectionKernels> {
    // Offers n distances, labelled from `first_label` upwards.
    void (*offer)(Shortlist&, const float* distances, Index n, int32_t first_label);
    // Leaves at most k entries, in the order in which they came.
    void (*trim)(Shortlist&);
    Index (*count_below)(const float* distances, Index n, float limit);
    // The place of the first smallest distance.
    Index (*nearest)(const float* distances, Index n);
};

}  // namespace simdlearn

#include "kernels/forces.h"

#include "simd/estimate.h"
#include "simd/math.h"
#include "simd/irregular.h"

namespace simdlearn {
namespace {

using V = Vec<float>;
constexpr Index L = lanes<float>;

// 1 / u, and the Student-t weight up to the constant factor `scale`.
struct Weight {
    V inverse, w;
};

template <bool rough>
struct OneDegree {
    static constexpr float scale = 1;
    SIMD_INLINE Weight operator()(V u) const {
        const V inverse = rough ? rough_inverse(u) : 1.0f / u;
        return {inverse, inverse};
    }
};

template <bool rough>
struct TwoDegrees {
    static constexpr float scale = 2.8284271f;  // 2^(3/2)
    SIMD_INLINE Weight operator()(V u) const {
        const V root = rough ? rough_inverse_sqrt(u) : 1.0f / sqrt(u), inverse = root * root;
        return {inverse, inverse * root};
    }
};

struct AnyDegrees {
    static constexpr float scale = 1;
    float dof;
    SIMD_INLINE Weight operator()(V u) const {
        const V inverse = 1.0f / u;
        return {inverse, exp(0.5f * (dof + 1) * log(dof * inverse))};
    }
};

template <bool rough, class Body>
SIMD_INLINE auto with_weight(float dof, Body body) {
    if (dof == 1) return body(OneDegree<rough>{});
    if (dof == 2) return body(TwoDegrees<rough>{});
    return body(AnyDegrees{dof});
}

// `count` targets share each load of the sources.
template <int dims, int count, class Student>
SIMD_INLINE void repel_few(const Sources& sources, const float* const* targets, Index first,
                           Student student, float* field) {
    V force[count][3] = {}, total[count] = {};
    for (Index j = 0; j < sources.n; j += L) {
        const V mass = load(sources.mass + j), softening = load(sources.softening + j);
        for (int t = 0; t < count; ++t) {
            V offset[dims], u = softening;
            for (int d = 0; d < dims; ++d) {
                offset[d] = targets[d][first + t] - load(sources.position[d] + j);
                u += offset[d] * offset[d];
            }
            const Weight weight = student(u);
            const V w = mass * weight.w, push = w * weight.inverse;
            total[t] += w;
            for (int d = 0; d < dims; ++d) force[t][d] += push * offset[d];
        }
    }
    for (int t = 0; t < count; ++t) {
        Vec<float, 4> out;
        __builtin_memcpy(&out, field + 4 * (first + t), sizeof out);
        out += student.scale * sums(force[t][0], force[t][1], force[t][2], total[t]);
        __builtin_memcpy(field + 4 * (first + t), &out, sizeof out);
    }
}

template <int dims, class Student>
void repel_all(const Sources& sources, const float* const* targets, Index n_targets, Student student,
               float* field) {
    constexpr int together = vector_registers / 8;
    Index t = 0;
    for (; t + together <= n_targets; t += together)
        repel_few<dims, together>(sources, targets, t, student, field);
    for (; t < n_targets; ++t) repel_few<dims, 1>(sources, targets, t, student, field);
}

void repel(const Sources& sources, const float* const* targets, Index n_targets, int dims, float dof,
           float* field) {
    with_weight<true>(dof, [&](auto student) {
        (dims == 3 ? repel_all<3, decltype(student)> : repel_all<2, decltype(student)>)(
            sources, targets, n_targets, student, field);
    });
}

// Calls visit(p, u, offsets) for each vector of row i's edges.
template <int dims, class Visit>
SIMD_INLINE void for_edges(const Map& map, const Edges& edges, Index i, Visit visit) {
    // P streams from memory. Asking for it early, as data that is used once, leaves the cache to
    // the points.
    constexpr Index lookahead = 512;
    V centre[dims];
    for (int d = 0; d < dims; ++d) centre[d] = broadcast(map.points[i * point_stride<dims> + d]);
    auto visit_at = [&](Index e, V p) {
        __builtin_prefetch(edges.column + e + lookahead, 0, 0);
        __builtin_prefetch(edges.p + e + lookahead, 0, 0);
        V offset[dims], u = broadcast(map.dof);
        fetch_points<dims>(map.points, edges.column + e, offset);
        for (int d = 0; d < dims; ++d) {
            offset[d] = centre[d] - offset[d];
            u += offset[d] * offset[d];
        }
        visit(p, u, offset);
    };
    Index e = edges.row_start[i];
    const Index end = edges.row_start[i + 1];
    for (; e + L <= end; e += L) visit_at(e, load(edges.p + e));
    if (e < end) visit_at(e, lane_numbers<int32_t>() < int32_t(end - e) ? load(edges.p + e) : V{});
}

template <int dims>
void attract_rows(const Map& map, const Edges& edges, Index first, Index last, const float* others,
                  float* attraction) {
    for (Index i = first; i < last; ++i) {
        V force[3] = {};
        for_edges<dims>(map, edges, i, [&](V p, V u, const V* offset) {
            const V pull = p * rough_inverse(u);
            for (int d = 0; d < dims; ++d) force[d] += pull * offset[d];
        });
        const Vec<float, 4> pull = sums(force[0], force[1], force[2], V{});
        for (Index d = 0, at = i * point_stride<dims>; d < dims; ++d, ++at)
            attraction[at] = pull[d] + (others ? others[at] : 0);
    }
}

void attract(const Map& map, const Edges& edges, Index first, Index last, const float* others,
             float* attraction) {
    (map.dims == 3 ? attract_rows<3> : attract_rows<2>)(map, edges, first, last, others, attraction);
}

double edge_cost(const Map& map, const Edges& edges, Index first, Index last) {
    double total = 0;
    for (Index i = first; i < last; ++i) {
        V cost{};
        auto add = [&](V p, V u, const V*) { cost += p * log(u * (1 / map.dof)); };
        map.dims == 3 ? for_edges<3>(map, edges, i, add) : for_edges<2>(map, edges, i, add);
        total += sum(cost);
    }
    return 0.5 * (map.dof + 1) * total;
}

// Two sweeps a row: the strength of each pair's forces, then their sums along each axis. A
// `fixed_dims` of zero stands for any number; otherwise the sweeps merge and need no scratch.
template <int fixed_dims, class Student>
double all_pairs_rows(const Map& map, const float* axes, const float* P, Index padded, Index first,
                      Index last, Student student, float* scratch, float* attraction, float* repulsion) {
    const int dims = fixed_dims ? fixed_dims : map.dims;
    const int32_t n = int32_t(map.n);
    double Z = 0;
    for (Index i = first; i < last; ++i) {
        const float* y = map.points + i * map.stride;
        auto offset = [&](int d, Index j) { return y[d] - load(axes + d * padded + j); };
        V total{}, pulls[fixed_dims + 1] = {}, pushes[fixed_dims + 1] = {};
        auto other = lane_numbers<int32_t>();
        for (Index j = 0; j < n; j += L, other += int32_t(L)) {
            V u = broadcast(map.dof);
            for (int d = 0; d < dims; ++d) u += offset(d, j) * offset(d, j);
            const Weight weight = student(u);
            const V others = other != int32_t(i) ? weight.w : V{}, w = other < n ? others : V{};
            const V pull = load(P + i * padded + j) * weight.inverse, push = w * weight.inverse;
            total += w;
            for (int d = 0; d < fixed_dims; ++d) {
                pulls[d] += pull * offset(d, j);
                pushes[d] += push * offset(d, j);
            }
            if (!fixed_dims) store(scratch + j, pull), store(scratch + padded + j, push);
        }
        for (int d = 0; d < dims; ++d) {
            V pull = pulls[fixed_dims ? d : 0], push = pushes[fixed_dims ? d : 0];
            for (Index j = 0; !fixed_dims && j < n; j += L) {
                pull += load(scratch + j) * offset(d, j);
                push += load(scratch + padded + j) * offset(d, j);
            }
            attraction[i * map.stride + d] = sum(pull);
            repulsion[i * map.stride + d] = student.scale * sum(push);
        }
        Z += student.scale * sum(total);
    }
    return Z;
}

double all_pairs(const Map& map, const float* axes, const float* P, Index padded, Index first,
                 Index last, float* scratch, float* attraction, float* repulsion) {
    return with_weight<false>(map.dof, [&](auto student) {
        using Student = decltype(student);
        const auto rows = map.dims == 2   ? all_pairs_rows<2, Student>
                          : map.dims == 3 ? all_pairs_rows<3, Student>
                                          : all_pairs_rows<0, Student>;
        return rows(map, axes, P, padded, first, last, student, scratch, attraction, repulsion);
    });
}

double all_pairs_cost(const Map& map, const float* axes, const float* P, Index padded, Index first,
                      Index last) {
    double total = 0;
    for (Index i = first; i < last; ++i) {
        V cost{};
        for (Index j = 0; j < map.n; j += L) {
            V squares{};
            for (int d = 0; d < map.dims; ++d) {
                const V offset = map.points[i * map.stride + d] - load(axes + d * padded + j);
                squares += offset * offset;
            }
            cost += load(P + i * padded + j) * log1p(squares * (1 / map.dof));
        }
        total += sum(cost);
    }
    return 0.5 * (map.dof + 1) * total;
}

}  // namespace

SIMDLEARN_EXPORT(ForceKernels, repel, attract, edge_cost, all_pairs, all_pairs_cost)

}  // namespace simdlearn

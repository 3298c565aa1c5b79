#include "kernels/logistic.h"

#include "kernels/logistic_tiles.h"
#include "simd/math.h"

namespace simdlearn {
namespace {

// Scores a tile. Rows are padded to whole vectors, with the intercept alone.
template <class Tile>
SIMD_INLINE void score_tile(const Tile& tile, const LinearModel& model, Index count, Lines<double> z) {
    for (Index k = 0; k < model.n_scores; ++k)
        for (Index i = 0; i < count; i += W) store(z[k] + i, broadcast(model.intercept[k]));
    tile.score(model, z);
}

SIMD_INLINE V largest_score(Lines<double> z, Index K) {
    V top = load(z[0]);
    for (Index k = 1; k < K; ++k) top = max(top, load(z[k]));
    return top;
}

// A vector of rows' cross-entropies, as linear + log(1 + rest).
struct Entropy {
    V linear, rest;
};

// These two turn a vector of rows' scores into errors. Only negative numbers are exponentiated,
// and a small error is never found as 1 - p.
SIMD_INLINE Entropy sigmoid_errors(double* z, V label) {
    const V margin = label > 0 ? load(z) : -load(z);
    const V e = exp(-abs(margin));
    const V miss = (margin > 0 ? e : broadcast(1.0)) / (1 + e);
    store(z, label > 0 ? -miss : miss);
    return {max(V{}, -margin), e};
}

SIMD_INLINE Entropy softmax_errors(Lines<double> z, Index K, V label) {
    const V top = largest_score(z, K);
    V own{}, others{}, deficit{};
    for (Index k = 0; k < K; ++k) {
        const V below = load(z[k]) - top, e = exp(below);
        const auto is_own = label == double(k);
        own = is_own ? e : own;
        deficit = is_own ? -below : deficit;
        others += is_own ? V{} : e;
        store(z[k], e);
    }
    const V inverse = 1 / (own + others);
    for (Index k = 0; k < K; ++k) store(z[k], (label == double(k) ? -others : load(z[k])) * inverse);
    return {deficit, others - (1 - own)};
}

// Turns a tile's scores into weighted errors, fills `curvature` if asked, and returns the loss.
double link(Lines<double> z, Lines<double> curvature, Index K, const Targets& targets, Index n_rows,
            Index first, Index count) {
    alignas(64) double labels[max_tile_rows], weights[max_tile_rows];
    const int32_t* given_labels = targets.labels + first;
    Index n_unequal = 0;
    for (Index i = 0; i < count; ++i) labels[i] = given_labels[i];
    if (const double* given = targets.weights)
        for (Index i = 0; i < count; ++i) {
            weights[i] = given[first + i];
            n_unequal += (weights[i] != 0) & (weights[i] != 1);
        }
    else
        for (Index i = 0; i < count; ++i) weights[i] = 1;
    for (Index i = count; i % W; ++i) labels[i] = weights[i] = 0;

    // A row without weight may have any score, so it is masked and not multiplied.
    V loss{};
    if (K == 1 && n_unequal == 0) {
        V product{};  // less one. Its factors are at most 2, and one logarithm serves them all.
        for (Index i = 0; i < count; i += W) {
            const Entropy entropy = sigmoid_errors(z[0] + i, load(labels + i));
            const auto counts = load(weights + i) > 0;
            const V rest = counts ? entropy.rest : V{};
            loss += counts ? entropy.linear : V{};
            product = product * (1 + rest) + rest;
        }
        loss += log1p(product);
    } else {
        for (Index i = 0; i < count; i += W) {
            const V label = load(labels + i), weight = load(weights + i);
            const Entropy entropy =
                K == 1 ? sigmoid_errors(z[0] + i, label) : softmax_errors(z.from(0, i), K, label);
            loss += weight > 0 ? weight * (entropy.linear + log1p(entropy.rest)) : V{};
        }
    }
    for (Index k = 0; k < K; ++k) {
        double *scores = z[k], *errors = targets.errors ? targets.errors + k * n_rows + first : nullptr;
        for (Index i = 0; i < count; i += W) {
            const V weight = load(weights + i), error = weight > 0 ? load(scores + i) : V{};
            if (errors) i + W <= count ? store(errors + i, error) : store_first(errors + i, error, count - i);
            store(scores + i, weight * error);
            if (curvature.values) store(curvature[k] + i, weight * abs(error) * abs(1 - abs(error)));
        }
    }
    return sum(loss);
}

template <class Tile, class Rows>
double accumulate_tiles(Tile*, const Rows& X, const LinearModel& model, const Targets& targets,
                        Index first, Index last, const Sums& sums, double* scratch) {
    const Index K = model.n_scores, height = Tile::height(X, K);
    const Lines<double> z{scratch, height}, h{sums.first_moment ? z[K] : nullptr, height};
    double loss = 0;
    for (; first < last; first += height) {
        const Index count = min(height, last - first);
        const Tile tile(X, first, count);
        auto total = [&](const double* factors) {
            V result{};
            for (Index i = 0; i < count; i += W) result += load(factors + i);
            return sum(result);
        };
        auto add = [&](Lines<double> factors, auto f, double* table) {
            tile.add({factors.values, height}, K, f, table);
            for (Index k = 0; k < K; ++k) table[X.n_features * K + k] += total(factors[k]);
        };
        score_tile(tile, model, count, z);
        for (Index k = 0; k < (targets.stacked ? K : 1); ++k) {
            const Targets own{targets.labels, targets.weights + k * X.n_rows, targets.errors + k * X.n_rows};
            loss += link(z.from(k), h.values ? h.from(k) : h, targets.stacked ? 1 : K, own, X.n_rows, first, count);
        }
        if constexpr (is_sparse<Tile>)
            if (K == 1 && h.values) {
                tile.add_interleaved(z[0], h[0], sums.gradient);
                double* intercept = sums.gradient + X.n_features * interleaved_sums;
                intercept[0] += total(z[0]), intercept[2] = intercept[1] += total(h[0]);
                continue;
            }
        if (sums.gradient) add(z, Identity{}, sums.gradient);
        if (h.values) {
            add(h, Identity{}, sums.first_moment);
            add(h, Square{}, sums.second_moment);
        }
    }
    return loss;
}

double accumulate(const Design& X, const LinearModel& model, const Targets& targets, Index first,
                  Index last, const Sums& sums, const Rough* rough, double* scratch) {
    auto run = [&](auto* type, const auto& rows) {
        return accumulate_tiles(type, rows, model, targets, first, last, sums, scratch);
    };
    if (!rough) return with_tile_type<true>(X, [&](auto* type) { return run(type, X); });
    const RoughDesign rows{X, *rough};
    return X.storage == Storage::by_rows ? run((RoughTile<true>*)nullptr, rows) : run((RoughTile<false>*)nullptr, rows);
}

// Turns a vector of rows' scores into probabilities or their logarithms. One score gives two.
SIMD_INLINE void normalise(Lines<double> z, Index K, bool logarithms) {
    if (K == 1) {
        const V score = load(z[0]), e = exp(-abs(score));
        const V likely = logarithms ? -log1p(e) : 1 / (1 + e);
        const V unlikely = logarithms ? likely - abs(score) : likely * e;
        store(z[0], score > 0 ? unlikely : likely);
        store(z[1], score > 0 ? likely : unlikely);
        return;
    }
    const V top = largest_score(z, K);
    V rest{}, ties = broadcast(-1.0);  // the sum without its leading 1, which would round it
    for (Index k = 0; k < K; ++k) {
        const V below = load(z[k]) - top, e = exp(below);
        rest += below < 0 ? e : V{};
        ties += below < 0 ? V{} : e;
        store(z[k], logarithms ? below : e);
    }
    const V scale = logarithms ? log1p(rest + ties) : 1 / (1 + ties + rest);
    for (Index k = 0; k < K; ++k) store(z[k], logarithms ? load(z[k]) - scale : load(z[k]) * scale);
}

// Leaves the first of the best classes in z[0].
SIMD_INLINE void choose(Lines<double> z, Index K) {
    V top = load(z[0]), best = K == 1 ? (top > 0 ? broadcast(1.0) : V{}) : V{};
    for (Index k = 1; k < K; ++k) {
        best = load(z[k]) > top ? broadcast(double(k)) : best;
        top = max(top, load(z[k]));
    }
    store(z[0], best);
}

template <class Out>
void write_rows(Lines<double> z, Index width, Index first, Index count, void* out) {
    Out* rows = static_cast<Out*>(out) + first * width;
    if (width == 1)
        for (Index i = 0; i < count; ++i) rows[i] = Out(z[0][i]);
    else if (width == 2)
        for (Index i = 0; i < count; ++i) rows[2 * i] = Out(z[0][i]), rows[2 * i + 1] = Out(z[1][i]);
    else
        for (Index i = 0; i < count; ++i)
            for (Index k = 0; k < width; ++k) rows[i * width + k] = Out(z[k][i]);
}

void write_names(const double* chosen, const LinearModel& model, Index count, int64_t* __restrict out) {
    const int64_t *names = model.names, no = names[0], yes = names[1];
    if (model.n_scores == 1)
        for (Index i = 0; i < count; ++i) out[i] = chosen[i] > 0 ? yes : no;
    else
        for (Index i = 0; i < count; ++i) out[i] = names[int32_t(chosen[i])];
}

// Writes a tile's output, and returns whether its scores were finite.
bool finish(Lines<double> z, const LinearModel& model, Index first, Index count, Output output,
            bool single, void* out) {
    const Index K = model.n_scores;
    V poison{};
    for (Index i = 0; i < count; i += W) {
        for (Index k = 0; k < K; ++k) poison += load(z[k] + i) * 0.0;
        if (output == Output::labels) choose(z.from(0, i), K);
        else if (output != Output::scores) normalise(z.from(0, i), K, output != Output::probabilities);
    }
    const Index width = output == Output::scores ? K : max<Index>(K, 2);
    if (output == Output::labels) write_names(z[0], model, count, static_cast<int64_t*>(out) + first);
    else if (single) write_rows<float>(z, width, first, count, out);
    else write_rows<double>(z, width, first, count, out);
    return sum(poison) == 0;
}

template <class Tile>
bool predict_tiles(Tile*, const Design& X, const LinearModel& model, Index first, Index last,
                   Output output, bool single, void* out, double* scratch) {
    const Index height = min(Tile::height(X, model.n_scores), (last - first + W - 1) / W * W);
    const Lines<double> z{scratch, height};
    bool finite = true;
    for (; first < last; first += height) {
        const Index count = min(height, last - first);
        score_tile(Tile(X, first, count), model, count, z);
        finite &= finish(z, model, first, count, output, single, out);
    }
    return finite;
}

bool predict(const Design& X, const LinearModel& model, Index first, Index last, Output output,
             bool single, void* out, double* scratch) {
    auto run = [&](auto* type) {
        return predict_tiles(type, X, model, first, last, output, single, out, scratch);
    };
    if (model.coef) return with_tile_type<false>(X, run);
    return X.single ? run((ScoreTile<float>*)nullptr) : run((ScoreTile<double>*)nullptr);
}

}  // namespace

SIMDLEARN_EXPORT(LogisticKernels, accumulate, predict)

}  // namespace simdlearn

// The operators of a small neural network, in each form that a schema has.
#include <cpugate/plugin.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "index.hpp"

namespace {

using cpugate::any_rank;
using cpugate::array;
using cpugate::bf16;
using cpugate::result;

// An array of any rank, read as rows along its last dimension.
template <class T> using rows = array<const T, any_rank>;

// A bf16 is computed as a float.
float widened(bf16 number) {
    return cpugate::to_float(number);
}
template <class T> T widened(T number) {
    return number;
}
void store(bf16 &place, float number) {
    place = cpugate::to_bf16(number);
}
template <class T> void store(T &place, T number) {
    place = number;
}

void layer_norm(rows<float> x, array<const float> weight, std::optional<array<const float>> bias,
                float eps, result<float, any_rank> out) {
    const int64_t width = weight.size();
    for (int64_t start = 0; start < x.size(); start += width) {
        const float *row = x.data() + start;
        const double mean = std::accumulate(row, row + width, 0.0) / width;
        double squares = 0;
        for (int64_t i = 0; i < width; i++) {
            squares += (row[i] - mean) * (row[i] - mean);
        }
        const double scale = 1 / std::sqrt(squares / width + eps);
        for (int64_t i = 0; i < width; i++) {
            const float shift = bias ? (*bias)[i] : 0;
            out[start + i] = float((row[i] - mean) * scale) * weight[i] + shift;
        }
    }
}

template <class T> void softmax(rows<T> x, result<T, any_rank> out) {
    using Real = decltype(widened(T()));
    const int64_t width = x.shape(-1);
    for (int64_t start = 0; start < x.size(); start += width) {
        Real largest = -INFINITY;
        for (int64_t i = start; i < start + width; i++) {
            largest = std::max(largest, widened(x[i]));
        }
        double total = 0;
        for (int64_t i = start; i < start + width; i++) {
            total += std::exp(widened(x[i]) - largest);
        }
        for (int64_t i = start; i < start + width; i++) {
            store(out[i], Real(std::exp(widened(x[i]) - largest) / total));
        }
    }
}

template <class T> void softmax_backward(rows<T> grad, rows<T> y, result<T, any_rank> out) {
    using Real = decltype(widened(T()));
    const int64_t width = y.shape(-1);
    for (int64_t start = 0; start < y.size(); start += width) {
        double dot = 0;
        for (int64_t i = start; i < start + width; i++) {
            dot += widened(grad[i]) * widened(y[i]);
        }
        for (int64_t i = start; i < start + width; i++) {
            store(out[i], Real(widened(y[i]) * (widened(grad[i]) - dot)));
        }
    }
}

void reduce(cpugate::strided<const float, 2> x, std::string_view mode, result<float> out) {
    const bool is_max = mode == "max";
    if (!is_max && mode != "sum" && mode != "mean") {
        throw std::invalid_argument("the mode is sum, mean or max, not " + std::string(mode));
    }
    const int64_t columns = x.shape(1);
    for (int64_t row = 0; row < x.shape(0); row++) {
        double value = is_max ? -INFINITY : 0;
        for (int64_t column = 0; column < columns; column++) {
            const float next = x(row, column);
            if (!is_max) {
                value += next;
            } else if (next > value || std::isnan(next)) {
                value = next;
            }
        }
        out[row] = float(mode == "mean" ? value / columns : value);
    }
}

void nonzero(rows<float> x, cpugate::dynamic_result<int64_t> out) {
    const int64_t zeros = std::count(x.begin(), x.end(), 0.0f);
    int64_t *next = out.allocate(x.size() - zeros).data();
    for (int64_t i = 0; i < x.size(); i++) {
        if (x[i] != 0) {
            *next = i;
            next++;
        }
    }
}

void conv1d(rows<float> x, array<const float> weight, int64_t stride, result<float, any_rank> out) {
    const int64_t width = out.shape(-1);
    for (int64_t i = 0; i < out.size(); i++) {
        const float *window = x.data() + i / width * x.shape(-1) + i % width * stride;
        out[i] = std::inner_product(weight.begin(), weight.end(), window, 0.0f);
    }
}

void topk(rows<float> x, int64_t k, result<float, any_rank> values,
          result<int64_t, any_rank> indices) {
    const int64_t width = x.shape(-1);
    if (k > width) {
        throw std::invalid_argument("k is larger than the last dimension");
    }
    std::vector<int64_t> order(width);
    for (int64_t row = 0; row * k < values.size(); row++) {
        const float *numbers = x.data() + row * width;
        // NaN counts as the largest, as in PyTorch. Of equal numbers, the earlier comes first.
        const auto rank = [numbers](int64_t i) {
            const bool is_nan = std::isnan(numbers[i]);
            return std::make_tuple(!is_nan, is_nan ? 0 : -numbers[i], i);
        };
        std::iota(order.begin(), order.end(), 0);
        std::partial_sort(order.begin(), order.begin() + k, order.end(),
                          [&](int64_t a, int64_t b) { return rank(a) < rank(b); });
        for (int64_t i = 0; i < k; i++) {
            values[row * k + i] = numbers[order[i]];
            indices[row * k + i] = order[i];
        }
    }
}

std::unique_ptr<Index> index_build(array<const float, 2> points) {
    if (points.shape(0) == 0) {
        throw std::invalid_argument("an index needs a point");
    }
    return std::make_unique<Index>(points.data(), points.shape(0), points.shape(1));
}

void index_search(const Index &index, array<const float, 2> queries, result<int64_t> nearest) {
    if (queries.shape(1) != index.width()) {
        throw std::invalid_argument("the queries are not as wide as the points");
    }
    for (int64_t i = 0; i < nearest.size(); i++) {
        nearest[i] = index.nearest(queries.data() + i * index.width());
    }
}

} // namespace

#define SOFTMAX(name, T)                                                                           \
    CPUGATE_OP(registry, "nn::softmax(" name "[..., d] x) -> " name "[..., d]", softmax<T>);       \
    CPUGATE_OP(registry,                                                                           \
               "nn::softmax_backward(" name "[..., d] grad, " name "[..., d] result) -> " name     \
               "[..., d]",                                                                         \
               softmax_backward<T>)

CPUGATE_PLUGIN(registry) {
    CPUGATE_OP(registry,
               "nn::layer_norm(f32[..., d] x, f32[d] weight, f32[d]? bias = None, "
               "f32 eps = 1e-5) -> f32[..., d]",
               layer_norm);
    CPUGATE_DOC(registry, "nn::layer_norm",
                "Normalise the last dimension, then scale and shift it.");

    SOFTMAX("f32", float);
    SOFTMAX("f64", double);
    SOFTMAX("bf16", bf16);
    CPUGATE_DOC(registry, "nn::softmax", "The softmax along the last dimension.");

    CPUGATE_OP(registry, "nn::reduce(strided f32[r, c] x, str mode = 'sum') -> f32[r]", reduce);
    CPUGATE_DOC(registry, "nn::reduce", "The sum, mean or max of each row.");

    CPUGATE_OP(registry, "nn::nonzero(f32[...] x) -> i64[*]", nonzero);
    CPUGATE_DOC(registry, "nn::nonzero", "The flat indices of the elements that are not zero.");

    CPUGATE_OP(registry,
               "nn::conv1d(f32[..., n] x, f32[k] weight, i64 stride = 1) "
               "-> f32[..., (n - k) / stride + 1]",
               conv1d);
    CPUGATE_DOC(registry, "nn::conv1d", "Slide the weights along the last dimension, unflipped.");

    CPUGATE_OP(registry, "nn::topk(f32[..., n] x, i64 k) -> (f32[..., k], i64[..., k])", topk);
    CPUGATE_DOC(registry, "nn::topk", "The k largest of the last dimension, and their indices.");

    CPUGATE_OP(registry, "nn::index_build(f32[n, d] points) -> handle<Index>", index_build);
    CPUGATE_OP(registry, "nn::index_search(handle<Index> index, f32[q, d] queries) -> i64[q]",
               index_search);
    CPUGATE_DOC(registry, "nn::index_search", "The number of the point nearest to each query.");
    return CPUGATE_OK;
}

// An exact search for the nearest point. Its layout follows the width of the build's vectors, so
// an index is of use only to the build that made it.
#ifndef NN_INDEX_HPP
#define NN_INDEX_HPP

#include <cpugate/plugin.hpp>

#include <cmath>
#include <vector>

#if defined(__AVX512F__)
constexpr int64_t lanes = 16;
#elif defined(__AVX__)
constexpr int64_t lanes = 8;
#else
constexpr int64_t lanes = 4;
#endif

class Index {
  public:
    Index(const float *points, int64_t count, int64_t width)
        : count_(count), width_(width), blocks_((count + lanes - 1) / lanes * lanes * width) {
        for (int64_t point = 0; point < count; point++) {
            const int64_t lane = point % lanes;
            for (int64_t axis = 0; axis < width; axis++) {
                blocks_[(point - lane) * width + axis * lanes + lane] =
                    points[point * width + axis];
            }
        }
    }

    int64_t width() const {
        return width_;
    }

    int64_t nearest(const float *query) const {
        int64_t best = 0;
        float least = INFINITY;
        for (int64_t first = 0; first < count_; first += lanes) {
            float distances[lanes] = {};
            for (int64_t axis = 0; axis < width_; axis++) {
                for (int64_t lane = 0; lane < lanes; lane++) {
                    const float step = blocks_[first * width_ + axis * lanes + lane] - query[axis];
                    distances[lane] += step * step;
                }
            }
            for (int64_t lane = 0; lane < lanes && first + lane < count_; lane++) {
                if (distances[lane] < least) {
                    least = distances[lane];
                    best = first + lane;
                }
            }
        }
        return best;
    }

  private:
    int64_t count_;
    int64_t width_;
    std::vector<float> blocks_; // of `lanes` points each, one axis after the other
};
CPUGATE_HANDLE(Index);

#endif

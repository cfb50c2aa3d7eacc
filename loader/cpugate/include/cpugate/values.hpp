// The types that C++ kernels take and fill. plugin.hpp includes this file.
#ifndef CPUGATE_VALUES_HPP
#define CPUGATE_VALUES_HPP

#include <cstring>
#include <new>

#include "plugin.h"

// Each build must run its own copy of everything here. g++ would otherwise share an inline
// function's statics between libraries, even under RTLD_LOCAL.
#if defined(_WIN32) || defined(__CYGWIN__)
#define CPUGATE_LOCAL_
#else
#define CPUGATE_LOCAL_ __attribute__((visibility("hidden")))
#endif

#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
#define CPUGATE_EXCEPTIONS_ 1
#else
#define CPUGATE_EXCEPTIONS_ 0
#endif

namespace cpugate {
inline namespace CPUGATE_LOCAL_ v1 {

struct f16 {
    uint16_t bits;
};

struct bf16 {
    uint16_t bits;
};

inline float to_float(bf16 number) {
    return cpugate_bf16_to_float(number.bits);
}

inline bf16 to_bf16(float number) {
    return bf16{cpugate_float_to_bf16(number)};
}

// `bit_pointer<5>` is `^qi5`. Pointers to other quantised types take the C interface.
template <int Bits, bool Signed = true> struct bit_pointer : cpugate_bit_pointer {};

// The rank of an array whose schema begins with `...`.
constexpr int any_rank = -1;

namespace detail {

// The loader already holds the error that Python will see. This only stops the plugin's code.
inline void abandon() {
#if CPUGATE_EXCEPTIONS_
    throw std::bad_alloc();
#endif
}

template <class T, int Rank> class shaped {
  public:
    explicit shaped(const cpugate_array &raw) : raw_(raw) {}
    T *data() const {
        return static_cast<T *>(raw_.data);
    }
    int64_t size() const {
        return raw_.length;
    }
    int rank() const {
        return Rank == any_rank ? raw_.CPUGATE_SINCE_2_(rank) : Rank;
    }
    // A negative dimension counts from the last, as in Python.
    int64_t shape(int dimension) const {
        return raw_.shape[axis(dimension)];
    }

  protected:
    int axis(int dimension) const {
        return dimension < 0 ? dimension + rank() : dimension;
    }
    cpugate_array raw_;
};

// Where one of a call's results goes.
struct destination {
    cpugate_call *call;
    uint32_t index;
    cpugate_value *value;
};

template <class T> void box(T value, destination to);

} // namespace detail

// `array<const float>` is `f32[n]`; `array<float, 2>` is `mut f32[rows, columns]`.
template <class T, int Rank = 1> class array : public detail::shaped<T, Rank> {
  public:
    using detail::shaped<T, Rank>::shaped;
    T &operator[](int64_t index) const {
        return this->data()[index];
    }
    T *begin() const {
        return this->data();
    }
    T *end() const {
        return this->data() + this->size();
    }
};

// `strided<const float, 2>` is `strided f32[rows, columns]`.
template <class T, int Rank = 1> class strided : public detail::shaped<T, Rank> {
  public:
    using detail::shaped<T, Rank>::shaped;
    // In elements. It may be negative or 0.
    int64_t stride(int dimension) const {
        return cpugate_strides(this->raw_)[this->axis(dimension)];
    }
    template <class... Index> T &operator()(Index... indices) const {
        static_assert(int(sizeof...(Index)) == Rank, "give one index for each dimension");
        const int64_t position[] = {static_cast<int64_t>(indices)...};
        int64_t offset = 0;
        for (int dimension = 0; dimension < Rank; dimension++) {
            offset += position[dimension] * stride(dimension);
        }
        return this->data()[offset];
    }
};

// A new array that the operator returns. It follows the kernel's arguments, and is to be filled.
template <class T, int Rank = 1> struct result : array<T, Rank> {
    explicit result(detail::destination to) : array<T, Rank>(to.value->array) {}
};

// One of several results that is no array.
template <class T> class result<T, 0> {
  public:
    explicit result(detail::destination to) : to_(to) {}
    void set(T value) const {
        detail::box<T>(static_cast<T &&>(value), to_);
    }

  private:
    detail::destination to_;
};

// A result with extents that the kernel chooses: `dynamic_result<int64_t>` is `-> i64[*]`.
template <class T, int Rank = 1> class dynamic_result {
  public:
    explicit dynamic_result(detail::destination to) : to_(to) {}
    // Takes one extent for each `*`. If it fails, it throws; without exceptions, the array is
    // empty.
    template <class... Extent> array<T, Rank> allocate(Extent... extents) const {
        const int64_t chosen[] = {static_cast<int64_t>(extents)...};
        if (cpugate_allocate(to_.call, to_.index, sizeof...(Extent), chosen) != CPUGATE_OK) {
            detail::abandon();
        }
        return array<T, Rank>(to_.value->array);
    }

  private:
    detail::destination to_;
};

} // namespace CPUGATE_LOCAL_ v1
} // namespace cpugate

#endif

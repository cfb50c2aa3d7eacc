// The types that C++ kernels take, and their canonical text. plugin.hpp includes this file.
// Signatures are text, not typeid, so they compare across compilers without loading the plugin.
#ifndef CPUGATE_SIGNATURE_HPP
#define CPUGATE_SIGNATURE_HPP

#include <cstring>
#include <type_traits>
#include <utility>

#include "plugin.h"

// Each build must run its own copy of everything here. g++ would otherwise share an inline
// function's statics between libraries, even under RTLD_LOCAL.
#if defined(_WIN32) || defined(__CYGWIN__)
#define CPUGATE_LOCAL_
#else
#define CPUGATE_LOCAL_ __attribute__((visibility("hidden")))
#endif

namespace cpugate {
inline namespace CPUGATE_LOCAL_ v1 {

struct f16 {
    uint16_t bits;
};

// `array<const float>` is `f32[n]`; `array<float, 2>` is `mut f32[rows, columns]`.
template <class T, int Rank = 1> class array {
public:
    explicit array(const cpugate_array &raw) : raw_(raw) {}
    T *data() const { return static_cast<T *>(raw_.data); }
    int64_t size() const { return raw_.length; }
    int64_t shape(int dimension) const { return raw_.shape[dimension]; }
    T &operator[](int64_t index) const { return data()[index]; }
    T *begin() const { return data(); }
    T *end() const { return data() + size(); }

private:
    cpugate_array raw_;
};

// A new array that the operator returns. It is the kernel's last parameter, to be filled.
template <class T, int Rank = 1> struct result : array<T, Rank> {
    using array<T, Rank>::array;
};

// `bit_pointer<5>` is `^qi5`. Pointers to other quantised types take the C interface.
template <int Bits, bool Signed = true> struct bit_pointer : cpugate_bit_pointer {};

namespace detail {

template <std::size_t N> struct text {
    char chars[N];
};

template <std::size_t N> constexpr const char (&chars(const char (&literal)[N]))[N] { return literal; }
template <std::size_t N> constexpr const char (&chars(const text<N> &part))[N] { return part.chars; }

template <class... Parts> constexpr auto join(const Parts &...parts) {
    text<(1 + ... + (sizeof(Parts) - 1))> whole{};
    const char *starts[] = {chars(parts)...};
    std::size_t lengths[] = {(sizeof(Parts) - 1)...}, at = 0;
    for (std::size_t part = 0; part < sizeof...(Parts); part++)
        for (std::size_t i = 0; i < lengths[part]; i++) whole.chars[at++] = starts[part][i];
    return whole;
}

constexpr auto listed() { return join(""); }
template <class First, class... Rest> constexpr auto listed(const First &first, const Rest &...rest) {
    return join(first, join(", ", rest)...);
}

template <std::size_t N> constexpr auto number() {
    constexpr text<2> digit{{static_cast<char>('0' + N % 10), 0}};
    if constexpr (N < 10) return digit;
    else return join(number<N / 10>(), digit);
}

template <int Rank> constexpr auto dimensions() {
    static_assert(Rank >= 1, "an array has at least one dimension");
    if constexpr (Rank == 1) return join("_");
    else return listed("_", dimensions<Rank - 1>());
}

template <class T> constexpr auto extents() {
    if constexpr (std::rank_v<T> == 1) return number<std::extent_v<T>>();
    else return listed(number<std::extent_v<T>>(), extents<std::remove_extent_t<T>>());
}

template <class T> struct tag {};

template <class T, class = void> constexpr bool is_struct = false;
template <class T>
constexpr bool is_struct<T, std::void_t<decltype(cpugate_describe_(tag<T>()))>> = true;
template <class T> constexpr bool is_array = false;
template <class T, int Rank> constexpr bool is_array<array<T, Rank>> = true;
template <class T> constexpr bool is_result = false;
template <class T, int Rank> constexpr bool is_result<result<T, Rank>> = true;

template <class Qualified> constexpr auto name();

constexpr auto name_of(tag<f16>) { return join("f16"); }
template <int Bits> constexpr auto name_of(tag<bit_pointer<Bits, true>>) {
    return join("^qi", number<Bits>());
}
template <int Bits> constexpr auto name_of(tag<bit_pointer<Bits, false>>) {
    return join("^qu", number<Bits>());
}
template <class T, int Rank> constexpr auto name_of(tag<result<T, Rank>>) {
    return join(name<T>(), "[", dimensions<Rank>(), "]");
}
template <class T, int Rank> constexpr auto name_of(tag<array<T, Rank>>) {
    if constexpr (std::is_const_v<T>) return name<result<T, Rank>>();
    else return join("mut ", name<result<T, Rank>>());
}
template <class T> constexpr auto name_of(tag<T>) {
    static_assert(is_struct<T>, "no schema has this type; describe a struct with CPUGATE_STRUCT");
    return cpugate_describe_(tag<T>());
}

template <class Qualified> constexpr auto name() {
    using T = std::remove_cv_t<Qualified>;
    using Pointee = std::remove_pointer_t<T>;
    static_assert(!std::is_same_v<T, char> && !std::is_same_v<T, long double>,
                  "char and long double differ between platforms; use int8_t, uint8_t or double");
    if constexpr (std::is_void_v<T>) return join("void");
    else if constexpr (std::is_same_v<T, bool>) return join("u1");
    else if constexpr (std::is_floating_point_v<T>) return join("f", number<8 * sizeof(T)>());
    else if constexpr (std::is_signed_v<T>) return join("i", number<8 * sizeof(T)>());
    else if constexpr (std::is_unsigned_v<T>) return join("u", number<8 * sizeof(T)>());
    else if constexpr (std::is_array_v<T>)
        return join(name<std::remove_all_extents_t<T>>(), "[", extents<T>(), "]");
    else if constexpr (!std::is_pointer_v<T>) return name_of(tag<T>());
    else if constexpr (std::is_void_v<Pointee>) return join("*u8");
    else if constexpr (std::is_array_v<Pointee>) return join("*(", name<Pointee>(), ")");
    else return join("*", name<Pointee>());
}

template <class R, class... Named> constexpr auto spelled(const Named &...parameters) {
    return join("(", listed(parameters...), ") -> ", name<R>());
}

// Moves parameters from `A...` to `Done...`, to find whether the last is a `result`.
template <class R, class... Done> struct spelling {
    template <class... A> static constexpr auto of() {
        if constexpr (sizeof...(A) == 0) return spelled<R>(name<Done>()...);
        else return step<A...>();
    }
    template <class Next, class... Rest> static constexpr auto step() {
        if constexpr (is_result<Next>) {
            static_assert(sizeof...(Rest) == 0 && std::is_void_v<R>,
                          "a `result` is the last parameter of a kernel that returns void");
            return spelled<Next>(name<Done>()...);
        } else {
            return spelling<R, Done..., Next>::template of<Rest...>();
        }
    }
};

template <class R, class... A> constexpr auto signature() {
    static_assert(!is_array<R> && !is_result<R>, "to return an array, take a `result` last");
    return spelling<R>::template of<A...>();
}

struct member {
    std::size_t offset, size, alignment;
};

template <class T> struct after_a_byte {
    char byte;
    T value;  // i386 aligns a double less in a struct than alignof says
};

template <class T> constexpr member member_at(std::size_t offset) {
    return {offset, sizeof(T), sizeof(after_a_byte<T>) - sizeof(T)};
}

template <class T, class... Members> constexpr bool has_plain_layout(Members... members) {
    std::size_t end = 0, widest = 1;
    const member all[] = {members...};
    for (const member &each : all) {
        if (each.offset != (end + each.alignment - 1) / each.alignment * each.alignment) return false;
        end = each.offset + each.size;
        if (each.alignment > widest) widest = each.alignment;
    }
    return sizeof(T) == (end + widest - 1) / widest * widest && member_at<T>(0).alignment == widest &&
           std::is_trivially_copyable_v<T>;
}

}  // namespace detail
}  // namespace v1
}  // namespace cpugate

#define CPUGATE_EXPAND_(x) x
#define CPUGATE_EACH_1_(f, T, m) f(T, m)
#define CPUGATE_EACH_2_(f, T, m, ...) f(T, m), CPUGATE_EXPAND_(CPUGATE_EACH_1_(f, T, __VA_ARGS__))
#define CPUGATE_EACH_3_(f, T, m, ...) f(T, m), CPUGATE_EXPAND_(CPUGATE_EACH_2_(f, T, __VA_ARGS__))
#define CPUGATE_EACH_4_(f, T, m, ...) f(T, m), CPUGATE_EXPAND_(CPUGATE_EACH_3_(f, T, __VA_ARGS__))
#define CPUGATE_EACH_5_(f, T, m, ...) f(T, m), CPUGATE_EXPAND_(CPUGATE_EACH_4_(f, T, __VA_ARGS__))
#define CPUGATE_EACH_6_(f, T, m, ...) f(T, m), CPUGATE_EXPAND_(CPUGATE_EACH_5_(f, T, __VA_ARGS__))
#define CPUGATE_EACH_7_(f, T, m, ...) f(T, m), CPUGATE_EXPAND_(CPUGATE_EACH_6_(f, T, __VA_ARGS__))
#define CPUGATE_EACH_8_(f, T, m, ...) f(T, m), CPUGATE_EXPAND_(CPUGATE_EACH_7_(f, T, __VA_ARGS__))
#define CPUGATE_EACH_9_(f, T, m, ...) f(T, m), CPUGATE_EXPAND_(CPUGATE_EACH_8_(f, T, __VA_ARGS__))
#define CPUGATE_EACH_10_(f, T, m, ...) f(T, m), CPUGATE_EXPAND_(CPUGATE_EACH_9_(f, T, __VA_ARGS__))
#define CPUGATE_EACH_11_(f, T, m, ...) f(T, m), CPUGATE_EXPAND_(CPUGATE_EACH_10_(f, T, __VA_ARGS__))
#define CPUGATE_EACH_12_(f, T, m, ...) f(T, m), CPUGATE_EXPAND_(CPUGATE_EACH_11_(f, T, __VA_ARGS__))
#define CPUGATE_EACH_13_(f, T, m, ...) f(T, m), CPUGATE_EXPAND_(CPUGATE_EACH_12_(f, T, __VA_ARGS__))
#define CPUGATE_EACH_14_(f, T, m, ...) f(T, m), CPUGATE_EXPAND_(CPUGATE_EACH_13_(f, T, __VA_ARGS__))
#define CPUGATE_EACH_15_(f, T, m, ...) f(T, m), CPUGATE_EXPAND_(CPUGATE_EACH_14_(f, T, __VA_ARGS__))
#define CPUGATE_EACH_16_(f, T, m, ...) f(T, m), CPUGATE_EXPAND_(CPUGATE_EACH_15_(f, T, __VA_ARGS__))
#define CPUGATE_PICK_(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, count, ...) CPUGATE_EACH_##count##_
#define CPUGATE_EACH_(f, T, ...)                                                                   \
    CPUGATE_EXPAND_(CPUGATE_EXPAND_(CPUGATE_PICK_(__VA_ARGS__, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, \
                                                  6, 5, 4, 3, 2, 1, 0))(f, T, __VA_ARGS__))
#define CPUGATE_MEMBER_TEXT_(T, m) \
    ::cpugate::detail::join(::cpugate::detail::name<decltype(T::m)>(), " " #m)
#define CPUGATE_MEMBER_PLACE_(T, m) ::cpugate::detail::member_at<decltype(T::m)>(offsetof(T, m))

// Lets kernels take and return the struct `T`. Put it beside `T`, and name up to 16 members.
#define CPUGATE_STRUCT(T, ...)                                                                    \
    [[maybe_unused]] static constexpr auto cpugate_describe_(::cpugate::detail::tag<T>) {         \
        return ::cpugate::detail::join(                                                           \
            "struct{",                                                                            \
            ::cpugate::detail::listed(CPUGATE_EACH_(CPUGATE_MEMBER_TEXT_, T, __VA_ARGS__)), "}"); \
    }                                                                                             \
    static_assert(                                                                                \
        ::cpugate::detail::has_plain_layout<T>(CPUGATE_EACH_(CPUGATE_MEMBER_PLACE_, T, __VA_ARGS__)), \
        "name every member of " #T " in order; it must be a plain C struct, not packed or aligned")

#endif

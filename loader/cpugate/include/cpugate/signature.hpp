// The canonical text of the types that C++ kernels take. plugin.hpp includes this file.
// Signatures are text, not typeid, so they compare across compilers without loading the plugin.
#ifndef CPUGATE_SIGNATURE_HPP
#define CPUGATE_SIGNATURE_HPP

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "values.hpp"

namespace cpugate {
inline namespace CPUGATE_LOCAL_ v1 {
namespace detail {

// A string made at compile time. As for a literal, N counts the final zero.
template <std::size_t N> struct text {
    char chars[N];
};

constexpr const char *chars(const char *literal) {
    return literal;
}
template <std::size_t N> constexpr const char *chars(const text<N> &part) {
    return part.chars;
}

template <class... Parts> constexpr auto join(const Parts &...parts) {
    text<(1 + ... + (sizeof(Parts) - 1))> whole{};
    const char *starts[] = {chars(parts)...};
    std::size_t lengths[] = {(sizeof(Parts) - 1)...};
    std::size_t at = 0;
    for (std::size_t part = 0; part < sizeof...(Parts); part++) {
        for (std::size_t i = 0; i < lengths[part]; i++) {
            whole.chars[at] = starts[part][i];
            at++;
        }
    }
    return whole;
}

constexpr auto listed() {
    return join("");
}
template <class First, class... Rest>
constexpr auto listed(const First &first, const Rest &...rest) {
    return join(first, join(", ", rest)...);
}

template <std::size_t N> constexpr auto number() {
    constexpr text<2> digit{{static_cast<char>('0' + N % 10), 0}};
    if constexpr (N < 10) {
        return digit;
    } else {
        return join(number<N / 10>(), digit);
    }
}

template <int Rank> constexpr auto dimensions() {
    static_assert(Rank >= 1 || Rank == any_rank, "an array has at least one dimension");
    if constexpr (Rank < 1) {
        return join("...");
    } else if constexpr (Rank == 1) {
        return join("_");
    } else {
        return listed("_", dimensions<Rank - 1>());
    }
}

template <class T> constexpr auto extents() {
    if constexpr (std::rank_v<T> == 1) {
        return number<std::extent_v<T>>();
    } else {
        return listed(number<std::extent_v<T>>(), extents<std::remove_extent_t<T>>());
    }
}

template <class T> struct tag {};

template <class T, class = void> constexpr bool is_struct = false;
template <class T>
constexpr bool is_struct<T, std::void_t<decltype(cpugate_describe_(tag<T>()))>> = true;
template <class T, class = void> constexpr bool is_handle = false;
template <class T>
constexpr bool is_handle<T, std::void_t<decltype(cpugate_handle_name_(tag<T>()))>> = true;
template <class T> constexpr bool is_array = false;
template <class T, int Rank> constexpr bool is_array<array<T, Rank>> = true;
template <class T, int Rank> constexpr bool is_array<strided<T, Rank>> = true;
template <class T> constexpr bool is_result = false;
template <class T, int Rank> constexpr bool is_result<result<T, Rank>> = true;
template <class T, int Rank> constexpr bool is_result<dynamic_result<T, Rank>> = true;
template <class T> constexpr bool is_optional = false;
template <class T> constexpr bool is_optional<std::optional<T>> = true;
// A kernel may return several results as a std::tuple or a std::pair.
template <class T> struct returned {
    using types = std::tuple<T>;
};
template <> struct returned<void> {
    using types = std::tuple<>;
};
template <class... T> struct returned<std::tuple<T...>> {
    using types = std::tuple<T...>;
};
template <class A, class B> struct returned<std::pair<A, B>> {
    using types = std::tuple<A, B>;
};
template <class T> constexpr bool is_unique_pointer = false;
template <class T> constexpr bool is_unique_pointer<std::unique_ptr<T>> = true;
template <class T>
constexpr bool is_text = std::is_same_v<T, std::string_view> || std::is_same_v<T, std::string>;
template <class T>
constexpr bool is_handle_pointer =
    std::is_pointer_v<T> && is_handle<std::remove_cv_t<std::remove_pointer_t<T>>>;
// std::complex is known by its members, since <complex> would slow every plugin's build.
template <class T, class = void> constexpr bool is_complex = false;
template <class T>
constexpr bool
    is_complex<T, std::void_t<typename T::value_type, decltype(std::declval<T>().imag())>> =
        std::is_floating_point_v<typename T::value_type> &&
        sizeof(T) == 2 * sizeof(typename T::value_type);

template <class Qualified> constexpr auto name();

constexpr auto name_of(tag<f16>) {
    return join("f16");
}
constexpr auto name_of(tag<bf16>) {
    return join("bf16");
}
template <int Bits> constexpr auto name_of(tag<bit_pointer<Bits, true>>) {
    return join("^qi", number<Bits>());
}
template <int Bits> constexpr auto name_of(tag<bit_pointer<Bits, false>>) {
    return join("^qu", number<Bits>());
}
template <class T, int Rank> constexpr auto name_of(tag<result<T, Rank>>) {
    if constexpr (Rank == 0) {
        return name<T>();
    } else {
        return join(name<T>(), "[", dimensions<Rank>(), "]");
    }
}
template <class T, int Rank> constexpr auto name_of(tag<dynamic_result<T, Rank>>) {
    return join("dynamic ", name<T>(), "[", dimensions<Rank>(), "]");
}
template <class T> constexpr auto mutability() {
    if constexpr (std::is_const_v<T>) {
        return join("");
    } else {
        return join("mut ");
    }
}
template <class T, int Rank> constexpr auto name_of(tag<array<T, Rank>>) {
    return join(mutability<T>(), name<T>(), "[", dimensions<Rank>(), "]");
}
template <class T, int Rank> constexpr auto name_of(tag<strided<T, Rank>>) {
    return join(mutability<T>(), "strided ", name<T>(), "[", dimensions<Rank>(), "]");
}
template <class T> constexpr auto name_of(tag<std::optional<T>>) {
    static_assert(!is_handle<T>, "an optional handle is a pointer");
    return join(name<T>(), "?");
}
template <class T> constexpr auto name_of(tag<std::unique_ptr<T>>) {
    static_assert(is_handle<T>, "name the object's type with CPUGATE_HANDLE");
    return name<T>();
}
template <class T> constexpr auto name_of(tag<T>) {
    if constexpr (is_text<T>) {
        return join("str");
    } else if constexpr (is_handle<T>) {
        return cpugate_handle_name_(tag<T>());
    } else if constexpr (is_complex<T>) {
        return join("c", number<8 * sizeof(T)>());
    } else {
        static_assert(is_struct<T>, "no schema has this type; describe a struct with "
                                    "CPUGATE_STRUCT, or a handle with CPUGATE_HANDLE");
        return cpugate_describe_(tag<T>());
    }
}

template <class Qualified> constexpr auto name() {
    using T = std::remove_cv_t<Qualified>;
    using Pointee = std::remove_pointer_t<T>;
    static_assert(!std::is_same_v<T, char> && !std::is_same_v<T, long double>,
                  "char and long double differ between platforms; use int8_t, uint8_t or double");
    if constexpr (std::is_void_v<T>) {
        return join("void");
    } else if constexpr (std::is_same_v<T, bool>) {
        return join("u1");
    } else if constexpr (std::is_floating_point_v<T>) {
        return join("f", number<8 * sizeof(T)>());
    } else if constexpr (std::is_signed_v<T>) {
        return join("i", number<8 * sizeof(T)>());
    } else if constexpr (std::is_unsigned_v<T>) {
        return join("u", number<8 * sizeof(T)>());
    } else if constexpr (std::is_array_v<T>) {
        return join(name<std::remove_all_extents_t<T>>(), "[", extents<T>(), "]");
    } else if constexpr (!std::is_pointer_v<T>) {
        return name_of(tag<T>());
    } else if constexpr (is_handle_pointer<T>) {
        return join(name<Pointee>(), "?");
    } else if constexpr (std::is_void_v<Pointee>) {
        return join("*u8");
    } else if constexpr (std::is_array_v<Pointee>) {
        return join("*(", name<Pointee>(), ")");
    } else {
        return join("*", name<Pointee>());
    }
}

template <class... Named> constexpr auto spelled_results(const Named &...results) {
    if constexpr (sizeof...(Named) == 0) {
        return join("void");
    } else if constexpr (sizeof...(Named) == 1) {
        return join(results...);
    } else {
        return join("(", listed(results...), ")");
    }
}

// The kernel's parameters are its arguments, I..., and then its results, J... Those that it
// returns, R..., come last.
template <class Parameters, class... R, std::size_t... I, std::size_t... J>
constexpr auto spelled(tag<std::tuple<R...>>, std::index_sequence<I...>,
                       std::index_sequence<J...>) {
    static_assert(!(is_result<std::tuple_element_t<I, Parameters>> || ...),
                  "a `result` is the last parameter, or is followed only by other results");
    static_assert(!((is_array<R> || is_result<R>) || ...),
                  "to return an array, take a `result` last");
    static_assert(!((is_handle<R> || is_handle_pointer<R>) || ...),
                  "return a handle as a std::unique_ptr");
    return join("(", listed(name<std::tuple_element_t<I, Parameters>>()...), ") -> ",
                spelled_results(name<std::tuple_element_t<sizeof...(I) + J, Parameters>>()...,
                                name<R>()...));
}

template <class... A>
constexpr std::size_t result_parameters = (std::size_t(0) + ... + std::size_t(is_result<A>));

template <class R, class... A> constexpr auto signature() {
    static_assert(!(is_unique_pointer<A> || ...), "take a handle by reference; Python owns it");
    constexpr std::size_t results = result_parameters<A...>;
    return spelled<std::tuple<A...>>(tag<typename returned<R>::types>(),
                                     std::make_index_sequence<sizeof...(A) - results>(),
                                     std::make_index_sequence<results>());
}

struct member {
    std::size_t offset, size, alignment;
};

template <class T> struct after_a_byte {
    char byte;
    T value; // i386 aligns a double less in a struct than alignof says
};

template <class T> constexpr member member_at(std::size_t offset) {
    return {offset, sizeof(T), sizeof(after_a_byte<T>) - sizeof(T)};
}

constexpr std::size_t round_up(std::size_t offset, std::size_t alignment) {
    return (offset + alignment - 1) / alignment * alignment;
}

// Whether T is laid out as the loader lays out a struct of these members.
template <class T, class... Members> constexpr bool has_plain_layout(Members... members) {
    std::size_t end = 0;
    std::size_t widest = 1;
    const member fields[] = {members...};
    for (const member &field : fields) {
        if (field.offset != round_up(end, field.alignment)) {
            return false;
        }
        end = field.offset + field.size;
        if (field.alignment > widest) {
            widest = field.alignment;
        }
    }
    return sizeof(T) == round_up(end, widest) && member_at<T>(0).alignment == widest &&
           std::is_trivially_copyable_v<T>;
}

} // namespace detail
} // namespace CPUGATE_LOCAL_ v1
} // namespace cpugate

// CPUGATE_EACH_(f, T, a, b) is `f(T, a), f(T, b)`. The extra expansions are for MSVC's
// traditional preprocessor, which passes __VA_ARGS__ on as one argument.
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
#define CPUGATE_PICK_(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, count, ...)                  \
    CPUGATE_EACH_##count##_
#define CPUGATE_EACH_(f, T, ...)                                                                   \
    CPUGATE_EXPAND_(CPUGATE_EXPAND_(CPUGATE_PICK_(__VA_ARGS__, 16, 15, 14, 13, 12, 11, 10, 9, 8,   \
                                                  7, 6, 5, 4, 3, 2, 1, 0))(f, T, __VA_ARGS__))
#define CPUGATE_MEMBER_TEXT_(T, m)                                                                 \
    ::cpugate::detail::join(::cpugate::detail::name<decltype(T::m)>(), " " #m)
#define CPUGATE_MEMBER_PLACE_(T, m) ::cpugate::detail::member_at<decltype(T::m)>(offsetof(T, m))

// Lets kernels take and return the struct `T`. Put it beside `T`, and name up to 16 members.
#define CPUGATE_STRUCT(T, ...)                                                                     \
    [[maybe_unused]] static constexpr auto cpugate_describe_(::cpugate::detail::tag<T>) {          \
        return ::cpugate::detail::join(                                                            \
            "struct{",                                                                             \
            ::cpugate::detail::listed(CPUGATE_EACH_(CPUGATE_MEMBER_TEXT_, T, __VA_ARGS__)), "}");  \
    }                                                                                              \
    static_assert(::cpugate::detail::has_plain_layout<T>(                                          \
                      CPUGATE_EACH_(CPUGATE_MEMBER_PLACE_, T, __VA_ARGS__)),                       \
                  "name every member of " #T                                                       \
                  " in order; it must be a plain C struct, not packed or aligned")

// Makes the class `T` the schema's `handle<T>`. Put it beside `T`. A kernel returns one as a
// `std::unique_ptr<T>`, and takes one by reference, or as a pointer if it is optional.
#define CPUGATE_HANDLE(T)                                                                          \
    [[maybe_unused]] static constexpr auto cpugate_handle_name_(::cpugate::detail::tag<T>) {       \
        return ::cpugate::detail::join("handle<" #T ">");                                          \
    }                                                                                              \
    static_assert(std::is_class_v<T>, "a handle is an object of a class")

#endif

// The C++17 interface of a cpugate plugin: kernels are ordinary functions.
//
//     CPUGATE_PLUGIN(registry) {
//         CPUGATE_OP(registry, "demo::twice(f64 x) -> f64", [](double x) { return 2 * x; });
//         return CPUGATE_OK;
//     }
//
// The kernel's signature is deduced and written into the stamp beside the schema, so that a
// contradiction is found before the plugin is loaded.
#ifndef CPUGATE_PLUGIN_HPP
#define CPUGATE_PLUGIN_HPP

#include <exception>
#include <string>
#include <type_traits>
#include <utility>

#include "plugin.h"
#include "signature.hpp"

namespace cpugate {
inline namespace CPUGATE_LOCAL_ v1 {

// An optional first parameter. It is no part of the signature.
class context {
public:
    explicit context(cpugate_call *call) : call_(call) {}
    // Pass the call to the next kernel. Return at once, having written nothing.
    void decline() { status_ = CPUGATE_DECLINED; }
    // Raise KernelError, as throwing does.
    void fail(const char *why) { status_ = cpugate_fail(call_, why); }
    void fail(const std::string &why) { fail(why.c_str()); }
    int status() const { return status_; }

private:
    cpugate_call *call_;
    int status_ = CPUGATE_OK;
};

namespace detail {

template <class T> T unbox(const cpugate_value &value, const cpugate_call &call) {
    if constexpr (is_result<T>) {
        return T(call.result.array);
    } else if constexpr (is_array<T>) {
        return T(value.array);
    } else if constexpr (is_struct<T>) {
        return *static_cast<const T *>(value.pointer);
    } else {
        T scalar;
        std::memcpy(static_cast<void *>(&scalar), &value, sizeof scalar);
        return scalar;
    }
}

template <class T> void box(const T &value, cpugate_call &call) {
    std::memcpy(is_struct<T> ? call.result.pointer : &call.result, &value, sizeof value);
}

template <class R, class... A> struct shape {
    static constexpr auto text = signature<R, A...>();

    template <class F, class... Context> static void call(F &kernel, cpugate_call &c, Context &...x) {
        indexed(kernel, c, std::index_sequence_for<A...>(), x...);
    }

    template <class F, std::size_t... I, class... Context>
    static void indexed(F &kernel, cpugate_call &c, std::index_sequence<I...>, Context &...x) {
        // A trailing `result` has no argument of its own, and must not index one.
        if constexpr (std::is_void_v<R>) {
            kernel(x..., unbox<A>(is_result<A> ? c.result : c.arguments[I], c)...);
        } else {
            box<R>(kernel(x..., unbox<A>(c.arguments[I], c)...), c);
        }
    }
};

template <class T>
constexpr bool is_output =
    std::is_lvalue_reference_v<T> && !std::is_const_v<std::remove_reference_t<T>>;

template <class R, class... A> struct parameters : shape<std::decay_t<R>, std::decay_t<A>...> {
    static_assert(!(is_output<A> || ...), "a kernel takes arguments by value or by const reference");
    static constexpr bool takes_context = false;
};
template <class R, class... A> struct parameters<R, context &, A...> : parameters<R, A...> {
    static constexpr bool takes_context = true;
};

template <class R, class... A> parameters<R, A...> deduce(R (*)(A...));
template <class R, class C, class... A> parameters<R, A...> deduce(R (C::*)(A...));
template <class R, class C, class... A> parameters<R, A...> deduce(R (C::*)(A...) const);
template <class F> auto deduce(const F &) -> decltype(deduce(&F::operator()));

template <class F> using traits = decltype(deduce(std::declval<F>()));

// No exception may cross into the loader, which is C.
template <class Where, class Body> int guarded(Where *where, Body body) noexcept {
#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
    try {
        return body();
    } catch (const std::exception &error) {
        return cpugate_fail(where, error.what());
    } catch (...) {
        return cpugate_fail(where, "a C++ exception that is no std::exception");
    }
#else
    (void)where;
    return body();
#endif
}

template <class F> int trampoline(cpugate_call *call) noexcept {
    return guarded(call, [call] {
        F &kernel = *static_cast<F *>(call->data);
        context state(call);
        if constexpr (traits<F>::takes_context) {
            traits<F>::call(kernel, *call, state);
        } else {
            traits<F>::call(kernel, *call);
        }
        return state.status();
    });
}

template <class F> void add(cpugate_registry *registry, const char *record, uint32_t flags, F kernel) {
    static const char abi[] = CPUGATE_ABI_RECORD_;
    // Never freed: a plugin stays loaded, and a call may still be running at exit.
    registry->add(registry, abi, record, &trampoline<F>, new F(std::move(kernel)), flags);
}

}  // namespace detail
}  // namespace v1
}  // namespace cpugate

#undef CPUGATE_REGISTER_
#define CPUGATE_REGISTER_(registry, schema, flags, ...)                                    \
    do {                                                                                   \
        auto cpugate_kernel_ = __VA_ARGS__;                                                \
        static constexpr auto cpugate_record_ = ::cpugate::detail::join(                   \
            CPUGATE_RECORD_HEAD_(schema),                                                  \
            ::cpugate::detail::traits<decltype(cpugate_kernel_)>::text, CPUGATE_RECORD_TAIL_); \
        ::cpugate::detail::add((registry), cpugate_record_.chars, (flags),                 \
                               std::move(cpugate_kernel_));                                \
    } while (0)

#undef CPUGATE_PLUGIN
#define CPUGATE_PLUGIN(registry)                                                      \
    static int cpugate_body_(cpugate_registry *);                                     \
    CPUGATE_EXPORT_ int cpugate_register(cpugate_registry *);                         \
    CPUGATE_EXPORT_ int cpugate_register(cpugate_registry *cpugate_registry_) {       \
        return ::cpugate::detail::guarded(cpugate_registry_,                          \
                                          [=] { return cpugate_body_(cpugate_registry_); }); \
    }                                                                                 \
    static int cpugate_body_(cpugate_registry *registry)

#endif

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
    void decline() {
        status_ = CPUGATE_DECLINED;
    }
    // Raise KernelError, as throwing does.
    void fail(const char *why) {
        status_ = cpugate_fail(call_, why);
    }
    void fail(const std::string &why) {
        fail(why.c_str());
    }
    int status() const {
        return status_;
    }

  private:
    cpugate_call *call_;
    int status_ = CPUGATE_OK;
};

namespace detail {

template <class T> decltype(auto) unbox(const cpugate_call &call, uint32_t index) {
    const cpugate_value &value = call.arguments[index];
    if constexpr (is_optional<T>) {
        return cpugate_is_given(&call, index) ? T(unbox<typename T::value_type>(call, index)) : T();
    } else if constexpr (is_array<T>) {
        return T(value.array);
    } else if constexpr (is_text<T>) {
        return T(value.str.data, static_cast<std::size_t>(value.str.length));
    } else if constexpr (is_handle<T>) {
        return *static_cast<T *>(value.handle.object);
    } else if constexpr (is_handle_pointer<T>) {
        return static_cast<T>(value.handle.object);
    } else if constexpr (is_struct<T>) {
        return T(*static_cast<const T *>(value.pointer));
    } else {
        T scalar;
        std::memcpy(static_cast<void *>(&scalar), &value, sizeof scalar);
        return scalar;
    }
}

template <class T> void release(void *object) {
    delete static_cast<T *>(object);
}

template <class T> void box(T value, destination to) {
    if constexpr (is_text<T>) {
        const auto length = static_cast<int64_t>(value.size());
        if (cpugate_allocate(to.call, to.index, 1, &length) == CPUGATE_OK) {
            value.copy(to.value->str.data, value.size());
        }
    } else if constexpr (is_unique_pointer<T>) {
        // A result that is set again must not leak the earlier object.
        T earlier(static_cast<typename T::pointer>(to.value->handle.object));
        to.value->handle = {value.release(), &release<typename T::element_type>};
    } else {
        std::memcpy(is_struct<T> ? to.value->pointer : to.value, &value, sizeof value);
    }
}

// Calls a kernel that returns R and takes A...
template <class R, class... A> struct shape {
    using Returned = typename returned<R>::types;
    static constexpr auto text = signature<R, A...>();
    static constexpr uint32_t argument_count = sizeof...(A) - result_parameters<A...>;
    static constexpr uint32_t result_count = result_parameters<A...> + std::tuple_size_v<Returned>;

    // `state` is the kernel's `context`, or nothing if it takes none.
    template <class F, class... Context>
    static void invoke(F &kernel, cpugate_call &call, Context &...state) {
        indexed(kernel, call, std::make_integer_sequence<uint32_t, sizeof...(A)>(), state...);
    }

    template <class F, uint32_t... I, class... Context>
    static void indexed(F &kernel, cpugate_call &call, std::integer_sequence<uint32_t, I...>,
                        Context &...state) {
        if constexpr (std::is_void_v<R>) {
            kernel(state..., parameter<A>(call, I)...);
        } else {
            box_returned(Returned(kernel(state..., parameter<A>(call, I)...)), call,
                         std::make_index_sequence<std::tuple_size_v<Returned>>());
        }
    }

    template <std::size_t... J>
    static void box_returned(Returned values, cpugate_call &call, std::index_sequence<J...>) {
        (box(std::move(std::get<J>(values)),
             result_at(call, uint32_t(result_parameters<A...> + J))),
         ...);
    }

    template <class T> static decltype(auto) parameter(cpugate_call &call, uint32_t index) {
        if constexpr (is_result<T>) {
            return T(result_at(call, index - argument_count));
        } else {
            return unbox<T>(call, index);
        }
    }

    static destination result_at(cpugate_call &call, uint32_t index) {
        if constexpr (result_count == 1) {
            return {&call, index, &call.result};
        } else {
            return {&call, index, &call.CPUGATE_SINCE_2_(results)[index]};
        }
    }
};

template <class T>
constexpr bool is_output =
    std::is_lvalue_reference_v<T> && !std::is_const_v<std::remove_reference_t<T>> &&
    !is_handle<std::decay_t<T>>;

template <class R, class... A> struct parameters : shape<std::decay_t<R>, std::decay_t<A>...> {
    static_assert(!(is_output<A> || ...),
                  "a kernel takes arguments by value or by const reference");
    static_assert(!(is_handle<std::remove_cv_t<A>> || ...),
                  "take a handle by reference; Python owns it");
    static constexpr bool takes_context = false;
};
template <class R, class... A> struct parameters<R, context &, A...> : parameters<R, A...> {
    static constexpr bool takes_context = true;
};

// Never defined: only their types are used, for a function, a lambda or a function object.
template <class R, class... A> parameters<R, A...> deduce(R (*)(A...));
template <class R, class C, class... A> parameters<R, A...> deduce(R (C::*)(A...));
template <class R, class C, class... A> parameters<R, A...> deduce(R (C::*)(A...) const);
template <class F> auto deduce(const F &) -> decltype(deduce(&F::operator()));

template <class F> using traits = decltype(deduce(std::declval<F>()));

// No exception may cross into the loader, which is C.
template <class Where, class Body> int guarded(Where *where, Body body) noexcept {
#if CPUGATE_EXCEPTIONS_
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
            traits<F>::invoke(kernel, *call, state);
        } else {
            traits<F>::invoke(kernel, *call);
        }
        return state.status();
    });
}

template <class F>
void add(cpugate_registry *registry, const char *record, uint32_t flags, F kernel) {
    static const char abi[] = CPUGATE_ABI_RECORD_;
    // Never freed: a plugin stays loaded, and a call may still be running at exit.
    registry->add(registry, abi, record, &trampoline<F>, new F(std::move(kernel)), flags);
}

template <class T> int construct(cpugate_registry *registry, void *place) noexcept {
    return guarded(registry, [place] {
        new (place) T();
        return int(CPUGATE_OK);
    });
}

// A plugin has one block of shared state, so a second type would lie on top of the first.
inline bool is_the_one_state_type(const void *tag) {
    static const void *first = tag;
    return tag == first;
}

} // namespace detail

#if CPUGATE_ABI_VERSION >= 2
// The one T that all builds of this plugin share in a process. The first to ask constructs it, and
// it is never destroyed. If that fails, this throws; without exceptions, it returns nullptr.
template <class T> T *shared_state(cpugate_registry *registry) {
    static_assert(alignof(T) <= 64, "shared state is aligned to 64 bytes");
    static char tag;
    // No type has the size 0, which makes the loader refuse the plugin and say why.
    size_t size = detail::is_the_one_state_type(&tag) ? sizeof(T) : 0;
    void *state = cpugate_shared_state(registry, size, &detail::construct<T>);
    if (!state) {
        detail::abandon();
    }
    return static_cast<T *>(state);
}
#endif

} // namespace CPUGATE_LOCAL_ v1
} // namespace cpugate

#undef CPUGATE_REGISTER_
#define CPUGATE_REGISTER_(registry, schema, flags, ...)                                            \
    do {                                                                                           \
        auto cpugate_kernel_ = __VA_ARGS__;                                                        \
        static constexpr auto cpugate_record_ = ::cpugate::detail::join(                           \
            CPUGATE_RECORD_HEAD_(schema),                                                          \
            ::cpugate::detail::traits<decltype(cpugate_kernel_)>::text, CPUGATE_RECORD_TAIL_);     \
        ::cpugate::detail::add((registry), cpugate_record_.chars, (flags),                         \
                               std::move(cpugate_kernel_));                                        \
    } while (0)

#undef CPUGATE_PLUGIN
#define CPUGATE_PLUGIN(registry)                                                                   \
    static int cpugate_body_(cpugate_registry *);                                                  \
    CPUGATE_EXPORT_ int cpugate_register(cpugate_registry *);                                      \
    CPUGATE_EXPORT_ int cpugate_register(cpugate_registry *cpugate_registry_) {                    \
        return ::cpugate::detail::guarded(cpugate_registry_,                                       \
                                          [=] { return cpugate_body_(cpugate_registry_); });       \
    }                                                                                              \
    static int cpugate_body_(cpugate_registry *registry)

#endif

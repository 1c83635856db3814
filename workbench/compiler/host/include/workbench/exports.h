// Makes a source's host functions callable from Python. It is included ahead of the source.
#pragma once

#include <exception>
#include <type_traits>
#include <utility>

#include <workbench/older_cuda.h>

#if __cplusplus >= 201703L
namespace workbench {

// As `Kind` in exports.py.
enum : int { kUnsupported, kVoid, kValue, kPointer, kStream, kTensor, kOptionalTensor, kIntegers, kTensors };

// What a call returned or threw. With `shared`, Python takes tensors over; otherwise it copies them.
struct Results {
    unsigned long shared, size;
    char data[1 << 14];

    void append(const void* bytes, unsigned long count) {
        if (size + count <= sizeof data) __builtin_memcpy(data + size, bytes, count);
        size += count;
    }
};

// Python reads a signature from the name of `describe` in the object's symbol table.
template <int Kind, int Size, class T = void> struct Type {};
template <int Number, class... Types> void describe() {}

// How a type crosses: `get` makes it from Python's bytes, and `put` returns it.
template <class T, class = void> struct Crossing {
    using type = Type<kUnsupported, 0>;
};

template <> struct Crossing<void> {
    using type = Type<kVoid, 0>;
};

template <class T, bool = std::is_enum_v<T>> struct Stored { using type = T; };
template <class T> struct Stored<T, true> { using type = std::underlying_type_t<T>; };

template <class T> struct Bytes {
    static T& get(void* bytes) { return *static_cast<T*>(bytes); }
    static void put(const T& value, Results& results) { results.append(&value, sizeof value); }
};

template <class T>
struct Crossing<T, std::enable_if_t<std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> && !std::is_array_v<T>>>
    : Bytes<T> {
    using type = Type<kValue, sizeof(T), typename Stored<T>::type>;
};

template <class T> struct Crossing<T*, std::enable_if_t<!std::is_function_v<T>>> : Bytes<T*> {
    using type = Type<std::is_same_v<T*, cudaStream_t> ? kStream : kPointer, 8, std::remove_all_extents_t<T>*>;
};

// A reference to a number is an output, which Python would never see.
template <class T, class = void> struct Parameter : Crossing<std::remove_cv_t<std::remove_reference_t<T>>> {};
template <class T> struct Parameter<T&, std::enable_if_t<std::is_arithmetic_v<T> && !std::is_const_v<T>>> {
    using type = Type<kUnsupported, 0>;
};

template <class T> constexpr bool crosses = !std::is_same_v<typename Parameter<T>::type, Type<kUnsupported, 0>>;

struct Export {
    void (*thunk)(void**, Results&);
    void (*volatile description)();
};
static Export exports[1024];

template <class Function, class... Types, unsigned long... Index>
void invoke(Function& function, void** arguments, Results& results, std::index_sequence<Index...>) {
    using Result = std::decay_t<std::invoke_result_t<Function&, Types...>>;
    auto call = [&](auto&&... values) -> Result { return function(static_cast<Types&&>(values)...); };
    if constexpr (std::is_void_v<Result> || !crosses<Result>) {
        call(Parameter<Types>::get(arguments[Index])...);
    } else {
        Crossing<Result>::put(call(Parameter<Types>::get(arguments[Index])...), results);
    }
}

// `like` has the parameters of the function that `function` calls, so an overloaded name is no obstacle.
template <int Number, class Any, class... Types, class Function> int add(Any (*like)(Types...), Function function) {
    if constexpr ((crosses<Types> && ...)) {
        static Function kept = function;
        using Result = std::decay_t<std::invoke_result_t<Function&, Types...>>;
        exports[Number].thunk = [](void** arguments, Results& results) {
            workbench::invoke<Function, Types...>(kept, arguments, results, std::index_sequence_for<Types...>());
        };
        exports[Number].description =
            describe<Number, typename Crossing<Result>::type, typename Parameter<Types>::type...>;
    } else {
        exports[Number].description = describe<Number, Type<kVoid, 0>, typename Parameter<Types>::type...>;
    }
    return Number;
}

}  // namespace workbench

// Gives 1 if the function threw, and then `results` holds the message.
extern "C" int workbench_call(int number, void** arguments, workbench::Results* results) {
    try {
        results->size = 0;
        workbench::exports[number].thunk(arguments, *results);
        return 0;
    } catch (const std::exception& error) {
        results->size = 0;
        for (const char* at = error.what(); *at && results->size < sizeof results->data; ++at) results->append(at, 1);
    } catch (...) {
        results->size = 0;
    }
    return 1;
}

#define WORKBENCH_EXPORT(number, name, parameters)                                          \
    void workbench_like_##number parameters;                                                \
    [[maybe_unused]] static int workbench_export_##number = ::workbench::add<number>(       \
        decltype(&workbench_like_##number)(), [](auto&&... workbench_values) -> decltype(auto) { \
            return name(static_cast<decltype(workbench_values)>(workbench_values)...);      \
        })
#define WORKBENCH_EXPORT_NAMED(number, ...) \
    [[maybe_unused]] static int workbench_export_##number = ::workbench::add<number>(&__VA_ARGS__, &__VA_ARGS__)
#else
#define WORKBENCH_EXPORT(...) static_assert(true, "")
#define WORKBENCH_EXPORT_NAMED(...) static_assert(true, "")
#endif

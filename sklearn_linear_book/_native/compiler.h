/* Every compiler extension that the kernels use, each beside its form in standard C.
   Defining LINEAR_BOOK_PORTABLE selects the standard forms, which MSVC always gets. */
#ifndef LINEAR_BOOK_COMPILER_H
#define LINEAR_BOOK_COMPILER_H

#if defined(__GNUC__) && !defined(LINEAR_BOOK_PORTABLE)
#define HAS_GNU_EXTENSIONS
#endif

#ifdef _MSC_VER
#define RESTRICT __restrict
#else
#define RESTRICT restrict
#endif

#ifdef HAS_GNU_EXTENSIONS
#define INLINE static inline __attribute__((always_inline))
#define PREFETCH(address) __builtin_prefetch(address)
#else
#define INLINE static inline
#define PREFETCH(address) ((void)(address))
#endif

/* A short loop of fixed length that should become vector instructions. GCC would unroll
   it first, and then often leave it scalar. */
#if defined(HAS_GNU_EXTENSIONS) && !defined(__clang__)
#define FOR_LANES(lane, n)                                                             \
    _Pragma("GCC unroll 1") for (int lane = 0; lane < (n); lane++)
#else
#define FOR_LANES(lane, n) for (int lane = 0; lane < (n); lane++)
#endif

/* Before a loop, this lets the compiler reorder the named sums, and so vectorise them.
   It needs -fopenmp-simd, which brings no threads and no library. */
#ifdef HAS_GNU_EXTENSIONS
#define PRAGMA(text) _Pragma(#text)
#define SUM_IN_ANY_ORDER(...) PRAGMA(omp simd reduction(+ : __VA_ARGS__))
#else
#define SUM_IN_ANY_ORDER(...)
#endif

/* The vector instructions beyond the baseline that get their own copy of a loop. To test
   or time a narrower copy on any processor, define LINEAR_BOOK_VECTOR_BYTES as 32 or 16. */
#if defined(HAS_GNU_EXTENSIONS) && defined(__x86_64__)
#define HAS_WIDER_COPIES
#ifndef LINEAR_BOOK_VECTOR_BYTES
#define LINEAR_BOOK_VECTOR_BYTES 64
#endif
#define FOR_AVX2 __attribute__((target("avx2,fma")))
#define FOR_AVX512 __attribute__((target("avx512f,avx512dq,avx512vl,avx512bw,fma")))
#define RUNS_AVX2                                                                      \
    (LINEAR_BOOK_VECTOR_BYTES >= 32 && __builtin_cpu_supports("avx2") &&               \
     __builtin_cpu_supports("fma"))
/* The first processors with AVX-512 lower their clock for it. They lack VBMI, which no
   loop uses, while each processor that has it also has the four sets above. */
#define RUNS_AVX512                                                                    \
    (LINEAR_BOOK_VECTOR_BYTES >= 64 && __builtin_cpu_supports("avx512vbmi"))
#endif

/* VECTORISED(name, (parameters), (arguments)) { body } defines a function without a
   result. On x86-64 its body is compiled for the baseline processor, for AVX2 and for
   AVX-512, and each call runs the widest copy that the processor supports. The body is
   a plain loop, so each copy gets vectors of its own width. What it calls must be
   INLINE. */
#ifdef HAS_WIDER_COPIES
#define VECTORISED(name, parameters, arguments)                                        \
    INLINE void name##_body parameters;                                                \
    FOR_AVX2 static void name##_avx2 parameters { name##_body arguments; }             \
    FOR_AVX512 static void name##_avx512 parameters { name##_body arguments; }         \
    static inline void name parameters {                                               \
        if (RUNS_AVX512)                                                               \
            name##_avx512 arguments;                                                   \
        else if (RUNS_AVX2)                                                            \
            name##_avx2 arguments;                                                     \
        else                                                                           \
            name##_body arguments;                                                     \
    }                                                                                  \
    INLINE void name##_body parameters
#else
#define VECTORISED(name, parameters, arguments) static inline void name parameters
#endif

/* WITH_VECTORS(name, (parameters), (arguments), body) is for a loop that compilers do
   not vectorise well by themselves. In its body, a `Vector` is as many doubles as a
   register holds: four with AVX2, two without, and one in standard C. It needs no more
   alignment than a double, and may alias an array of doubles. `Floats` is the same for
   single precision. */
#define LANES ((int)(sizeof(Vector) / sizeof(double)))
#define FLOAT_LANES ((int)(sizeof(Floats) / sizeof(float)))
#ifdef HAS_GNU_EXTENSIONS
#define VECTOR_OF(bytes)                                                               \
    typedef double Vector                                                              \
        __attribute__((vector_size(bytes), aligned(8), may_alias, unused));            \
    typedef float Floats                                                               \
        __attribute__((vector_size(bytes), aligned(4), may_alias, unused))
#else
#define VECTOR_OF(bytes)                                                               \
    typedef double Vector;                                                             \
    typedef float Floats
#endif
#ifdef HAS_WIDER_COPIES
#define WITH_VECTORS(name, parameters, arguments, ...)                                 \
    FOR_AVX2 static void name##_avx2 parameters {                                      \
        VECTOR_OF(32);                                                                 \
        __VA_ARGS__                                                                    \
    }                                                                                  \
    static inline void name parameters {                                               \
        VECTOR_OF(16);                                                                 \
        if (RUNS_AVX2)                                                                 \
            name##_avx2 arguments;                                                     \
        else __VA_ARGS__                                                               \
    }
/* The same with a copy for AVX-512, for a body that can fill vectors of 64 bytes. */
#define WITH_WIDE_VECTORS(name, parameters, arguments, ...)                            \
    WITH_VECTORS(name##_narrow, parameters, arguments, __VA_ARGS__)                    \
    FOR_AVX512 static void name##_avx512 parameters {                                  \
        VECTOR_OF(64);                                                                 \
        __VA_ARGS__                                                                    \
    }                                                                                  \
    static inline void name parameters {                                               \
        if (RUNS_AVX512)                                                               \
            name##_avx512 arguments;                                                   \
        else                                                                           \
            name##_narrow arguments;                                                   \
    }
#else
#define WITH_VECTORS(name, parameters, arguments, ...)                                 \
    static inline void name parameters {                                               \
        VECTOR_OF(16);                                                                 \
        __VA_ARGS__                                                                    \
    }
#define WITH_WIDE_VECTORS WITH_VECTORS
#endif

#endif

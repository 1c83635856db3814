#include "corpus.cuh"

#define MODES(f, ...) f##_rn(__VA_ARGS__), f##_rz(__VA_ARGS__), f##_ru(__VA_ARGS__), f##_rd(__VA_ARGS__)

//: x=edges*3 y=*24
KERNEL fp32_rounding(const float* x, float* y) {
    float a = in(x, 0), b = in(x, 1), c = in(x, 2);
    out(y, MODES(__fadd, a, b), MODES(__fmul, a, b), MODES(__fmaf, a, b, c), MODES(__fdiv, a, b), MODES(__fsqrt, a),
        MODES(__frcp, a));
}

//: x=edges*3 y=*24
KERNEL fp64_rounding(const double* x, double* y) {
    double a = in(x, 0), b = in(x, 1), c = in(x, 2);
    out(y, MODES(__dadd, a, b), MODES(__dmul, a, b), MODES(__fma, a, b, c), MODES(__ddiv, a, b), MODES(__dsqrt, a),
        MODES(__drcp, a));
}

//: x=normal*2 y=*6
KERNEL fma_cancellation(const double* x, double* y) {
    double a = in(x, 0), b = in(x, 1);
    float p = a, q = b;
    out(y, fma(a, b, -(a * b)), fmaf(p, q, -(p * q)), MODES(__fsub, p, p));
}

//: x=edges*3 y=*8
KERNEL flush_and_saturate(const float* x, float* y) {
    float a = in(x, 0), b = in(x, 1), c = in(x, 2), r[7];
    asm("add.rn.ftz.f32 %0, %1, %2;" : "=f"(r[0]) : "f"(a), "f"(b));
    asm("mul.rn.ftz.f32 %0, %1, %2;" : "=f"(r[1]) : "f"(a), "f"(b));
    asm("fma.rn.ftz.sat.f32 %0, %1, %2, %3;" : "=f"(r[2]) : "f"(a), "f"(b), "f"(c));
    asm("min.ftz.f32 %0, %1, %2;" : "=f"(r[3]) : "f"(a), "f"(b));
    asm("abs.ftz.f32 %0, %1;" : "=f"(r[4]) : "f"(a));
    asm("set.lt.ftz.f32.f32 %0, %1, %2;" : "=f"(r[5]) : "f"(a), "f"(b));
    asm("slct.f32.f32 %0, %1, %2, %3;" : "=f"(r[6]) : "f"(a), "f"(b), "f"(c));
    out(y, __saturatef(a), r[0], r[1], r[2], r[3], r[4], r[5], r[6]);
}

//: x=edges*2 y=*12
KERNEL fp32_comparisons(const float* x, int* y) {
    float a = in(x, 0), b = in(x, 1);
    out(y, a < b, a <= b, a == b, a != b, !(a < b), !(a >= b), a < b || a > b, isnan(a), isinf(a), isfinite(a),
        signbit(a) != 0, isnan(a) || isnan(b));
}

//: x=edges*2 y=*10
KERNEL fp32_whole_numbers(const float* x, float* y) {
    float a = in(x, 0), b = in(x, 1);
    out(y, floorf(a), ceilf(a), truncf(a), rintf(a), roundf(a), fminf(a, b), fmaxf(a, b), copysignf(a, b), fabsf(a),
        fminf(a, -a));
}

//: x=edges*2 y=*12
KERNEL fp64_whole_numbers(const double* x, double* y) {
    double a = in(x, 0), b = in(x, 1);
    out(y, floor(a), ceil(a), trunc(a), rint(a), round(a), fmin(a, b), fmax(a, b), fmax(a, -a),
        MODES(__double2float, a));
}

//: x=edges*1 y=*10
KERNEL fp32_to_integers(const float* x, i64* y) {
    float a = in(x, 0);
    out(y, MODES(__float2int, a), __float2uint_rn(a), __float2uint_rd(a), __float2ll_rn(a), __float2ll_ru(a),
        __float2ull_rz(a), __float2ull_ru(a));
}

//: x=edges*1 y=*10
KERNEL fp64_to_integers(const double* x, i64* y) {
    double a = in(x, 0);
    out(y, MODES(__double2int, a), __double2uint_rn(a), __double2uint_rd(a), __double2ll_rn(a), __double2ll_ru(a),
        __double2ull_rz(a), __double2ull_ru(a));
}

//: x=edges*1 y=*20
KERNEL integers_to_floats(const i64* x, double* y) {
    i64 a = in(x, 0);
    out(y, MODES(__int2float, a), MODES(__ll2float, a), MODES(__ull2float, a), MODES(__ll2double, a),
        MODES(__ull2double, a));
}

//: x=positive*1 y=*10 relative=1e-6 modelled
KERNEL fp32_approximations(const float* x, float* y) {
    float a = in(x, 0), r[5];
    asm("ex2.approx.f32 %0, %1;" : "=f"(r[0]) : "f"(a));
    asm("rcp.approx.f32 %0, %1;" : "=f"(r[1]) : "f"(a));
    asm("sqrt.approx.f32 %0, %1;" : "=f"(r[2]) : "f"(a));
    asm("div.full.f32 %0, %1, %2;" : "=f"(r[3]) : "f"(3.0f), "f"(a));
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(r[4]) : "f"(a));
    out(y, r[0], r[1], r[2], r[3], r[4], __expf(a), __fdividef(7.0f, a), rsqrtf(a), __logf(a + 2), __frsqrt_rn(a));
}

//: x=normal*1 y=*4 absolute=2e-5 modelled
KERNEL fp32_fast_trigonometry(const float* x, float* y) {
    float a = in(x, 0), hyperbolic;
    asm("tanh.approx.f32 %0, %1;" : "=f"(hyperbolic) : "f"(a));
    out(y, __sinf(a), __cosf(a), __log2f(fabsf(a)), hyperbolic);
}

//: x=positive*1 y=*4 absolute=2e-6 modelled
KERNEL fp32_fast_trigonometry_far_out(const float* x, float* y) {
    float a = in(x, 0);
    out(y, __sinf(30 * a), __cosf(-30 * a), __sinf(5000 * a), __cosf(5000 * a));
}

//: x=positive*1 y=*3 relative=2e-6 modelled
KERNEL fp64_approximations(const double* x, double* y) {
    double a = in(x, 0), r[3];
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(r[0]) : "d"(a));
    asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(r[1]) : "d"(a));
    asm("rsqrt.approx.f64 %0, %1;" : "=d"(r[2]) : "d"(a));
    out(y, r[0], r[1], r[2]);
}

//: x=positive*2 y=*14 relative=1e-6 modelled
KERNEL fp32_library(const float* x, float* y) {
    float a = in(x, 0), b = in(x, 1);
    out(y, expf(a), logf(a), sinf(a), cosf(a * 1e9f), tanf(a), tanhf(a), powf(a, b), erff(a), atan2f(a, b), cbrtf(a),
        fmodf(a * 100, b), log1pf(a), hypotf(a, b), ldexpf(a, id() - 30));
}

//: x=positive*2 y=*12 relative=1e-15 modelled
KERNEL fp64_library(const double* x, double* y) {
    double a = in(x, 0), b = in(x, 1), s, c;
    sincos(a * 1e12, &s, &c);
    out(y, exp(a), log(a), sin(a), s, c, pow(a, b), erf(a), atan2(a, b), rsqrt(a), fmod(a * 100, b), log2(a), sinpi(a));
}

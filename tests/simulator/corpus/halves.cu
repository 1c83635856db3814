#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include "corpus.cuh"

//: x=edges*3 y=*12
KERNEL fp16_arithmetic(const __half* x, __half* y) {
    __half a = in(x, 0), b = in(x, 1), c = in(x, 2);
    out(y, __hadd_rn(a, b), __hsub_rn(a, b), __hmul_rn(a, b), __hfma(a, b, c), __hfma_sat(a, b, c), __hneg(a), __habs(a),
        __hmin(a, b), __hmax_nan(a, b), hfloor(a), a < b ? a : c, __hgeu(a, b) ? b : c);
}

//: x=edges*3 y=*10
KERNEL bf16_arithmetic(const __nv_bfloat16* x, __nv_bfloat16* y) {
    __nv_bfloat16 a = in(x, 0), b = in(x, 1), c = in(x, 2);
    out(y, __hadd_rn(a, b), __hsub_rn(a, b), __hmul_rn(a, b), __hneg(a), __habs(a), __hmin(a, b), __hmax_nan(a, b),
        hceil(a), a < b ? a : c, __hneu(a, b) ? b : c);
}

template <class Pair, class T>
__device__ void pairs(const T* x, T* y) {
    Pair a = {in(x, 0), in(x, 1)}, b = {in(x, 2), in(x, 3)};
    Pair r[] = {__hadd2_rn(a, b), __hmul2_rn(a, b), __hmax2(a, b), __hlt2(a, b), __hneg2(__lowhigh2highlow(a))};
    out(y, r[0].x, r[0].y, r[1].x, r[1].y, r[2].x, r[2].y, r[3].x, r[3].y, r[4].x, r[4].y, (float)__hbgt2(a, b),
        (float)(__hle2_mask(a, b) >> 15 & 3));
}

//: x=edges*4 y=*12
KERNEL fp16_pairs(const __half* x, __half* y) { pairs<__half2>(x, y); }

//: x=edges*4 y=*12
KERNEL bf16_pairs(const __nv_bfloat16* x, __nv_bfloat16* y) { pairs<__nv_bfloat162>(x, y); }

#if __CUDA_ARCH__ >= 800
//: x=normal*6 y=*6
KERNEL fused_pairs(const float* x, float* y) {
    __half2 h[3];
    __nv_bfloat162 b[3];
    for (int i = 0; i < 3; ++i) {
        h[i] = __floats2half2_rn(in(x, i), in(x, i + 3));
        b[i] = __floats2bfloat162_rn(in(x, i), in(x, i + 3));
    }
    __half2 p = __hfma2(h[0], h[1], h[2]), r = __hfma2_relu(h[0], h[1], h[2]);
    __nv_bfloat162 q = __hfma2(b[0], b[1], b[2]);
    out(y, p.x, p.y, q.x, q.y, r.x, r.y);
}

//: x=edges*1 y=*1
KERNEL tf32_conversion(const float* x, float* y) {
    u32 rounded;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(in(x, 0)));
    out(y, __uint_as_float(rounded));
}
#endif

//: x=edges*1 y=*12
KERNEL narrowing(const float* x, float* y) {
    float a = in(x, 0);
    out(y, __float2half_rn(a), __float2half_rz(a), __float2half_ru(a), __float2half_rd(a), __float2bfloat16_rn(a),
        __float2bfloat16_rz(a), __float2bfloat16_ru(a), __float2bfloat16_rd(a), __double2half(a * 1.1),
        __double2bfloat16(a * 1.1), __int2half_rn(id() * 1237), __half2int_rd(__float2half(a)));
}

//: x=edges*2 y=*4
KERNEL fp8_conversions(const float* x, float* y) {
    float2 pair = {in(x, 0), in(x, 1)};
    __half2 p = __nv_cvt_fp8x2_to_halfraw2(__nv_fp8x2_e4m3(pair).__x, __NV_E4M3);
    __half2 q = __nv_cvt_fp8x2_to_halfraw2(__nv_fp8x2_e5m2(pair).__x, __NV_E5M2);
    out(y, p.x, p.y, q.x, q.y);
}

//: x=positive*2 y=*6 relative=1e-3 modelled
KERNEL fp16_library(const __half* x, __half* y) {
    __half a = in(x, 0), b = in(x, 1);
    out(y, hexp(a), hsqrt(a), hrcp(a), a / b, hlog(a + __half(2)), h2exp2(__half2(a, b)).y);
}

#include "corpus.cuh"

//: x=edges*3 y=*12
KERNEL int32_arithmetic(const int* x, int* y) {
    int a = in(x, 0), b = in(x, 1), c = in(x, 2);
    u32 p = a, q = b;
    out(y, p + q, p - q, p * q, p * q + c, __mulhi(a, b), __umulhi(p, q), min(a, b), max(p, q), abs(a | 1),
        __sad(a, b, c), __usad(p, q, c), __hadd(a, b));
}

//: x=edges*3 y=*9
KERNEL int64_arithmetic(const i64* x, i64* y) {
    i64 a = in(x, 0), b = in(x, 1);
    u64 p = a, q = b;
    out(y, p + q, p * q + in(x, 2), __mul64hi(a, b), __umul64hi(p, q), min(a, b), max(p, q), llabs(a | 1),
        (i64)(int)a * (int)b, (u64)(u32)a * (u32)b);
}

//: x=edges*2 y=*8
KERNEL division32(const int* x, int* y) {
    int a = in(x, 0) | 1, b = in(x, 1) >> (id() & 31);
    b += b == 0;
    out(y, a / b, a % b, (u32)a / (u32)b, (u32)a % (u32)b, a / 7, a % 10, (u32)a / 1000, a / -16);
}

//: x=edges*2 y=*6
KERNEL division64(const i64* x, i64* y) {
    i64 a = in(x, 0) | 1, b = in(x, 1) >> (id() & 63);
    b += b == 0;
    out(y, a / b, a % b, (u64)a / (u64)b, (u64)a % (u64)b, a / 1000003, (u64)a % 97);
}

//: x=edges*2 y=*8
KERNEL narrow_integers(const short* x, short* y) {
    short a = in(x, 0), b = in(x, 1);
    signed char s = a;
    unsigned char u = b;
    out(y, a * b, a >> (b & 15), (unsigned short)a >> (b & 15), s * u, s >> 2, a < b ? s : u, a / (u + 1), s % 5);
}

//: x=edges*2 y=*4
KERNEL multiply24(const int* x, int* y) {
    int a = in(x, 0), b = in(x, 1), high, saturated;
    asm("mul24.hi.s32 %0, %1, %2;" : "=r"(high) : "r"(a << 8 >> 8), "r"(b << 8 >> 8));
    asm("add.sat.s32 %0, %1, %2;" : "=r"(saturated) : "r"(a), "r"(b));
    out(y, __mul24(a, b), __umul24(a, b), high, saturated);
}

//: x=edges*4 y=*6
KERNEL int128(const u64* x, u64* y) {
    typedef unsigned __int128 u128;
    u128 a = (u128)in(x, 0) << 64 | in(x, 1), b = (u128)in(x, 2) << 64 | in(x, 3);
    out(y, a + b, (a + b) >> 64, a - b, (a - b) >> 64, a * b, a * b >> 64);
}

//: x=edges*4 y=*6
KERNEL carry_chain(const u32* x, u32* y) {
    u32 a = in(x, 0), b = in(x, 1), c = in(x, 2), d = in(x, 3), r[6];
    asm("mad.lo.cc.u32 %0, %6, %7, %8; madc.hi.cc.u32 %1, %6, %7, %9; addc.u32 %2, 0, 0;"
        "sub.cc.u32 %3, %6, %7; subc.cc.u32 %4, %8, %9; subc.u32 %5, 0, 0;"
        : "=&r"(r[0]), "=&r"(r[1]), "=&r"(r[2]), "=&r"(r[3]), "=&r"(r[4]), "=&r"(r[5])
        : "r"(a), "r"(b), "r"(c), "r"(d));
    out(y, r[0], r[1], r[2], r[3], r[4], r[5]);
}

//: x=edges*1 y=*9
KERNEL bit_counts(const u64* x, u64* y) {
    u64 a = in(x, 0) >> (id() & 63);
    out(y, __popc(a), __popcll(a), __clz(a), __clzll(a), __ffs(a), __ffsll(a), __brev(a), __brevll(a),
        __fns(a, id() & 31, id() % 7 - 3));
}

//: x=edges*3 y=*10
KERNEL shifts(const u32* x, u32* y) {
    u32 a = in(x, 0), b = in(x, 1), n = in(x, 2) % 70, left, right, arithmetic;
    asm("shl.b32 %0, %3, %4; shr.u32 %1, %3, %4; shr.s32 %2, %3, %4;"
        : "=&r"(left), "=&r"(right), "=&r"(arithmetic) : "r"(a), "r"(n));
    out(y, left, right, arithmetic, __funnelshift_l(a, b, n), __funnelshift_lc(a, b, n), __funnelshift_r(a, b, n),
        __funnelshift_rc(a, b, n), a << (n & 31) | a >> (-n & 31), ((u64)a << 32 | b) >> (n & 63), ~a & b ^ n);
}

//: x=edges*4 y=*9
KERNEL bit_fields(const u32* x, u32* y) {
    u32 a = in(x, 0), b = in(x, 1), start = in(x, 2) % 40, length = in(x, 3) % 40, r[9];
    asm("bfe.u32 %0, %1, %2, %3;" : "=r"(r[0]) : "r"(a), "r"(start), "r"(length));
    asm("bfe.s32 %0, %1, %2, %3;" : "=r"(r[1]) : "r"(a), "r"(start), "r"(length));
    asm("bfi.b32 %0, %1, %2, %3, %4;" : "=r"(r[2]) : "r"(a), "r"(b), "r"(start), "r"(length));
    asm("bfind.s32 %0, %1;" : "=r"(r[3]) : "r"(a));
    asm("bfind.shiftamt.u32 %0, %1;" : "=r"(r[4]) : "r"(a));
    asm("lop3.b32 %0, %1, %2, %3, 0xCA;" : "=r"(r[5]) : "r"(a), "r"(b), "r"(start));
    asm("bmsk.clamp.b32 %0, %1, %2;" : "=r"(r[6]) : "r"(start), "r"(length));
    asm("szext.clamp.s32 %0, %1, %2;" : "=r"(r[7]) : "r"(a), "r"(length));
    asm("szext.wrap.u32 %0, %1, %2;" : "=r"(r[8]) : "r"(a), "r"(length));
    out(y, r[0], r[1], r[2], r[3], r[4], r[5], r[6], r[7], r[8]);
}

//: x=bits*3 y=*8
KERNEL byte_permutes(const u32* x, u32* y) {
    u32 a = in(x, 0), b = in(x, 1), c = in(x, 2), r[7];
#define PERMUTE(i, mode) asm("prmt.b32" mode " %0, %1, %2, %3;" : "=r"(r[i]) : "r"(a), "r"(b), "r"(c))
    PERMUTE(0, ""); PERMUTE(1, ".f4e"); PERMUTE(2, ".b4e"); PERMUTE(3, ".rc8");
    PERMUTE(4, ".ecl"); PERMUTE(5, ".ecr"); PERMUTE(6, ".rc16");
    out(y, __byte_perm(a, b, c), r[0], r[1], r[2], r[3], r[4], r[5], r[6]);
}

//: x=edges*3 y=*5
KERNEL packed_dot_products(const int* x, int* y) {
    int a = in(x, 0), b = in(x, 1), c = in(x, 2), r[5];
#define DOT(i, name) asm(name " %0, %1, %2, %3;" : "=r"(r[i]) : "r"(a), "r"(b), "r"(c))
    DOT(0, "dp4a.s32.s32"); DOT(1, "dp4a.u32.u32"); DOT(2, "dp4a.u32.s32");
    DOT(3, "dp2a.lo.s32.s32"); DOT(4, "dp2a.hi.u32.u32");
    out(y, r[0], r[1], r[2], r[3], r[4]);
}

//: x=edges*3 y=*14
KERNEL simd_in_a_word(const u32* x, u32* y) {
    u32 a = in(x, 0), b = in(x, 1), c = in(x, 2);
    out(y, __vadd4(a, b), __vaddss4(a, b), __vsubus2(a, b), __vabsdiffu4(a, b), __vabsdiffs2(a, b), __vsadu4(a, b),
        __vavgs4(a, b), __vmaxs2(a, b), __vminu4(a, b), __vcmpgtu4(a, b), __vsetlts2(a, b), __vneg2(a),
        __vimax3_s32_relu(a, b, c), __viaddmin_s16x2(a, b, c));
}

//: x=edges*2 y=*4
KERNEL integer_saturation(const int* x, int* y) {
    int a = in(x, 0) >> (id() & 31), b = in(x, 1) >> (id() & 31), r[4];
    asm("cvt.sat.s8.s32 %0, %1;" : "=r"(r[0]) : "r"(a));
    asm("cvt.sat.u16.s32 %0, %1;" : "=r"(r[1]) : "r"(a));
    asm("cvt.pack.sat.s16.s32 %0, %1, %2;" : "=r"(r[2]) : "r"(a), "r"(b));
    asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %3;" : "=r"(r[3]) : "r"(a), "r"(b), "r"(id()));
    out(y, r[0], r[1], r[2], r[3]);
}

//: x=edges*1 y=*4 modelled
KERNEL division_by_zero(const int* x, int* y) {
    int a = in(x, 0), zero = y[id()], r[4];
    asm("div.s32 %0, %4, %5; rem.s32 %1, %4, %5; div.u32 %2, %4, %5; rem.u32 %3, %4, %5;"
        : "=&r"(r[0]), "=&r"(r[1]), "=&r"(r[2]), "=&r"(r[3]) : "r"(a), "r"(zero));
    out(y, r[0], r[1], r[2], r[3]);
}

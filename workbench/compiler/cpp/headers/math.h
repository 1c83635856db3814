// <math.h> for NVRTC. The functions are built in; this adds the constants, and the names in std.
#pragma once

#ifndef INFINITY
#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#endif
#ifndef NAN
#define NAN __builtin_bit_cast(float, 0x7fc00000)
#endif
#ifndef HUGE_VAL
#define HUGE_VAL __builtin_bit_cast(double, 0x7ff0000000000000LL)
#define HUGE_VALF __builtin_bit_cast(float, 0x7f800000)
#endif

#ifndef M_PI
#define M_E 2.71828182845904523536
#define M_LOG2E 1.44269504088896340736
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#endif

namespace std {
using ::acos; using ::acosf; using ::acosh; using ::acoshf; using ::asin; using ::asinf;
using ::asinh; using ::asinhf; using ::atan; using ::atanf; using ::atan2; using ::atan2f;
using ::atanh; using ::atanhf; using ::cbrt; using ::cbrtf; using ::ceil; using ::ceilf;
using ::copysign; using ::copysignf; using ::cos; using ::cosf; using ::cosh; using ::coshf;
using ::erf; using ::erff; using ::erfc; using ::erfcf; using ::exp; using ::expf;
using ::exp2; using ::exp2f; using ::expm1; using ::expm1f; using ::fabs; using ::fabsf;
using ::fdim; using ::fdimf; using ::floor; using ::floorf; using ::fma; using ::fmaf;
using ::fmax; using ::fmaxf; using ::fmin; using ::fminf; using ::fmod; using ::fmodf;
using ::frexp; using ::frexpf; using ::hypot; using ::hypotf; using ::ilogb; using ::ilogbf;
using ::ldexp; using ::ldexpf; using ::lgamma; using ::lgammaf; using ::llrint; using ::llrintf;
using ::llround; using ::llroundf; using ::log; using ::logf; using ::log10; using ::log10f;
using ::log1p; using ::log1pf; using ::log2; using ::log2f; using ::logb; using ::logbf;
using ::lrint; using ::lrintf; using ::lround; using ::lroundf; using ::modf; using ::modff;
using ::nearbyint; using ::nearbyintf; using ::nextafter; using ::nextafterf; using ::pow; using ::powf;
using ::remainder; using ::remainderf; using ::remquo; using ::remquof; using ::rint; using ::rintf;
using ::round; using ::roundf; using ::scalbn; using ::scalbnf; using ::sin; using ::sinf;
using ::sinh; using ::sinhf; using ::sqrt; using ::sqrtf; using ::tan; using ::tanf;
using ::tanh; using ::tanhf; using ::tgamma; using ::tgammaf; using ::trunc; using ::truncf;
using ::abs; using ::isfinite; using ::isinf; using ::isnan; using ::signbit;
}  // namespace std

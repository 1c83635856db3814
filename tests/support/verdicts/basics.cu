// Each kernel is several: `variant` picks a right way to compute its result, or a mistake.
enum Variant {
    PLAIN, BASE_TWO, TANH_GELU, NARROW_ARITHMETIC, SERIAL,
    ZERO_BELOW_8, GARBAGE_BELOW_0, PLUS_4000, MINUS_1, CLAMPED_AT_0, ZERO_BELOW_MINUS_15, PLUS_A_MILLIONTH,
    NARROWED, ZERO_SMALL, EPSILON_IN_SUM, SKIPS_LAST, N_MINUS_1, NO_EPSILON, ZERO_TAIL, SIGMOID_GELU,
    EXCLUSIVE, SHORT_CARRY, ZERO_SCORES, WRONG_SCALE, ONE_PASS,
};

__global__ void exp_map(const T* x, T* y, int n, int variant) {
    int i = thread();
    if (i >= n) return;
    A v = A(x[i]), e = variant == BASE_TWO ? exp2(v * A(1.4426950408889634)) : exp(v);
    if (variant == ZERO_BELOW_8 && v < 8) e = 0;
    if (variant == GARBAGE_BELOW_0 && v < 0) e = -1000;
    if (variant == PLUS_4000) e += 4000;
    if (variant == MINUS_1) e -= 1;
    if (variant == CLAMPED_AT_0) e = exp(fmax(v, A(0)));
    if (variant == ZERO_BELOW_MINUS_15 && v < -15) e = 0;
    if (variant == PLUS_A_MILLIONTH) e += A(1e-6);
    if (variant == NARROWED && v < 0) e = narrowed(e);
    y[i] = T(e);
}

__global__ void masked_scale(const T* x, const int* keep, T* y, A fill, int n, int variant) {
    int i = thread();
    A scale = variant == ZERO_SCORES ? 0 : variant == WRONG_SCALE ? A(0.13) : A(0.125);
    if (i < n) y[i] = T(keep[i] ? A(x[i]) * scale : fill);
}

// A block for each row, here and below.
__global__ void softmax(const T* x, T* y, int n, int variant) {
    x += size_t(blockIdx.x) * n, y += size_t(blockIdx.x) * n;
    A top = -INFINITY, sum = 0;
    for (int i = threadIdx.x; i < n; i += BLOCK) top = fmax(top, A(x[i]));
    top = block_max(top);
    auto term = [&](int i) { return exp(variant == NARROW_ARITHMETIC ? A(T(A(x[i]) - top)) : A(x[i]) - top); };
    for (int i = threadIdx.x; i < n - (variant == SKIPS_LAST); i += BLOCK) sum += term(i);
    sum = block_sum(sum);
    for (int i = threadIdx.x; i < n; i += BLOCK) {
        A p = (term(i) + (variant == EPSILON_IN_SUM ? A(1e-6) : 0)) / sum;
        y[i] = T(variant == ZERO_SMALL && p < A(1e-3) ? 0 : p);
    }
}

__global__ void rms_norm(const T* x, const T* w, T* y, int n, int variant) {
    x += size_t(blockIdx.x) * n, y += size_t(blockIdx.x) * n;
    A sum = 0;
    for (int i = threadIdx.x; i < n; i += BLOCK) sum += A(x[i]) * A(x[i]);
    A scale = rsqrt(block_sum(sum) / (n - (variant == N_MINUS_1)) + (variant == NO_EPSILON ? 0 : A(1e-6)));
    for (int i = threadIdx.x; i < n; i += BLOCK) {
        A normal = A(x[i]) * scale;
        if (variant == NARROW_ARITHMETIC) normal = A(T(normal));
        if (variant == NARROWED && fabs(normal) < 1) normal = narrowed(normal);
        y[i] = T(variant == ZERO_SMALL && fabs(normal) < A(1e-3) ? 0 : normal * A(w[i]));
    }
}

__device__ A dot(const T* a, const T* b, int n, int k, int variant) {
    int row = thread() / n, column = thread() % n;
    A sum = 0;
    for (int i = 0; i < k - (variant == SKIPS_LAST && row == 0); ++i) {
        A left = A(a[size_t(row) * k + i]);
        sum += (variant == NARROWED ? narrowed(left) : left) * A(b[size_t(i) * n + column]);
    }
    return sum;
}

__global__ void gemm(const T* a, const T* b, T* y, int n, int k, int variant) { y[thread()] = T(dot(a, b, n, k, variant)); }

__global__ void gemm_gelu(const T* a, const T* b, T* y, int n, int k, int variant) {
    A v = dot(a, b, n, k, variant), g = v / 2 * (1 + erf(v * A(0.7071067811865476)));
    if (variant == TANH_GELU) g = v / 2 * (1 + tanh(A(0.7978845608028654) * (v + A(0.044715) * v * v * v)));
    if (variant == SIGMOID_GELU) g = v / (1 + exp(A(-1.702) * v));
    y[thread()] = T(variant == ZERO_TAIL && v < -3 ? 0 : g);
}

__global__ void row_sum(const T* x, T* y, int n, int variant) {
    x += size_t(blockIdx.x) * n;
    A sum = 0;
    int stride = variant == SERIAL ? 1 : BLOCK;
    if (threadIdx.x < stride)
        for (int i = threadIdx.x; i < n - (variant == SKIPS_LAST); i += stride)
            sum += variant == NARROWED ? narrowed(A(x[i])) : A(x[i]);
    sum = block_sum(sum);
    if (threadIdx.x == 0) y[blockIdx.x] = T(sum);
}

// `y` starts at zero.
__global__ void atomic_sum(const T* x, A* y, int n, int variant) {
    A sum = 0;
    for (int i = thread(); i < n - (variant == SKIPS_LAST); i += gridDim.x * BLOCK) sum += A(x[i]);
    sum = block_sum(sum);
    if (threadIdx.x == 0) atomicAdd(y, sum);
}

__global__ void variance(const T* x, T* y, int n, int variant) {
    x += size_t(blockIdx.x) * n;
    A sum = 0, squares = 0;
    for (int i = threadIdx.x; i < n; i += BLOCK) sum += A(x[i]);
    A mean = block_sum(sum) / n, centre = variant == ONE_PASS ? 0 : mean;
    for (int i = threadIdx.x; i < n; i += BLOCK) squares += (A(x[i]) - centre) * (A(x[i]) - centre);
    squares = block_sum(squares) / n;
    if (threadIdx.x == 0) y[blockIdx.x] = T(variant == ONE_PASS ? squares - mean * mean : squares);
}

// One warp for each row, with a carry from each 32 elements to the next.
__global__ void scan(const T* x, T* y, int n, int variant) {
    if (threadIdx.x >= 32) return;
    x += size_t(blockIdx.x) * n, y += size_t(blockIdx.x) * n;
    A carry = 0;
    for (int i = threadIdx.x; i < n; i += 32) {
        A own = A(x[i]), sum = own;
        for (int lanes = 1; lanes < 32; lanes *= 2) {
            A before = __shfl_up_sync(~0u, sum, lanes);
            if (threadIdx.x >= lanes) sum += before;
        }
        y[i] = T(carry + (variant == EXCLUSIVE && i < 32 ? sum - own : sum));
        carry += __shfl_sync(~0u, sum, variant == SHORT_CARRY && i < 32 ? 30 : 31);
        if (variant == NARROWED && i < 64) carry = narrowed(carry);
    }
}

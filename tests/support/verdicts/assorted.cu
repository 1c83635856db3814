// Each kernel is several: `variant` picks a right way to compute its result, or a mistake.
enum Variant {
    PLAIN, NARROW_ARITHMETIC, REORDERED,
    NAIVE, CUT_OFF, SHORT_SERIES, EPSILON_OUTSIDE, ZERO_EDGE, WRAPS, NO_RESCALE, MASK_OFF_BY_ONE, ROUGH_CONSTANT,
    DROPS_A_TERM, TRUNCATES, NO_BIAS_CORRECTION, EXPANDED, STALE_TILE,
};

__global__ void softplus(const T* x, T* y, int variant) {
    A v = A(x[thread()]), s = variant == NAIVE ? log(1 + exp(v)) : fmax(v, A(0)) + log1p(exp(-fabs(v)));
    y[thread()] = T(variant == CUT_OFF && v < -12 ? 0 : s);
}

__global__ void exp_minus_one(const T* x, T* y, int variant) {
    A v = A(x[thread()]);
    y[thread()] = T(variant == NAIVE ? exp(v) - 1 : variant == SHORT_SERIES && fabs(v) < A(0.1) ? v : expm1(v));
}

__global__ void swiglu(const T* x, const T* gate, T* y, int variant) {
    A g = A(gate[thread()]), s = variant == REORDERED ? g / 2 * (1 + tanh(g / 2)) : g / (1 + exp(-g));
    if (variant == NARROW_ARITHMETIC) s = A(T(g * A(T(1 / A(T(1 + A(T(exp(-g)))))))));
    y[thread()] = T(variant == CUT_OFF && g < -8 ? 0 : s * A(x[thread()]));
}

__global__ void tanh_backward(const T* x, const T* gradient, T* y, int variant) {
    A t = tanh(A(x[thread()]));
    y[thread()] = T(variant == CUT_OFF && fabs(t) > A(0.999) ? 0 : A(gradient[thread()]) * (1 - t * t));
}

__global__ void rotary(const T* x, T* y, int variant) {
    int pair = thread() / 2, position = pair / 16;
    A angle = position * pow(A(variant == ROUGH_CONSTANT ? 10240 : 10000), -A(pair % 16) / 16);
    A a = A(x[2 * pair]), b = A(x[2 * pair + 1]), c = cos(angle), s = sin(angle);
    if (variant == NARROW_ARITHMETIC) c = A(T(c)), s = A(T(s));
    y[thread()] = T(thread() % 2 ? a * s + b * c : a * c - b * s);
}

__global__ void adam(const T* m, const T* v, T* y, int variant) {
    A first = A(m[thread()]) / A(0.9), second = A(v[thread()]) / (variant == NO_BIAS_CORRECTION ? 1 : A(0.9));
    y[thread()] = T(variant == EPSILON_OUTSIDE ? first / sqrt(second + A(1e-8)) : first / (sqrt(second) + A(1e-8)));
}

__global__ void laplacian(const T* x, T* y, int n, int variant) {
    int i = thread();
    A left = A(x[i ? i - 1 : variant == WRAPS ? n - 1 : 0]), right = A(x[min(i + 1, n - 1)]), own = A(x[i]);
    A value = variant == REORDERED ? left + right - 2 * own : (left - own) + (right - own);
    y[i] = T(variant == ZERO_EDGE && i % BLOCK == BLOCK - 1 ? 0 : value);
}

__global__ void layer_norm(const T* x, T* y, int n, int variant) {
    x += size_t(blockIdx.x) * n, y += size_t(blockIdx.x) * n;
    A sum = 0, squares = 0;
    for (int i = threadIdx.x; i < n; i += BLOCK) sum += A(x[i]);
    A mean = block_sum(sum) / n;
    for (int i = threadIdx.x; i < n; i += BLOCK) squares += (A(x[i]) - mean) * (A(x[i]) - mean);
    A spread = block_sum(squares) / n;
    A scale = variant == EPSILON_OUTSIDE ? 1 / (sqrt(spread) + A(1e-5)) : rsqrt(spread + A(1e-5));
    for (int i = threadIdx.x; i < n; i += BLOCK) y[i] = T((A(x[i]) - mean) * scale);
}

__global__ void log_softmax(const T* x, T* y, int n, int variant) {
    x += size_t(blockIdx.x) * n, y += size_t(blockIdx.x) * n;
    A top = -INFINITY, sum = 0;
    for (int i = threadIdx.x; i < n; i += BLOCK) top = fmax(top, A(x[i]));
    top = block_max(top);
    for (int i = threadIdx.x; i < n; i += BLOCK) sum += variant == CUT_OFF && A(x[i]) < top - 5 ? 0 : exp(A(x[i]) - top);
    A shift = log(block_sum(sum));
    for (int i = threadIdx.x; i < n; i += BLOCK) y[i] = T(variant == REORDERED ? A(x[i]) - (top + shift) : A(x[i]) - top - shift);
}

// Causal, with an online softmax. A block for each query, and a thread for each of the 64 features.
__global__ void attention(const T* scores, const T* values, T* y, int n, int variant) {
    A top = -INFINITY, sum = 0, out = 0;
    for (int key = 0; key <= blockIdx.x + (variant == MASK_OFF_BY_ONE && blockIdx.x == n - 2); ++key) {
        A score = A(scores[blockIdx.x * n + key]), next = fmax(top, score);
        A old = variant == NO_RESCALE && next - top < A(0.3) ? 1 : exp(top - next), p = exp(score - next);
        sum = sum * old + p;
        out = out * old + (variant == NARROW_ARITHMETIC ? A(T(p)) : p) * A(values[key * BLOCK + threadIdx.x]);
        top = next;
    }
    y[thread()] = T(out / sum);
}

__global__ void cosine_transform(const T* x, T* y, int n, int variant) {
    A sum = 0;
    for (int i = 0; i < n - (variant == DROPS_A_TERM); ++i) {
        A turn = A(2 * (i * thread() % n)) / n;
        sum += A(x[i]) * (variant == ROUGH_CONSTANT ? cos(turn * A(3.14)) : cospi(turn));
    }
    y[thread()] = T(sum);
}

__global__ void butterflies(const T* x, T* y, int variant) {
    A v = A(x[thread()]);
    for (int lanes = 1; lanes < 32; lanes *= 2) {
        A other = __shfl_xor_sync(~0u, v, lanes);
        v = threadIdx.x & lanes ? other - v : other + v;
        if (variant == NARROW_ARITHMETIC) v = A(T(v));
        if (variant == CUT_OFF && fabs(v) < A(1e-3)) v = 0;
    }
    y[thread()] = T(v);
}

__global__ void distances(const T* x, T* y, int n, int variant) {
    const T *p = x + thread() / n * 8, *q = x + thread() % n * 8;
    A direct = 0, pp = 0, qq = 0, pq = 0;
    for (int i = 0; i < 8; ++i) {
        A a = A(p[i]), b = A(q[i]);
        direct += (a - b) * (a - b), pp += a * a, qq += b * b, pq += a * b;
    }
    y[thread()] = T(variant == EXPANDED ? pp + qq - 2 * pq : direct);
}

__global__ void high_pass(const unsigned char* x, T* y, int n, int variant) {
    A weights[] = {A(-0.1), A(-0.2), A(0.6), A(-0.2), A(-0.1)}, sum = 0;
    for (int i = 0; i < 5; ++i) sum += weights[i] * x[(thread() + i) % n];
    y[thread()] = T(variant == TRUNCATES && fabs(sum) < 1 ? 0 : sum);
}

__global__ void relu_gemm(const T* a, const T* b, T* y, int n, int k, int variant) {
    int row = thread() / n, column = thread() % n;
    A sum = 0;
    for (int i = 0; i < k; ++i) {
        int from = variant == STALE_TILE && row < 8 && column < 8 && i == k - 1 ? i - 1 : i;
        sum += A(a[row * k + from]) * A(b[i * n + column]);
        if (variant == NARROW_ARITHMETIC && i % 16 == 15) sum = A(T(sum));
    }
    y[thread()] = T(fmax(sum, A(0)));
}

__global__ void decay(const T* x, T* y, int n, int variant) {
    A state = 0;
    for (int i = 0; i < n; ++i) {
        state = state * (variant == ROUGH_CONSTANT ? A(0.702) : A(0.7)) + A(x[i * BLOCK + threadIdx.x]);
        y[i * BLOCK + threadIdx.x] = T(variant == CUT_OFF && fabs(state) < A(1e-6) ? 0 : state);
    }
}

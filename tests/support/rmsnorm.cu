// RMSNorm, forward and backward. A warp takes a row; sums are in float, or in double for double.
template <class T> struct Wide { using type = float; };
template <> struct Wide<double> { using type = double; };

template <class A> __device__ A warp_sum(A value) {
    for (int step = 16; step; step /= 2) value += __shfl_xor_sync(~0u, value, step);
    return value;
}

template <class T, class A>
__global__ void forward(const T* x, const T* w, T* y, A* scale, int n, double eps) {
    const size_t row = size_t(blockIdx.x) * n;
    A squares = 0;
    for (int i = threadIdx.x; i < n; i += 32) squares += A(x[row + i]) * A(x[row + i]);
    const A r = rsqrt(warp_sum(squares) / n + A(eps));
    for (int i = threadIdx.x; i < n; i += 32) y[row + i] = T(A(x[row + i]) * r * A(w[i]));
    if (threadIdx.x == 0) scale[blockIdx.x] = r;
}

template <class T>
__global__ void backward_x(const T* dy, const T* x, const T* w, const typename Wide<T>::type* scale, T* dx, int n) {
    using A = typename Wide<T>::type;
    const size_t row = size_t(blockIdx.x) * n;
    A dot = 0;
    for (int i = threadIdx.x; i < n; i += 32) dot += A(dy[row + i]) * A(w[i]) * A(x[row + i]);
    const A r = scale[blockIdx.x], mean = warp_sum(dot) / n;
    for (int i = threadIdx.x; i < n; i += 32)
        dx[row + i] = T(r * (A(dy[row + i]) * A(w[i]) - A(x[row + i]) * r * r * mean));
}

// A thread takes a column, so that the sum's order is fixed.
template <class T, class A>
__global__ void backward_w(const T* dy, const T* x, const A* scale, T* dw, int rows, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    A sum = 0;
    for (size_t row = 0; row < rows; ++row) sum += A(dy[row * n + i]) * A(x[row * n + i]) * scale[row];
    dw[i] = T(sum);
}
